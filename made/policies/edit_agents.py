"""Policies that play `made/Edit-v0`: a trained agent, and random legal actions to compare it with."""

from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import PositiveInt

from made.crystals import Crystal, InvalidStructure
from made.episodes import State
from made.policies.agents import SHIPPED, AgentComponent, load_agent
from made.policies.component import Component
from made.policies.editing.editor import CANDIDATES, MAX_EDITS, Editor

TRAINING_DATA = "Materials Project and SevenNet-0, on systems that share no ternary with a track"


class RandomEdits(Component):
    """Takes any allowed action of made/Edit-v0, each as likely as another."""

    candidates: PositiveInt = CANDIDATES
    max_edits: PositiveInt = MAX_EDITS

    def propose(self, state: State) -> Crystal | None:
        editor = self.remembered(state, lambda: Editor(state, self.candidates, self.max_edits))
        try:
            return editor.play(state, lambda observation, mask: self._choose(observation, mask, state))
        except InvalidStructure as error:
            state.notes[f"rejected: {error}"] += 1
            return None

    def _choose(self, observation: dict[str, np.ndarray], mask: np.ndarray, state: State) -> int:
        return int(state.rng.choice(np.flatnonzero(mask)))


class EditAgent(AgentComponent, RandomEdits):
    """An agent trained on made/Edit-v0 takes the action that it scores highest."""

    env: ClassVar[str] = "edit"
    path: str = "edits"  # the shipped one

    @property
    def trained_on(self) -> str:
        return TRAINING_DATA if self.path in SHIPPED and not Path(self.path).exists() else super().trained_on

    def was_trained_on(self, formula: str) -> bool:
        """It only judges the edits that are on offer."""
        return False

    def _choose(self, observation: dict[str, np.ndarray], mask: np.ndarray, state: State) -> int:
        return int(np.where(mask, load_agent(self.path, self.env).logits(observation), -np.inf).argmax())
