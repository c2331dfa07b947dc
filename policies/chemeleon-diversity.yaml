# Chemeleon structures of the formula furthest from everything tried. Needs the chemeleon extra.
planner: diversity
generator: {type: pool, generator: chemeleon, scope: formula}
selector: random
