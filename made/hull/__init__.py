"""The lower convex hull of energy against composition."""

from made.hull.hull import Hull, atomic_fractions, is_stable

__all__ = ["Hull", "is_stable"]
