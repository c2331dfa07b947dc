"""Measures that compare an episode's crystals: how varied they are, and how new."""
