# MaskGXT structures of random formulas, ranked by SevenNet-0 against its own hull.
planner: all
generator: {type: pool, generator: maskgxt, size: 1024}
filters: [min-distance, unique]
selector: {type: surrogate, oracle: sevennet-0}
