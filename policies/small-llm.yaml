# A small language model picks a formula, and then one of its templates, from short lists. Needs the llm extra.
planner: {type: llm, llm: {format: choices}}
generator: template
candidates_per_formula: 8
filters: [unique]
selector: {type: llm, shown: 8, llm: {format: choices}}
