# MaskGXT structures of the formula furthest from everything tried.
planner: diversity
generator: {type: pool, generator: maskgxt, scope: formula, size: 1}
selector: random
