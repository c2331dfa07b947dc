"""Episodes, their rules, and the Gymnasium environments over them."""

from made.envs.base import EpisodeEnv, Observation
from made.envs.constraints import Constraints, require_feasible
from made.envs.counter import DiscoveryCounter
from made.envs.discovery import DEFAULT_SYSTEM, DiscoveryEnv
from made.envs.episode import Episode
from made.envs.flat import FlatDiscovery
from made.envs.funnel import Funnel
from made.envs.gain import HullGain
from made.envs.objectives import Target, described, parse_objectives
from made.envs.rounds import RoundEvaluator
from made.envs.rules import CoreRules, Rules
from made.envs.state import Query, State

__all__ = ["Constraints", "DiscoveryEnv", "FlatDiscovery", "Funnel", "Query", "State"]
