# Density-functional theory with Quantum ESPRESSO's pw.x. Needs that program, and pseudopotentials.
model: espresso
separate_overlaps: true
max_steps: 100
timeout_seconds: 1000
arguments:
  kspacing: 0.25
  input_data:
    ecutwfc: 50.0  # Ry; use what your pseudopotentials ask for
    ecutrho: 400.0
    occupations: smearing
    smearing: cold
    degauss: 0.02
    conv_thr: 1.0e-8
