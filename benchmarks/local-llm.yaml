# A small model behind a local server, beside the same pipeline with random choices.
systems: [Mg-Sn-Sr]
oracle: sevennet-0
max_atoms: 12
budget: 20
episodes: 1
workers: 1
llm:
  model: SmolLM2
  api_base: http://127.0.0.1:8080/v1
  max_reply_tokens: 64
  temperature: 0.7
policies:
  - small-llm
  - {type: small-llm, name: random, planner: {type: random, formulas: 1}, selector: random}
