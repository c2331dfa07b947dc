"""Relaxing a crystal: optimisers, the cell filter, guards and batches."""
