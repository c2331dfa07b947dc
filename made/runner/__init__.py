"""Running sweeps: their settings, their episodes, and resuming them."""
