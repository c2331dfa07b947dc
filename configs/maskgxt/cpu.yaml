# The size of the shipped model: 1.9 million parameters, for two hours on one core.
width: 128
layers: 6
heads: 4
composition_features: true
fourier_bins: true

# One description of each crystal. Augmentations pay only in far longer runs.
canonical: true
origin_shifts: 0
coordinate_noise: 0
orbit_permutation: 0
mask_power: 0.5

optimiser: muon
learning_rate: 0.003
weight_decay: 0.1
warm_up_steps: 50
batch_size: 128
dropout: 0
ema: 0.99

minutes: 120
checks: 6
validation_size: 500
select_by: match_rate
