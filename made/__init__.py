"""MADE: Gymnasium environments for closed-loop discovery of stable crystals."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from typing import TYPE_CHECKING, Any

import gymnasium

from made.errors import MadeError, SurrogateBudgetSpent

if TYPE_CHECKING:
    from made import csp, envs, oracles, policies, rl, search, serve
    from made.api.choices import available, sample_systems
    from made.api.reading import import_results, status, transcript
    from made.api.relaxing import relax
    from made.api.running import run
    from made.api.training import build_pool, train
    from made.envs.pools import load_pool
    from made.io.reading import read_structures
    from made.report.leaderboard import write_leaderboard
    from made.report.results import load_results
    from made.report.shortlist import shortlist
    from made.runner.verification import verify

__version__ = "0.1.0"
__all__ = [
    "MadeError",
    "SurrogateBudgetSpent",
    "available",
    "build_pool",
    "csp",
    "envs",
    "import_results",
    "load_pool",
    "load_results",
    "oracles",
    "policies",
    "read_structures",
    "relax",
    "rl",
    "run",
    "sample_systems",
    "search",
    "serve",
    "shortlist",
    "status",
    "train",
    "transcript",
    "verify",
    "write_leaderboard",
]

# Gymnasium's passive checker breaks for good if the first reset raises, as at an outage. Our tests run the full one.
gymnasium.register("made/Discovery-v0", entry_point="made.envs.discovery:DiscoveryEnv", disable_env_checker=True)
gymnasium.register("made/Composition-v0", entry_point="made.rl.composition:CompositionEnv", disable_env_checker=True)
gymnasium.register("made/Selection-v0", entry_point="made.rl.selection:SelectionEnv", disable_env_checker=True)

_FUNCTIONS = {
    "available": "made.api.choices",
    "sample_systems": "made.api.choices",
    "import_results": "made.api.reading",
    "status": "made.api.reading",
    "transcript": "made.api.reading",
    "relax": "made.api.relaxing",
    "run": "made.api.running",
    "build_pool": "made.api.training",
    "train": "made.api.training",
    "load_pool": "made.envs.pools",
    "load_results": "made.report.results",
    "read_structures": "made.io.reading",
    "shortlist": "made.report.shortlist",
    "verify": "made.runner.verification",
    "write_leaderboard": "made.report.leaderboard",
}
# Modules of earlier releases that held public names, and where those names are now.
_MOVED = {
    "made.analysis": "made.report.results",
    "made.analysis.results": "made.report.results",
    "made.measures": "made.metrics.measures",
    "made.measures.episode": "made.metrics.measures",
    "made.pools": "made.envs.pools",
    "made.pools.pool": "made.envs.pools.pool",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import made` stays quick and loads no model."""
    if module := _FUNCTIONS.get(name):
        return getattr(importlib.import_module(module), name)
    if name in __all__:
        return importlib.import_module(f"made.{name}")
    raise AttributeError(f"module 'made' has no attribute {name!r}")


class _MovedModules:
    """An import hook that gives each old path a module with the names of the new one."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's usual empty module will do."""

    def exec_module(self, module: Any) -> None:
        names = vars(importlib.import_module(_MOVED[module.__name__]))
        vars(module).update({name: value for name, value in names.items() if name == "__all__" or name[:2] != "__"})


sys.meta_path.append(_MovedModules())
