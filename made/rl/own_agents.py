"""An agent that was trained with the user's own code, as a policy of a sweep."""

import inspect
from typing import Any

import gymnasium
import numpy as np

from made.envs import DiscoveryEnv, FlatDiscovery
from made.errors import MadeError
from made.rl.composition import CompositionEnv
from made.rl.editing import EditEnv
from made.rl.selection import SelectionEnv


def as_policy(agent: Any, env: gymnasium.Env[Any, Any], name: str = "agent") -> dict[str, Any]:
    """Make a policy for `made.run` of an agent that you trained.

    Args:
        agent: A stable-baselines3 model, or any callable from an observation and a mask to an action. The mask is None
            in `made/Discovery-v0`.
        env: The environment that it was trained in. The agent is shown its observations, with no wrapper but
            `FlatDiscovery`.
        name: The label that the results carry.

    Returns:
        The policy's settings. Change its `generator` or any other key as you like.

    Examples:
        >>> env = gymnasium.make("made/Selection-v0", pool="quickstart", budget=2)
        >>> policy = made.rl.as_policy(lambda observation, mask: mask.argmax(), env)
        >>> keys = {"pool": "quickstart", "systems": "Sm-Y-Zr", "budget": 2, "episodes": 1, "launcher": "debug"}
        >>> made.run(policies=[policy], out="results/own", **keys).queries["status"].tolist()
        ['ok', 'ok']
    """
    if hasattr(agent, "predict"):
        agent = Predicting(getattr(agent, "policy", agent))
    if not callable(agent):
        raise MadeError(f"A {type(agent).__name__} is not an agent. Give a callable, or a model with `predict`.")
    policy = {"type": "callable", "name": name, "agent": agent}
    inner = getattr(env, "unwrapped", env)
    if isinstance(inner, EditEnv):
        return policy | inner.arguments | {"env": "edit"}
    if isinstance(inner, SelectionEnv):
        surrogate = inner.surrogate.settings.model_dump(exclude={"corrections", "pressure"})
        return policy | inner.arguments | {"env": "selection", "oracle": surrogate}
    if isinstance(inner, CompositionEnv | DiscoveryEnv) and len(sizes := sorted(set(map(len, inner.systems)))) > 1:
        policy["system_sizes"] = sizes
    if isinstance(inner, CompositionEnv):
        return policy | inner.arguments | {"env": "composition"}
    if not isinstance(inner, DiscoveryEnv):
        raise MadeError(f"A {type(inner).__name__} is not one of MADE's environments. Give one, not a vector of them.")
    while isinstance(env, gymnasium.Wrapper) and not isinstance(env, FlatDiscovery):
        env = env.env
    return policy | {"env": "flat" if isinstance(env, FlatDiscovery) else "discovery"}


class Predicting:
    """The network of a stable-baselines3 model, without its environment and buffers, taking its likeliest action."""

    def __init__(self, network: Any) -> None:
        self.network = network

    def __call__(self, observation: Any, mask: np.ndarray | None) -> Any:
        takes_masks = "action_masks" in inspect.signature(self.network.predict).parameters
        return self.network.predict(observation, deterministic=True, **({"action_masks": mask} if takes_masks else {}))[
            0
        ]
