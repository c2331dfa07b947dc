# A Nequix of your own, such as a fine-tuned Nequix-OAM. Needs `weights`, a .nqx file.
model: nequix
separate_overlaps: true
