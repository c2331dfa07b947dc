"""A replay pool in words, for training a language model."""

import json
from pathlib import Path
from typing import Any

from made.envs import RecordEpisodes
from made.errors import MadeError
from made.known import surrogate_hull
from made.policies.llm import context, replies
from made.policies.llm.names import Names
from made.rl.selection import SelectionEnv

TASK = "Submit the candidate that is likeliest to be a new stable crystal, until no query is left."


class ToolEnv:
    """`made/Selection-v0` in words, as the `environment_factory` of TRL's `GRPOTrainer` takes it.

    `reset` gives the prompt, `submit` and `details` are the model's tools, and `get_reward` scores the episode.

    Args:
        pool: The replay pool, so that no potential is run. A `track` or a reference needs None.
        candidates: How many are on offer at each query.
        budget: The queries in an episode.
        out: A folder to record the episodes in; none by default.
        policy: The label that those records carry.
        **arguments: `system`, `tolerance`, `reward` and the other arguments of `made/Selection-v0`.

    Examples:
        >>> env = made.serve.ToolEnv("quickstart", budget=1)
        >>> prompt = env.reset(seed=0)
        >>> env.submit(1).endswith("No query is left.") and env.get_reward() in (0.0, 1.0)
        True
    """

    def __init__(
        self,
        pool: Path | str | None = "quickstart",
        candidates: int = 8,
        budget: int = 5,
        out: Path | str | None = None,
        policy: str = "language-model",
        **arguments: Any,
    ) -> None:
        self._env = SelectionEnv(candidates, pool=pool, budget=budget, **arguments)
        self._reward = 0.0
        if out:
            RecordEpisodes(self._env, out, policy)

    def reset(self, seed: int | None = None, system: str | None = None, **row: Any) -> str:
        """Start an episode. TRL passes the data set's row, whose `seed` gives a group's rollouts the same start."""
        self._env.reset(seed=seed, options={"system": system} if system else None)
        self._reward = 0.0
        return f"{TASK}\n{context.rules(self._env.state)}\n{self._offer()}"

    def submit(self, candidate: int) -> str:
        """Spend one query on a candidate.

        Args:
            candidate: Its number in the latest list.

        Returns:
            The result, and the next candidates.
        """
        self._reward += self._env.step(self._index(candidate))[1]
        state = self._env.state
        return f"{json.dumps(replies.result(state.queries[-1], Names(state), is_short=True))}\n{self._offer()}"

    def details(self, candidate: int) -> str:
        """Show a candidate's cell and sites. It is free.

        Args:
            candidate: Its number in the latest list.

        Returns:
            Its formula, space group, cell and sites.
        """
        return replies.details(self._env.offer[self._index(candidate)], Names(self._env.state))

    def get_reward(self) -> float:
        """The episode's discoveries so far, its hull gain in eV/atom, or its gap closed."""
        return self._reward

    def _index(self, candidate: int) -> int:
        """TRL shows the model what is raised."""
        if not self._env.state.budget_left:
            raise MadeError("No query is left.")
        if str(candidate) not in map(str, range(1, len(self._env.offer) + 1)):
            raise MadeError(f"Give a candidate's number, from 1 to {len(self._env.offer)}.")
        return int(candidate) - 1

    def _offer(self) -> str:
        env = self._env
        if not env.state.budget_left:
            return "No query is left."
        lines = ["Candidates, with the formation energy that a surrogate expects in eV/atom:"]
        hull = surrogate_hull(env.state.elements, env.state.known, env.surrogate)
        for number, crystal in enumerate(env.offer, 1):
            energy = env.surrogate.evaluate(crystal).energy_per_atom
            estimate = "unknown" if energy is None or hull is None else f"{hull.formation_energy(crystal, energy):z.2f}"
            lines.append(f"{number}. {crystal.formula} {estimate}")
        return "\n".join(lines)
