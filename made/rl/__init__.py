"""Environments with discrete, masked actions, and training on them. docs/reinforcement-learning.md is the guide."""

from made.rl.own_agents import as_policy

__all__ = ["as_policy"]
