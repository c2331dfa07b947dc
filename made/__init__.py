"""MADE: Gymnasium environments for closed-loop discovery of stable crystals."""

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium

from made.errors import MadeError

if TYPE_CHECKING:
    from made import csp, envs, oracles, policies
    from made.analysis import load_results

__version__ = "0.1.0"
__all__ = ["MadeError", "csp", "envs", "load_results", "oracles", "policies"]

gymnasium.register("made/Discovery-v0", entry_point="made.envs.discovery:DiscoveryEnv")


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import made` stays quick and loads no model."""
    if name == "load_results":
        return importlib.import_module("made.analysis").load_results
    if name in __all__:
        return importlib.import_module(f"made.{name}")
    raise AttributeError(f"module 'made' has no attribute {name!r}")
