"""The three language-model components of the MADE paper: a planner, a selector and an orchestrator."""
