# The paper's baseline: random cells of random formulas, in random order.
planner: all
generator: {type: pool, generator: random, size: 1024}
selector: random
