"""The `made/Edit-v0` environment."""

import contextlib
from typing import Any

from made.crystals import Crystal, InvalidStructure
from made.envs import Observation
from made.episodes import Episode
from made.errors import MadeError
from made.policies.editing.editor import CANDIDATES, COLUMNS, MAX_EDITS, SUBMIT, Editor
from made.policies.editing.moves import Edit
from made.rl.base import MAX_CANDIDATES, MaskedEnv, require_count


class EditEnv(MaskedEnv):
    """`made/Edit-v0`: action 0 submits the `draft`, and action i + 1 makes the edit `offer[i]`.

    An edit names a parent and a change to it. Its child becomes the draft, which can be submitted or edited again.
    Only submitting spends a query and earns a reward. At each query the parents are drawn from the known crystals and
    results that are near the hull.

    Args:
        candidates: How many edits are on offer for a new draft.
        max_edits: The most that may lead to one query.
        **arguments: Those of `made/Discovery-v0`, except `batch`, `objectives` and `workers`; and `shaping`. The
            Reinforcement learning page has the observations.

    Examples:
        >>> env = gymnasium.make("made/Edit-v0", system="Al-Ni", oracle="emt", known="elements", budget=1)
        >>> observation, info = env.reset(seed=0)
        >>> observation, reward, terminated, truncated, info = env.step(1)
        >>> observation, reward, terminated, truncated, info = env.step(0)
        >>> terminated
        True
    """

    def __init__(self, candidates: int = CANDIDATES, max_edits: int = MAX_EDITS, **arguments: Any) -> None:
        if arguments.get("pool"):
            raise MadeError(
                "A pool has no answers for edited crystals. Remove `pool`, and for speed set oracle='fast'."
            )
        super().__init__(**arguments)
        require_count("candidates", candidates, MAX_CANDIDATES)
        require_count("max_edits", max_edits, 100)
        self.arguments = {"candidates": candidates, "max_edits": max_edits}
        self._declare_spaces(1 + candidates, COLUMNS)

    @property
    def offer(self) -> list[Edit]:
        """The edits that can be made now."""
        self._started()
        return list(self._editor.offer)

    @property
    def draft(self) -> Crystal | None:
        """What action 0 would submit."""
        self._started()
        return self._editor.draft

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Make an edit, whose info is empty, or spend a query."""
        episode = self._started()
        with contextlib.suppress(InvalidStructure):  # such an action is an invalid query
            if episode.budget_left and not self._unreported and (choice := self._choice(action)) != SUBMIT:
                self._editor.edit(choice, episode.state)
                return self._observe(episode), 0.0, False, False, {}
        return super().step(action)

    def _begin(self, episode: Episode) -> None:
        self._editor = Editor(episode.state, **self.arguments)

    def _observation(self, episode: Episode) -> Observation:
        return self._editor.observe(episode.state)

    def _chosen(self, episode: Episode, choice: int) -> Crystal:
        return self._editor.submit()
