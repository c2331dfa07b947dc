"""Scores and their intervals, computed from records alone."""
