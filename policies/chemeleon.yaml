# Chemeleon structures of random formulas, in random order. Needs the chemeleon extra.
planner: all
generator: {type: pool, generator: chemeleon, size: 1024}
selector: random
