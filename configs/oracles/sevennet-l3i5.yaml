# SevenNet-l3i5, trained on MPtrj. The default oracle.
model: sevennet-l3i5
separate_overlaps: true
min_energy_per_atom: -16.0  # the lowest element on this scale, plutonium, is at -14.3
