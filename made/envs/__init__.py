"""Episodes, their rules, and the Gymnasium environments over them."""

from made.envs.discovery import DiscoveryEnv
from made.envs.flat import FlatDiscovery
from made.envs.state import Query, State

__all__ = ["DiscoveryEnv", "FlatDiscovery", "Query", "State"]
