# A language model with the tools of `made play`: the library, edits and the learned potential. Needs the llm extra.
type: orchestrator
tools: all
generators: [template, random]
selectors: [surrogate]
filters: [min-distance, unique]
history: 10
