# A short episode on small Al-Mg cells with real DFT, at a coarse accuracy. Needs Quantum ESPRESSO.
systems: [Al-Mg]
policies: [{type: template-surrogate, generator: {size: 32}}]
known: elements
max_atoms: 3
budget: 3
episodes: 1
oracle:
  type: espresso
  fmax: 0.05
  arguments:
    pseudopotentials: {Al: Al.pz-vbc.UPF, Mg: Mg.pz-n-vbc.UPF}  # LDA; both come with Debian's package
    kspacing: 0.4
    input_data: {ecutwfc: 16.0, ecutrho: 64.0, conv_thr: 1.0e-7}
    folder: ${out}/espresso
