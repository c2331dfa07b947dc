# Random cells of the formula that a language model names. Needs the llm extra.
planner: llm
generator: {type: pool, generator: random, scope: formula}
selector: random
