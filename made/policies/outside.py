"""Agents that MADE did not build: a trained one as a policy, and the settings of one that sends requests."""

import copy
import operator
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from made._utils import plugins
from made.crystals import Crystal, FormulaSpace, InvalidStructure, every_formula, formula_count
from made.episodes import State, features
from made.episodes.encoding import Encoding, flat_observation, structured_action
from made.errors import MadeError
from made.policies.agents import candidate_table, observation_of
from made.policies.component import AGenerator, ASelector, Component, Filters, Generators, Selectors, named
from made.policies.editing.editor import MAX_EDITS, Editor
from made.policies.pipeline import NoCandidate, Pipeline, as_crystals, narrow_space, no_allowed_formula
from made.policies.protocols import Generator
from made.policies.selectors.surrogate import UsesSurrogate


class OutsideAgent(Component):
    """What an agent can use in `made play` and `made mcp`."""

    generators: Annotated[Generators, Field(min_length=1)] = named("template", "maskgxt", "random")
    selectors: Selectors = named("surrogate")
    filters: Filters = named("min-distance", "unique")
    hide_elements: bool = False

    @property
    def trained_on(self) -> str:
        return "unknown"

    def propose(self, state: State) -> Crystal:
        raise MadeError("The policy `outside` is played through `made play` or `made mcp`.")


class CallablePolicy(UsesSurrogate):
    """Your own agent, a function from an environment's observation and mask to its action."""

    agent: Any
    env: Literal["selection", "composition", "edit", "discovery", "flat"]
    generator: AGenerator = named("template")
    candidates: PositiveInt = 16  # as in made/Selection-v0, whose surrogate is `oracle`
    oracle: Any = Field(default_factory=features.DEFAULT_SURROGATE.copy)
    selector: ASelector = named("random")  # these two as in made/Composition-v0
    candidates_per_formula: PositiveInt = 1
    max_edits: PositiveInt = MAX_EDITS  # as in made/Edit-v0, which has `candidates` too
    system_sizes: tuple[PositiveInt, ...] = ()  # those that the environment's spaces had room for, if several

    @property
    def trained_on(self) -> str:
        return "unknown"

    def was_trained_on(self, formula: str) -> Any:
        return None

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"agent": plugins.code_identity(self.agent)}

    def propose(self, state: State) -> Crystal | None:
        """None, which is an invalid query, where the environment would have made it one."""
        agent = self.remembered(state, lambda: copy.deepcopy(self._loaded_agent()), "agent")
        play = {"selection": self._select, "composition": self._compose, "edit": self._edit}.get(self.env, self._build)
        try:
            return play(state, agent)
        except (InvalidStructure, NoCandidate) as error:
            state.notes[f"rejected: {str(error)[:60]}"] += 1
            return None

    def _loaded_agent(self) -> Callable[..., Any]:
        return plugins.load_object(self.agent) if isinstance(self.agent, str) else self.agent

    def _select(self, state: State, agent: Callable[..., Any]) -> Crystal:
        if not (offer := draw_offer(self.generator, state, self.candidates)):
            raise NoCandidate("the generator made no candidate")
        table = candidate_table(self, self.oracle, state, offer)
        return offer[_choice(agent, observation_of(state, table, self.candidates))]

    def _compose(self, state: State, agent: Callable[..., Any]) -> Crystal:
        space = FormulaSpace(state.elements, every_formula(state.elements, state.max_atoms).counts)
        able = narrow_space(self.generator, state, state.formulas)
        table = features.formula_table(space, state.hull.fractions[: len(state.known)], space.find(able.counts))
        parts = {name: getattr(self, name) for name in ("generator", "selector", "candidates_per_formula")}
        places = formula_count(max((len(state.elements), *self.system_sizes)), state.max_atoms)
        return Pipeline(**parts).best_of(state, [space[_choice(agent, observation_of(state, table, places))]])

    def _edit(self, state: State, agent: Callable[..., Any]) -> Crystal:
        editor = self.remembered(state, lambda: Editor(state, self.candidates, self.max_edits))
        return editor.play(state, lambda observation, _: _choice(agent, observation))

    def _build(self, state: State, agent: Callable[..., Any]) -> Crystal:
        encoding = self.remembered(
            state, lambda: Encoding(state.elements, state.budget_left, state.max_atoms, self.system_sizes)
        )
        if state.step - 1 + state.budget_left != encoding.budget:
            raise MadeError("This agent's observations have a row for each query, so its run cannot be extended.")
        observation = encoding.observe(state)
        if self.env == "flat":
            action = agent(flat_observation(encoding.observation_space, observation), None)
            return encoding.decode(structured_action(encoding.action_space, action))
        action = agent(observation, None)
        return encoding.decode(action) if isinstance(action, dict) else action


def draw_offer(generator: Generator, state: State, places: int) -> list[Crystal]:
    """The candidates of one step of made/Selection-v0: one for each of some random formulas."""
    space = narrow_space(generator, state, state.formulas)
    if not space and state.constraints:
        raise no_allowed_formula(state)
    formulas = [space[index] for index in state.rng.choice(len(space), places)] if space else []
    return as_crystals(generator.generate(state, formulas, 1), state)[:places]


def _choice(agent: Callable[..., Any], observation: dict[str, Any]) -> int:
    mask = observation["actions"][:, features.ALLOWED] > 0
    action = agent(observation, mask.copy())
    try:
        choice = operator.index(action)
    except TypeError:
        raise MadeError(f"The agent must return a whole number, and it returned a {type(action).__name__}.") from None
    if not 0 <= choice < len(mask) or not mask[choice]:
        raise InvalidStructure("the action is masked or out of range")
    return choice
