# Random cells of the formula furthest from everything tried.
planner: diversity
generator: {type: pool, generator: random, scope: formula}
selector: random
