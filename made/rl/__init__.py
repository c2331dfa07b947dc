"""Environments with discrete, masked actions, and training on them. docs/reinforcement-learning.md is the guide."""
