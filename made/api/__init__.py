"""Each command as a Python call. `made` offers them by name, and `made.cli` only prints what they return."""
