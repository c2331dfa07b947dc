"""MADE: Gymnasium environments for closed-loop discovery of stable crystals."""

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium

from made.errors import MadeError

if TYPE_CHECKING:
    from made import csp, envs, oracles, policies
    from made.analysis import load_results
    from made.pools import load_pool

__version__ = "0.1.0"
__all__ = ["MadeError", "csp", "envs", "load_pool", "load_results", "oracles", "policies"]

gymnasium.register("made/Discovery-v0", entry_point="made.envs.discovery:DiscoveryEnv")
gymnasium.register("made/Composition-v0", entry_point="made.rl.composition:CompositionEnv")
gymnasium.register("made/Selection-v0", entry_point="made.rl.selection:SelectionEnv")


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import made` stays quick and loads no model."""
    if package := {"load_results": "analysis", "load_pool": "pools"}.get(name):
        return getattr(importlib.import_module(f"made.{package}"), name)
    if name in __all__:
        return importlib.import_module(f"made.{name}")
    raise AttributeError(f"module 'made' has no attribute {name!r}")
