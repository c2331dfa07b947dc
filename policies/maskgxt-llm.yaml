# MaskGXT structures of the formula that a language model names. Needs the llm extra.
planner: llm
generator: {type: pool, generator: maskgxt, scope: formula, size: 1}
selector: random
