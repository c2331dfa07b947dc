"""Known materials: what a policy starts from, and cannot be credited with discovering."""
