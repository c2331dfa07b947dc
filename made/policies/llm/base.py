"""What the language-model components share."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from made._utils import existing_path, optional
from made.crystals import Formula, FormulaSpace, formula_text, parse_formula, smact_valid
from made.episodes import State
from made.episodes.constraints import replaces_smact
from made.errors import MadeError
from made.llm import DECIDING_KEYS, FALLBACK_NOTE, LlmSettings, Question, ask, require_access
from made.llm.asking import T
from made.policies.component import Component
from made.policies.llm import prompts


class LlmComponent(Component):
    llm: Annotated[LlmSettings, BeforeValidator(LlmSettings.of)] = LlmSettings()
    geometry: bool = True  # whether structures are shown with their cells and sites

    @property
    def trained_on(self) -> str:
        return "unknown"

    def missing_requirements(self) -> list[str]:
        if self.llm.replay:
            existing_path(self.llm.replay, "run to replay")
        return optional.missing("llm", "A language-model policy")

    def require_access(self) -> None:
        if not self.llm.replay:
            require_access(self.llm)

    def ask(self, state: State, question: Question, check: Callable[..., T]) -> T | None:
        """What `check` makes of the model's reply, or None if no reply could be used."""
        return ask(self.llm, state.journal, state.step, state.notes, question, check)

    def identity(self) -> dict[str, Any]:
        version = {"prompts": prompts.VERSION} if prompts.VERSION > 1 else {}  # records of the first do not name it
        return {"llm": self.llm.model_dump(include=DECIDING_KEYS), **version}


def allowed_formulas(texts: Sequence[str], state: State, space: FormulaSpace) -> list[Formula]:
    """Those that are in `space`. It is an error, which gives the reasons, if none is."""
    formulas = []
    faults = []
    for text in texts:
        try:
            formulas.append(allowed_formula(parse_formula(text), state, space))
        except MadeError as error:
            faults.append(str(error))
    if faults:
        state.notes["rejected: formula not allowed"] += len(faults)
    if not formulas:
        raise MadeError(" ".join(faults[:3]) or "Give at least one formula.")
    return formulas


def count_fallback(state: State, component: str) -> None:
    state.notes[FALLBACK_NOTE + component] += 1


def check_in_system(formula: Formula, state: State) -> None:
    if foreign := sorted(formula.keys() - set(state.elements)):
        raise MadeError(f"{formula_text(formula)} holds {', '.join(foreign)}. Use only {', '.join(state.elements)}.")
    if (atoms := sum(formula.values())) > state.max_atoms:
        raise MadeError(f"{formula_text(formula)} has {atoms} atoms, and the limit is {state.max_atoms}.")
    if reason := state.constraints.violation(formula):
        raise MadeError(f"{reason}.")


def fallback_formula(state: State, space: FormulaSpace) -> Formula:
    """One atom of each element, as published; a random formula if that one cannot be made."""
    (position,) = space.find(np.ones(len(state.elements), int))
    return space[position if position >= 0 else state.rng.integers(len(space))]


def allowed_formula(formula: Formula, state: State, space: FormulaSpace) -> Formula:
    check_in_system(formula, state)
    counts = np.array([[formula.get(symbol, 0) for symbol in state.elements]])
    text = formula_text(formula)
    if (position := space.find(counts)[0]) >= 0:
        return space[position]
    if len(formula) < 2:
        raise MadeError(f"{text} is one element, and a compound needs two.")
    if not replaces_smact(state.constraints) and not smact_valid(state.elements, counts, state.mixed_valence)[0]:
        raise MadeError(f"No oxidation states make {text} neutral.")
    if state.formulas.find(counts)[0] < 0:
        raise MadeError(f"{text} is not in the sample that stands for so many formulas. Choose a simpler ratio.")
    raise MadeError(f"The generator cannot make {text}. Choose other counts.")
