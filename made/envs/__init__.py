"""Episodes, their rules, and the Gymnasium environments over them."""

import importlib
from typing import TYPE_CHECKING, Any

from made.envs.base import EpisodeEnv, Observation, Origin
from made.envs.constraints import Constraints, require_feasible
from made.envs.discovery import DEFAULT_SYSTEM, DiscoveryEnv
from made.envs.episode import Episode
from made.envs.flat import FlatDiscovery
from made.envs.funnel import Funnel
from made.envs.objectives import Target, described, parse_objectives
from made.envs.rounds import RoundEvaluator
from made.envs.rules import CoreRules, Rules
from made.envs.scoring.counter import DiscoveryCounter
from made.envs.scoring.gain import HullGain
from made.envs.state import Query, State

__all__ = ["Constraints", "DiscoveryEnv", "FlatDiscovery", "Funnel", "Query", "RecordEpisodes", "State"]

if TYPE_CHECKING:
    from made.serve.recording import RecordEpisodes


def __getattr__(name: str) -> Any:
    """It writes records, so it lives above this package."""
    if name == "RecordEpisodes":
        return importlib.import_module("made.serve.recording").RecordEpisodes
    raise AttributeError(f"module 'made.envs' has no attribute {name!r}")
