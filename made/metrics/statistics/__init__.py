"""Intervals, verdicts and bands that hold for few episodes."""
