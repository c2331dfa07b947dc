# Each run takes about a minute of one core. There is no `llm`, so the nodes come from `made search add`.
task:
  type: policy
  dev:
    track: frontier-v1-dev
    systems: [Cu-Ga-Y, Ba-Nb-O, Al-Ca-Si, Er-Mg-Ru-Sn]
    episodes: 1
    budget: 8
    surrogate_budget: 1500
  test: frontier-v1
stages: [{nodes: 25, minutes: 20}]
repeats: 2
smoke_minutes: 10
out: results/search-example
