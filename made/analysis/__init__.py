"""Metrics, tables and figures. All of it is computed from records alone."""

from made.analysis.results import Results, load_results

__all__ = ["Results", "load_results"]
