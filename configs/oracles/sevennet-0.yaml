# SevenNet-0 (11 July 2024), trained on MPtrj. Quicker than l3i5; the default surrogate.
model: sevennet-0
separate_overlaps: true
min_energy_per_atom: -16.0  # the lowest element on this scale, plutonium, is at -14.3
