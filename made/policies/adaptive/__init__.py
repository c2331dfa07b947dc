"""A policy that searches with a surrogate, and learns from each answer how far to trust it."""
