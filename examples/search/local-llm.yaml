# The automatic loop, with a small model behind a local server. The pool makes each run cheap.
task:
  type: policy
  dev: {pool: quickstart, systems: [Li-Pb-Tl], budget: 15, episodes: 1}
  test: null
stages: [{nodes: 3, minutes: 2}]
repeats: 2
llm:
  model: SmolLM2
  api_base: http://127.0.0.1:8080/v1
  format: choices
  max_reply_tokens: 300
  reply_retries: 0
  temperature: 0.7
