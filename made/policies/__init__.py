"""Policies, and the components they are put together from. docs/policies.md is the guide."""

import importlib
from typing import Any

from made.crystals import Crystal, Formula, FormulaSpace
from made.episodes import Query, State
from made.policies.conformance import check_filter, check_generator, check_planner, check_policy, check_selector
from made.policies.protocols import Filter, Generator, Planner, Policy, Selector
from made.policies.registry import load

__all__ = [
    "Crystal",
    "Filter",
    "Formula",
    "FormulaSpace",
    "Generator",
    "Planner",
    "Policy",
    "Query",
    "Selector",
    "State",
    "check_filter",
    "check_generator",
    "check_planner",
    "check_policy",
    "check_selector",
    "load",
]


def __getattr__(name: str) -> Any:
    """`parts` is imported on first use, as it brings the learned potential's kernels."""
    if name == "parts":
        return importlib.import_module(f"{__name__}.parts")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
