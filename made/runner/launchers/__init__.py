"""Where episodes run: on this computer, on a Ray cluster or as SLURM jobs."""
