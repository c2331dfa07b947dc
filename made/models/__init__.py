"""Models that propose structures for a formula."""
