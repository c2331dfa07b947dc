"""Ways in for agents that are not a policy class: a user's own loop, JSON lines, MCP, and TRL's trainers."""

from made.serve.tool_env import ToolEnv

__all__ = ["ToolEnv"]
