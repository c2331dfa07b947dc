"""Ordinary policies on a replay pool: its candidates replace their generators, and its estimates their surrogates."""

from typing import Any

from made.episodes.pools import ReplayPool
from made.errors import MadeError
from made.policies.registry import BUILT_IN, RECORDED_AS


def policy_on_pool(spec: dict[str, Any], pool: ReplayPool) -> dict[str, Any]:
    replay = {"type": "replay", "path": str(pool.path)}
    if spec["type"] == "blind":
        return spec | {"policy": policy_on_pool(spec["policy"], pool)} if "policy" in spec else spec
    if spec["type"] == "pipeline":
        return spec | {"generator": replay, "selector": selector_on_pool(spec.get("selector", "random"), pool)}
    if spec["type"] == "callable":
        if spec.get("env") not in ("selection", "composition"):
            raise MadeError("Its agent makes structures of its own, for which a pool has no answers. Drop `pool`.")
        if spec["env"] == "selection" and "oracle" in spec:
            pool.surrogate.require_same(spec["oracle"], "the agent")
        selector = selector_on_pool(spec.get("selector", "random"), pool)
        return spec | {"generator": replay, "selector": selector, "oracle": pool.surrogate}
    if spec["type"] in (RECORDED_AS["orchestrator"], "outside"):
        selectors = selector_on_pool(spec.get("selectors", ["surrogate", "diversity", "random"]), pool)
        return spec | {"generators": [replay], "selectors": selectors}
    if spec["type"] in BUILT_IN["policy"]:
        raise MadeError("It makes structures of its own, for which a pool has no answers. Run it without `pool`.")
    return spec


def selector_on_pool(spec: Any, pool: ReplayPool) -> Any:
    if isinstance(spec, list | tuple):
        return [selector_on_pool(item, pool) for item in spec]
    settings = {"type": spec} if isinstance(spec, str) else spec
    if not isinstance(settings, dict):
        return spec
    if settings.get("type") in ("surrogate", "hull-gain", "agent"):
        return settings | {"oracle": pool.surrogate}
    if "selectors" in settings:
        return settings | {"selectors": selector_on_pool(settings["selectors"], pool)}
    return spec
