# CHGNet 0.3.0, whose weights come with its package. Needs the chgnet extra.
model: chgnet
device: auto
