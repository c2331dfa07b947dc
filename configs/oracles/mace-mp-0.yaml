# MACE-MP-0 medium, the paper's surrogate. Needs the mace extra.
model: mace-mp-0
device: auto
