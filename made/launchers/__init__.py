"""Where tasks run: in this process, in local workers, or on a Ray cluster. Nothing here knows what a task does."""
