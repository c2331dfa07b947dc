# Budgets for under half an hour of one core. It has no `llm`, so its nodes come from `made search add`.
task:
  type: policy
  dev: {track: frontier-v1-dev, systems: [Cu-Ga-Y, Ba-Nb-O, Al-Ca-Si], episodes: 1, budget: 8, surrogate_budget: 2000}
  test: frontier-v1
stages:
  - {nodes: 21, minutes: 10}
  - nodes: 3
    minutes: 20
    task:
      dev: {systems: [Er-Mg-Ru-Sn, Bi-La-O-Pt, Ag-Cu-S-Sb], budget: 20, surrogate_budget: 5000}
repeats: 2
smoke_minutes: 5
out: results/search-example
