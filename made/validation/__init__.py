"""Checks of a find: phonons, hulls, its relation to known crystals, and inputs for DFT. See docs/shortlist.md."""
