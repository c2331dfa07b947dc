# orb-v3-conservative-inf-omat, the paper's oracle. Needs the orb extra.
model: orb-v3
device: auto
