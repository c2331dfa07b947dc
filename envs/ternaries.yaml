# The paper's ten ternary intermetallic systems.
systems:
  - Mg-Sn-Sr
  - Au-K-Tb
  - Co-Mg-Na
  - Hf-Ni-Zr
  - Co-Dy-W
  - Ga-Pt-Tm
  - Ga-Ho-Lu
  - Al-Li-V
  - Al-V-Zn
  - Co-Pd-Tl
