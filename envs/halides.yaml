# The halide system reported for a later version of the paper; its full list is not confirmed.
systems:
  - Li-In-Cl
