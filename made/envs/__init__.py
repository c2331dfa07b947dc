"""The Gymnasium environments, and the wrappers that flatten and record them."""

from made.envs.base import EpisodeEnv, Observation
from made.envs.discovery import DiscoveryEnv
from made.envs.wrappers import FlatDiscovery, RecordEpisodes
from made.episodes import Constraints, Funnel, Query, State

__all__ = ["Constraints", "DiscoveryEnv", "FlatDiscovery", "Funnel", "Query", "RecordEpisodes", "State"]
