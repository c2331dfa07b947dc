# Nequix-OAM, trained on OMat24, sAlex and MPtrj. The most accurate on MADE's engine; 3 MB of weights are downloaded.
model: nequix-oam
separate_overlaps: true
min_energy_per_atom: -16.0  # the lowest element on this scale, plutonium, is at -14.3
