"""Which formulas form compounds: a small network, learned from other systems."""
