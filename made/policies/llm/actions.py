"""The seven actions of the paper's orchestrator, which `prompts.ACTIONS` explains. Replays fix their wording."""

import inspect
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from ase.data import atomic_numbers
from pydantic import BeforeValidator, Field

from made._utils import Settings
from made.crystals import Crystal, FormulaSpace, cell_from_parameters, parse_formula, reduced_formula_text
from made.episodes import State
from made.errors import MadeError, unknown_name
from made.policies import registry
from made.policies.llm import context, prompts
from made.policies.llm.base import allowed_formulas, check_in_system
from made.policies.llm.buffer import Buffer, Entry, best_first, counted
from made.policies.pipeline import as_crystals, first_rejections, narrow_space, scores_of
from made.policies.protocols import Filter, Generator, Selector

MAX_LISTED = 20
BEST_SHOWN = 5

T = TypeVar("T")
Length = Annotated[float, Field(ge=1, le=100)]
Angle = Annotated[float, Field(ge=20, le=160)]
Words = Annotated[list[str], BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value)]


@dataclass
class Turn:
    """What the actions of one query work on."""

    state: State
    buffer: Buffer
    generators: Mapping[str, Generator]
    selectors: Mapping[str, Selector]
    filters: Sequence[Filter]
    selected: Crystal | None = None

    def space(self, generator: Generator) -> FormulaSpace:
        return narrow_space(generator, self.state, self.state.formulas)

    def admitted(
        self, crystals: Sequence[Crystal], source: str, filters: Sequence[Filter]
    ) -> tuple[list[Entry], Counter[str]]:
        """The new entries, and why the other crystals were rejected."""
        held = {entry.crystal for entry in self.buffer.entries.values()}
        added = []
        rejections: Counter[str] = Counter()
        for crystal, reason in zip(crystals, first_rejections(filters, self.state, crystals), strict=True):
            if reason or crystal in held:
                rejections[reason or "already in the buffer"] += 1
            else:
                held.add(crystal)
                added.append(self.buffer.add(crystal, source))
        self.state.notes.update({"candidates": len(crystals)} | {f"rejected: {r}": n for r, n in rejections.items()})
        return added, rejections

    def admit(self, crystals: Sequence[Crystal], source: str) -> str:
        added, rejections = self.admitted(crystals, source, self.filters)
        summary = f"Added {len(added)} candidate(s). Rejected: {counted(rejections)}."
        return context.lines([summary, *(entry.text(False) for entry in added[:BEST_SHOWN])])

    def of_formula(self, formula: str | None) -> list[Entry]:
        entries = list(self.buffer.entries.values())
        if formula:
            entries = self.buffer.by_formula().get(reduced_formula_text(parse_formula(formula)), [])
        if not entries:
            raise MadeError(f"The buffer has no candidate{' of that formula' if formula else ''}. Generate some first.")
        return entries

    def selector_name(self, name: str | None) -> str:
        return chosen("selector", name, self.selectors)

    def arranged(self, best: list[T], order: str) -> list[T]:
        if order == "random":
            return [best[index] for index in self.state.rng.permutation(len(best))]
        return best[::-1] if order == "bottom" else best


class Action(Settings):
    def apply(self, turn: Turn) -> str:
        """What the model is told came of it. MadeError says why it could not be done."""
        raise NotImplementedError


class GenerateCandidates(Action):
    formulas: Annotated[Words, Field(max_length=8)]
    generator: str | None = None
    count: int = Field(default=10, ge=1, le=32)

    def apply(self, turn: Turn) -> str:
        name = chosen("generator", self.generator, turn.generators)
        formulas = allowed_formulas(self.formulas, turn.state, turn.space(turn.generators[name]))
        made = as_crystals(turn.generators[name].generate(turn.state, formulas, self.count), turn.state)
        skipped = len(self.formulas) - len(formulas)
        return (f"Skipped {skipped} formula(s) that are not allowed. " if skipped else "") + turn.admit(made, name)


class Create(Action):
    a: Length
    b: Length
    c: Length
    alpha: Angle = 90
    beta: Angle = 90
    gamma: Angle = 90
    species: Annotated[Words, Field(min_length=1)]
    fractions: list[tuple[float, float, float]]

    def apply(self, turn: Turn) -> str:
        species = [symbol.strip() for symbol in self.species]
        check_in_system(Counter(species), turn.state)
        if len(self.fractions) != len(species):
            raise MadeError(f"There are {len(species)} species and {len(self.fractions)} positions. Give one of each.")
        numbers = [atomic_numbers[symbol] for symbol in species]
        cell = cell_from_parameters([self.a, self.b, self.c, self.alpha, self.beta, self.gamma])
        return turn.admit([Crystal(np.array(numbers), cell, np.array(self.fractions) % 1)], "create")


class ScoreCandidates(Action):
    selector: str | None = None
    formula: str | None = None

    def apply(self, turn: Turn) -> str:
        name = turn.selector_name(self.selector)
        entries = turn.of_formula(self.formula)
        scores = scores_of(turn.selectors[name], turn.state, [entry.crystal for entry in entries])
        for entry, score in zip(entries, scores.tolist(), strict=True):
            entry.scores[name] = score
        best = (entry.text(False) for entry in best_first(entries, name)[:BEST_SHOWN])
        return context.lines([f"Scored {len(entries)} candidate(s). The best:", *best])


class ListFormulas(Action):
    k: int = Field(default=10, ge=1)
    order: Literal["top", "bottom", "random", "count"] = "top"
    selector: str | None = None

    def apply(self, turn: Turn) -> str:
        name = turn.selector_name(self.selector)
        groups = turn.buffer.by_formula()
        leaders = best_first([best_first(group, name)[0] for group in groups.values()], name)
        if self.order == "count":
            leaders.sort(key=lambda entry: -len(groups[entry.crystal.reduced_formula]))
        return context.lines(
            f"{entry.crystal.reduced_formula}: {len(groups[entry.crystal.reduced_formula])} candidate(s), "
            + (f"best {name} score {entry.scores[name]:z.3f}" if name in entry.scores else "unscored")
            for entry in turn.arranged(leaders, self.order)[: min(self.k, MAX_LISTED)]
        )


class QueryStructures(Action):
    formula: str | None = None
    k: int = Field(default=5, ge=1)
    order: Literal["top", "bottom", "random", "all"] = "top"
    selector: str | None = None
    details: bool = False

    def apply(self, turn: Turn) -> str:
        entries = best_first(turn.of_formula(self.formula), turn.selector_name(self.selector))
        count = MAX_LISTED if self.order == "all" else min(self.k, MAX_LISTED)
        return context.lines(entry.text(self.details) for entry in turn.arranged(entries, self.order)[:count])


class BufferStatistics(Action):
    def apply(self, turn: Turn) -> str:
        return turn.buffer.summary(fullest=5)


class Select(Action):
    candidate: int
    reason: str = ""

    def apply(self, turn: Turn) -> str:
        turn.selected = turn.buffer.take(self.candidate)
        return "Selected."


ACTIONS: dict[str, type[Action]] = {
    "generate": GenerateCandidates,
    "create": Create,
    "score": ScoreCandidates,
    "list_formulas": ListFormulas,
    "query_structures": QueryStructures,
    "buffer_statistics": BufferStatistics,
    "select": Select,
}


def manual(turn: Turn) -> str:
    """The actions, and the generators and selectors that they can name."""

    lines = [f"{name} {prompts.ACTIONS[name]}" for name in ACTIONS]
    for kind, components, summaries in (
        ("generator", turn.generators, prompts.GENERATORS),
        ("selector", turn.selectors, prompts.SELECTORS),
    ):
        lines.append(f"{kind.capitalize()}s:")
        for name, component in components.items():
            # A user's own class is described by the first line of its docstring.
            summary = summaries.get(registry.name_of(kind, component)) or inspect.getdoc(component) or ""
            lines.append(f"- {name}: {summary}".partition("\n")[0])
    return "\n".join([*lines, "The first generator and the first selector are the defaults."])


def chosen(kind: str, name: str | None, components: Mapping[str, Any]) -> str:
    if name is not None and name not in components:
        raise unknown_name(kind, name[:40], components)
    return name or next(iter(components))
