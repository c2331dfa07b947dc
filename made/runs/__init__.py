"""Sweeps: their configuration, their execution, and the records that they leave."""
