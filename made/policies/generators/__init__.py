"""Generators make candidate structures for given formulas."""
