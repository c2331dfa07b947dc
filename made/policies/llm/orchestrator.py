"""A language model that runs the whole search, in a loop of reasoning and acting (ReAct; Yao et al., 2023)."""

import json
from collections.abc import Callable, Collection
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field
from pymatgen.core import Structure

from made.crystals import Crystal
from made.episodes import State
from made.errors import MadeError, RunStopped, unknown_name
from made.llm import Question
from made.policies import registry
from made.policies.component import Filters, Generators, Selectors, named
from made.policies.llm import context, prompts, replies, tools
from made.policies.llm.actions import ACTIONS, Turn, manual
from made.policies.llm.base import LlmComponent, count_fallback, fallback_formula
from made.policies.llm.buffer import Buffer
from made.policies.llm.game import Game
from made.policies.pipeline import as_crystals

TOOLS = [name for name in tools.TOOLS if name != "state"]  # each prompt has the state
TOOLS_INSTRUCTIONS = """\
You run a search for stable inorganic crystals, and the state says how it is scored. Reply with one action at a time and
see what comes of it. A turn allows only a few, and must end with `submit`, which alone spends a query. Candidates are
kept between turns. A good turn often makes some, screens them, and submits the best."""
MAX_CALL_CHARACTERS = 600
MAX_RESULT_CHARACTERS = 3000

Act = Callable[[str, dict[str, Any]], str]


class Orchestrator(LlmComponent):
    """A language model fills a buffer from the generators, scores it and selects. Needs the llm extra."""

    generators: Annotated[Generators, Field(min_length=1)] = named("maskgxt", "template", "random")
    selectors: Annotated[Selectors, Field(min_length=1)] = named("surrogate", "diversity", "random")
    filters: Filters = named("min-distance", "smact", "unique")
    max_actions: int = Field(default=10, ge=1, le=100)
    history: int = Field(default=20, ge=0, le=200)
    buffer_size: int = Field(default=1024, ge=1, le=100_000)
    instructions: str = prompts.ORCHESTRATOR
    tools: Literal["paper", "all"] = "paper"  # its seven actions, or the tools of `made play`
    hide_elements: bool = False

    def missing_requirements(self) -> list[str]:
        if self.llm.format == "choices":
            raise MadeError("An orchestrator's actions are not a list of choices. Use llm.format=json, or small-llm.")
        if self.hide_elements and self.tools == "paper":
            raise MadeError("The paper's actions name the elements. With hide_elements, use the policy llm-tools.")
        return super().missing_requirements()

    def propose(self, state: State) -> Structure:
        return (self._with_tools(state) if self.tools == "all" else self._as_published(state)).structure

    def _as_published(self, state: State) -> Crystal:
        buffer = self.remembered(state, lambda: Buffer(self.buffer_size))
        generators = registry.by_name("generator", self.generators)
        selectors = registry.by_name("selector", self.selectors)
        turn = Turn(state, buffer, generators, selectors, self.filters)
        situation = {
            "rules": context.rules(state),
            "compounds_on_the_hull": context.hull_compounds(state),
            "recent_queries": context.recent_queries(state, self.history, self.geometry),
            "buffer_at_start_of_turn": buffer.summary(fullest=3),
        }

        def act(name: str, arguments: dict[str, Any]) -> str:
            return ACTIONS[name].parse({key: each for key, each in arguments.items() if each is not None}).apply(turn)

        instructions = f"{self.instructions}\n\nActions, with their arguments:\n{manual(turn)}"
        self._take_turn(turn, instructions, situation, ACTIONS, act)
        return turn.selected or _fallback(turn)

    def _with_tools(self, state: State) -> Crystal:
        settings = self.generators, self.selectors, self.filters, self.hide_elements, self.buffer_size
        game = self.remembered(state, lambda: Game(state, *settings))
        game.state = state
        game.selected = None
        shown = replies.situation(state, game.names, None, game.hull_gain, is_short=True)
        recent = state.queries[max(0, len(state.queries) - self.history) :]
        situation = {
            "state": json.dumps(shown | {"generators": list(game.generators), "candidates": len(game.buffer.entries)}),
            "recent_queries": context.lines(json.dumps(replies.result(query, game.names, True)) for query in recent),
        }

        def act(name: str, arguments: dict[str, Any]) -> str:
            try:
                return tools.parse(name, arguments).use(game)
            except RunStopped:
                raise
            except MadeError as error:
                raise MadeError(game.names.message(error)) from None

        own = TOOLS_INSTRUCTIONS if self.instructions == prompts.ORCHESTRATOR else self.instructions
        listed = (f"{name} {json.dumps(tools.schema(name)['properties'])}\n{tools.description(name)}" for name in TOOLS)
        self._take_turn(
            game, f"{own}\n\nActions, with their arguments:\n{context.lines(listed)}", situation, TOOLS, act
        )
        if not game.selected and game.buffer.entries:
            count_fallback(state, "orchestrator")
            return game.take(game.ranked(game.entries(None))[0][0].number)
        return game.selected or _fallback(game)

    def _take_turn(
        self, turn: Turn, instructions: str, situation: dict[str, str], names: Collection[str], act: Act
    ) -> None:
        outputs = {
            "action": (str, f"One of: {', '.join(names)}."),
            "arguments": (dict[str, Any], "The action's arguments, as a JSON object."),
        }
        last = f"1. {'Select' if 'select' in names else 'Submit'} now."
        steps: list[str] = []
        while not turn.selected and (left := self.max_actions - len(steps)):
            so_far = {"this_turn": context.lines(steps), "actions_left": last if left == 1 else str(left)}
            question = Question("orchestrator", instructions, situation | so_far, outputs)
            if not (step := self.ask(turn.state, question, partial(_logged, turn.state, names, act))):
                break
            steps.append(step)


def _logged(state: State, names: Collection[str], act: Act, action: str, arguments: dict[str, Any]) -> str:
    """A line for the turn's log. An action that fails is logged too, for the model to put right."""
    name = action.strip("`'\" \n").lower().replace(" ", "_")
    if name not in names:
        raise unknown_name("action", name[:40], names)
    try:
        result = act(name, arguments)
    except RunStopped:
        raise
    except MadeError as error:
        state.notes["failed action"] += 1
        result = f"Error: {error}"
    call = json.dumps(arguments, default=str)
    return f"> {name} {_cut(call, MAX_CALL_CHARACTERS)}\n{_cut(result, MAX_RESULT_CHARACTERS)}"


def _fallback(turn: Turn) -> Crystal:
    """As published: the first candidate in the buffer, or else a generated cell with one atom of each element."""
    count_fallback(turn.state, "orchestrator")
    if turn.buffer.entries:
        return turn.buffer.take(next(iter(turn.buffer.entries)))
    for generator in turn.generators.values():
        formulas = [fallback_formula(turn.state, space)] if (space := turn.space(generator)) else []
        if made := as_crystals(generator.generate(turn.state, formulas, 1), turn.state):
            return made[0]
    raise MadeError("The model selected nothing, and no generator made a candidate to fall back on.")


def _cut(text: str, limit: int) -> str:
    """Also mends text that is not valid Unicode, which no server would take."""
    return (text if len(text) <= limit else f"{text[:limit]}... (cut short)").encode(errors="replace").decode()
