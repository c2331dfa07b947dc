"""Playing episodes on workers: the job, the worker's part, the driver's part, and what they tell each other."""
