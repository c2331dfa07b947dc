"""StructureMatcher's published tolerances, which the compiled screens share with it."""

# Numba's cache keeps the values that a screen was compiled with, so a change here needs that cache cleared.
TOLERANCES = {"ltol": 0.2, "stol": 0.3, "angle_tol": 5.0}
