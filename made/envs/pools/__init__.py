"""Replay pools: candidates that were relaxed and compared once, so that episodes on them need no potential."""

from made.envs.pools.pool import ReplayPool, load_pool

__all__ = ["ReplayPool", "load_pool"]
