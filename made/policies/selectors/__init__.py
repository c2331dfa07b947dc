"""Selectors score candidates; the highest is submitted."""
