"""The actions and observations of `made/Edit-v0`."""
