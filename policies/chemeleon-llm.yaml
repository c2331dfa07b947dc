# Chemeleon structures of the formula that a language model names. Needs the chemeleon and llm extras.
planner: llm
generator: {type: pool, generator: chemeleon, scope: formula}
selector: random
