# frontier-v2 on twelve other systems, for tuning.
systems:
  # ternaries
  - F-Na-Pd
  - Ag-Cu-O
  - Nb-S-Sn
  # quaternaries
  - Mg-Ni-Tb-Zr
  - I-In-Li-O
  - F-Li-N-Ni
  - Li-Mg-Si-Sr
  - C-Li-Na-O
  # quinaries
  - Ag-Ga-Mn-Ru-Sm
  - Hg-O-Pb-Pd-Te
  - As-Na-Nb-Re-S
  - B-Ir-Mg-Mo-W
oracle: {type: sevennet-l3i5, corrections: mp2020, optimiser: bfgs, path_frames: 10}
known: frontier-v2-dev
withhold: 3
budget: 200
episodes: 1
seed: 0
max_atoms: 20
tolerance: 0.1
protocol: strict
reject_artefacts: true
mixed_valence: true
surrogate: sevennet-0
surrogate_budget: 0
ranked_by: gap_area
cpu_cap: 150
policies: [template]
