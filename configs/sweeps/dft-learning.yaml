# hull-search learns a potential from real DFT on Mg-Si, beside its blind twin. Needs Quantum ESPRESSO.
systems: [Mg-Si]
policies:
  - &learner {type: hull-search, learned_relaxations: 2000}
  - {type: blind, policy: *learner}
surrogate_budget: 0  # no pretrained potential
path_frames: 10
known: elements
max_atoms: 4
budget: 10
episodes: 1
oracle:  # far too coarse for real work
  type: espresso
  fmax: 0.1
  max_steps: 30
  arguments:
    pseudopotentials: {Mg: Mg.pz-n-vbc.UPF, Si: Si.pz-vbc.UPF}  # LDA; both come with Debian's package
    kspacing: 0.55
    input_data: {ecutwfc: 12.0, ecutrho: 48.0, degauss: 0.04, conv_thr: 1.0e-6}
    folder: ${out}/espresso
