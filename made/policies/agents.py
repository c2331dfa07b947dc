"""Trained agents as planners and selectors. Playing one needs neither torch nor stable-baselines3."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveInt

from made._utils import array_files, existing_path, file_hash, file_stamp
from made.crystals import Crystal, Formula, FormulaSpace, System
from made.episodes import State, features
from made.episodes.pools.pool import StoredOracle
from made.errors import MadeError
from made.policies import surrogates
from made.policies.component import Component
from made.policies.editing import editor

FORMAT = "made-agent"
VERSION = 1
AGENT_FILE = "agent.safetensors"
SHIPPED = {
    "hull-gain": Path(__file__).with_name("selectors") / "hull-gain-agent.safetensors",
    "edits": Path(__file__).with_name("editing") / "edit-agent.safetensors",
}
USES = {
    "composition": "a planner, `{type: agent, path: ...}`",
    "selection": "a selector, `{type: agent, path: ...}`",
    "edit": "a policy, `{type: edit-agent, path: ...}`",
}
REMEDY = f"Give the {AGENT_FILE} that `made train rl` wrote, or its folder."
COLUMNS = {
    "composition": [*features.FORMULA_COLUMNS, *features.EPISODE_COLUMNS],
    "selection": [*features.FORMULA_COLUMNS, *features.CANDIDATE_COLUMNS, *features.EPISODE_COLUMNS],
    "edit": [*editor.COLUMNS, *features.EPISODE_COLUMNS],
}


@dataclass(frozen=True)
class Agent:
    """One small network that scores each action's row, so the number of actions is free."""

    layers: list[tuple[np.ndarray, np.ndarray]]  # weights and biases, with tanh between them
    env: str
    surrogate: dict[str, Any] | None  # the settings of the one it was trained with

    def save(self, path: Path, provenance: dict[str, Any]) -> None:
        arrays = {f"{part}{i}": a for i, layer in enumerate(self.layers) for part, a in zip("wb", layer, strict=True)}
        description = {"env": self.env, "columns": COLUMNS[self.env], "surrogate": self.surrogate}
        array_files.write(path, FORMAT, VERSION, arrays, description | {"provenance": provenance})

    def logits(self, observation: dict[str, np.ndarray]) -> np.ndarray:
        rows = observation["actions"]
        values = np.hstack([rows, np.tile(observation["episode"], (len(rows), 1))])
        for index, (weights, biases) in enumerate(self.layers):
            values = (np.tanh(values) if index else values) @ weights.T + biases
        return values[:, 0]


def load_agent(place: str | Path, env: str) -> Agent:
    path = _located(place)
    return _loaded(path, file_stamp(path), env)


def observation_of(state: State, table: features.FeatureTable, places: int) -> dict[str, np.ndarray]:
    return features.observation(table, features.History.of(state), state.hull, state.discoveries, places)


def candidate_table(
    component: Component, surrogate: object, state: State, candidates: Sequence[Crystal]
) -> features.FeatureTable:
    """It spends this query's share of the surrogate budget."""

    def start() -> features.CandidateFeatures:
        return features.CandidateFeatures(state.elements, state.known, loaded, state.tolerance)

    loaded = surrogates.surrogate(surrogate, state)
    rows = component.remembered(state, start, until_changed=surrogates.version(loaded))
    return rows.table(candidates, share=1 / state.budget_left)


class AgentComponent(Component):
    env: ClassVar[str]
    path: str

    @property
    def trained_on(self) -> str:
        return "the episodes that its file names"

    def missing_requirements(self) -> list[str]:
        load_agent(self.path, self.env)
        return []

    def identity(self) -> dict[str, Any]:
        return {"path": f"sha256 {file_hash(_located(self.path))}"}

    def _logits(self, state: State, table: features.FeatureTable) -> np.ndarray:
        return load_agent(self.path, self.env).logits(observation_of(state, table, len(table.rows)))


class AgentPlanner(AgentComponent):
    """An agent trained on made/Composition-v0 picks the formulas."""

    env: ClassVar[str] = "composition"
    formulas: PositiveInt = 1

    def plan(self, state: State, space: FormulaSpace) -> list[Formula]:
        table = features.formula_table(space, state.hull.fractions[: len(state.known)])
        return [space[index] for index in np.argsort(-self._logits(state, table))[: self.formulas]]


class AgentSelector(AgentComponent):
    """An agent trained on made/Selection-v0 scores the candidates."""

    env: ClassVar[str] = "selection"
    oracle: Any = None  # the surrogate; by default the one that it was trained with

    def was_trained_on(self, formula: str) -> bool:
        """It only judges what others propose."""
        return False

    def score(self, state: State, candidates: Sequence[Crystal]) -> np.ndarray:
        return self._logits(state, candidate_table(self, self._surrogate, state, candidates))

    def missing_requirements(self) -> list[str]:
        if isinstance(self.oracle, StoredOracle):
            self.oracle.require_same(load_agent(self.path, self.env).surrogate, f"the agent {self.path}")
        return super().missing_requirements() + surrogates.missing_requirements(self._surrogate)

    def require(self, system: System) -> None:
        surrogates.require(self._surrogate, system)

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"oracle": surrogates.identity(self._surrogate)}

    @property
    def _surrogate(self) -> Any:
        """A file must not decide what code is run, so only a built-in model is taken from it."""
        stored = load_agent(self.path, self.env).surrogate or {}
        if self.oracle is None and (
            not stored or stored.get("calculator") or stored.get("weights") or "type" in stored
        ):
            raise MadeError(f"The agent {self.path} was trained with a surrogate of its own. Name it as `oracle`.")
        return stored if self.oracle is None else self.oracle


def _located(place: str | Path) -> Path:
    if place in SHIPPED and not Path(place).exists():
        return SHIPPED[str(place)]
    path = existing_path(place, "agent", REMEDY)
    return existing_path(path / AGENT_FILE, "agent", REMEDY) if path.is_dir() else path


@functools.lru_cache(maxsize=16)
def _loaded(path: Path, stamp: object, env: str) -> Agent:
    arrays, header = array_files.read(path, FORMAT, VERSION, REMEDY)
    if header.get("env") != env:
        use = USES.get(str(header.get("env")), "its own environment takes it")
        raise MadeError(f"The agent {path} has the spaces of env={header.get('env')}, not {env}. Use it as {use}.")
    if header.get("columns") != COLUMNS[env]:
        raise MadeError(f"The agent {path} was trained on other observations than these. Train it again.")
    return Agent([(arrays[f"w{i}"], arrays[f"b{i}"]) for i in range(len(arrays) // 2)], env, header["surrogate"])
