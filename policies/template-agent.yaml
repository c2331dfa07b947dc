# Template substitutions, chosen by an agent that was trained on hull gain. It makes one force call for each.
planner: all
generator: {type: pool, generator: template, size: 1024}
filters: [unique]
selector: {type: agent, path: hull-gain}
