"""Planners choose the formulas to make candidates for."""
