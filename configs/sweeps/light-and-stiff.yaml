# Discoveries must also be light and stiff: property targets, and the hypervolume past them.
systems: [Al-Sc-Ti]
policies:
  - random
  - {type: template-surrogate, generator: {size: 256}}
  - adaptive
objectives:
  density: {max: 4.0}  # g/cm³
  bulk_modulus: {min: 80}  # GPa
budget: 20
episodes: 2
