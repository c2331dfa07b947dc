"""Crystals: the value type, reading from files, geometry, chemical validity and identity."""
