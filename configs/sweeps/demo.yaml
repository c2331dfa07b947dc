# Three policies on one of the paper's ternaries, in a minute or two on two cores.
systems: [Mg-Sn-Sr]
policies:
  - random
  - {type: template, generator: {size: 256}}
  - {type: template-surrogate, generator: {size: 256}}
reference: frontier-v1
budget: 20
episodes: 2
