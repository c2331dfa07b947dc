"""MADE: Gymnasium environments for closed-loop discovery of stable crystals."""

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium

from made.errors import MadeError, SurrogateBudgetSpent

if TYPE_CHECKING:
    from made import csp, envs, oracles, policies, rl, search, serve
    from made.episodes.pools import load_pool
    from made.io.reading import read_structures
    from made.metrics.importing import import_results
    from made.records.transcripts import transcript
    from made.relaxing import relax
    from made.report.results import load_results
    from made.runner.choices import available, sample_systems
    from made.runner.plan import status
    from made.runner.pool_building import build_pool
    from made.running import run
    from made.shortlists.writing import shortlist
    from made.tracks.building import build_track
    from made.tracks.leaderboard import write_leaderboard
    from made.tracks.verification import verify
    from made.training import train

__version__ = "0.2.0"
__all__ = [
    "MadeError",
    "SurrogateBudgetSpent",
    "available",
    "build_pool",
    "build_track",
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
gymnasium.register("made/Edit-v0", entry_point="made.rl.editing:EditEnv", disable_env_checker=True)

_FUNCTIONS = {
    "available": "made.runner.choices",
    "sample_systems": "made.runner.choices",
    "import_results": "made.metrics.importing",
    "status": "made.runner.plan",
    "transcript": "made.records.transcripts",
    "relax": "made.relaxing",
    "run": "made.running",
    "build_pool": "made.runner.pool_building",
    "build_track": "made.tracks.building",
    "train": "made.training",
    "load_pool": "made.episodes.pools",
    "load_results": "made.report.results",
    "read_structures": "made.io.reading",
    "shortlist": "made.shortlists.writing",
    "verify": "made.tracks.verification",
    "write_leaderboard": "made.tracks.leaderboard",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import made` stays quick and loads no model."""
    if module := _FUNCTIONS.get(name):
        return getattr(importlib.import_module(module), name)
    if name in __all__:
        return importlib.import_module(f"made.{name}")
    raise AttributeError(f"module 'made' has no attribute {name!r}")
