# The paper's ten quaternary intermetallic systems.
systems:
  - Ba-Nd-Ni-W
  - Eu-Nb-Sn-Tl
  - Ce-Er-Pb-Rh
  - Dy-K-Pd-Sm
  - Co-Dy-Ta-Y
  - Au-Cr-Cs-Dy
  - Ca-Pd-Sn-W
  - Au-Tb-V-Y
  - Ce-Ir-Pt-Sn
  - Ba-Be-Hf-Li
