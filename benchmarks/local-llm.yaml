# A short episode for each language-model component, with a small model behind a local server.
systems: [Al-Ni]
oracle: sevennet-0
known: elements
max_atoms: 8
budget: 3
episodes: 1
workers: 1
llm:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  api_base: http://127.0.0.1:8080/v1
  max_reply_tokens: 128
  reply_retries: 1
policies:
  - {name: planner, planner: llm, generator: template}
  - {name: selector, generator: template, candidates_per_formula: 1, selector: llm}
  - orchestrator
