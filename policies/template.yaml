# Substitutions into known structure types, in random order.
planner: all
generator: {type: pool, generator: template, size: 1024}
filters: [unique]
selector: random
