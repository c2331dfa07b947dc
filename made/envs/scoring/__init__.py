"""Judging an episode's queries: novelty, the count of discoveries, and hull gain."""
