# Effective-medium theory, from ASE. A toy for trying things out on Al, Ni, Cu, Pd, Ag, Pt and Au.
model: emt
