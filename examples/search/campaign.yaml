# Budgets for about half an hour of one core. It has no `llm`, so its nodes come from `made search add`.
task:
  type: policy
  dev: {track: frontier-v1-dev, episodes: 1, budget: 10, surrogate_budget: 2500}
  test: frontier-v1
stages:
  - {nodes: 24, minutes: 10}
  - {nodes: 1, minutes: 20, task: {dev: {budget: 15, surrogate_budget: 5000}}}
repeats: 2
smoke_minutes: 5
out: results/search-example
