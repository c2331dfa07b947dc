# The same substitutions, ranked by SevenNet-0 against its own hull.
planner: all
generator: {type: pool, generator: template, size: 1024}
filters: [unique]
selector: {type: surrogate, oracle: {type: sevennet-0, optimiser: bfgs}}
