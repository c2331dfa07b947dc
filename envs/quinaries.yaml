# The paper's ten quinary intermetallic systems.
systems:
  - Cd-Li-Nd-Ti-W
  - Cd-Gd-Mn-Na-Ta
  - Co-Hg-Mg-Sr-W
  - Ca-Fe-Gd-Pb-Tb
  - Al-Hg-K-Mg-W
  - Ag-Nd-Pd-Pt-Tb
  - Al-Lu-Pt-Rb-Sm
  - Co-Hf-In-Ru-Tm
  - Ho-In-Mg-Pd-Zr
  - Cr-Fe-Lu-Pt-Sc
