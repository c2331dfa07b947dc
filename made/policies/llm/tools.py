"""The tools of `made play`, `made mcp` and the orchestrator. Each is checked data, and its docstring is its manual."""

import inspect
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from made._utils import Settings
from made.crystals import Crystal, edits, formula_text
from made.errors import MadeError, unknown_name
from made.io.formats.short_form import EXAMPLE
from made.io.text import extxyz
from made.policies import parts
from made.policies.generators.templates import TemplateGenerator
from made.policies.llm import actions, replies
from made.policies.llm.base import allowed_formula, check_in_system
from made.policies.llm.buffer import counted
from made.policies.llm.game import Game, Potential
from made.policies.llm.names import Unreadable
from made.policies.pipeline import as_crystals

MAX_REQUEST_CHARACTERS = 200_000
SCREENED_LISTED = 3
RECENT_ESTIMATES = 20


class Tool(Settings):
    def use(self, game: Game) -> str:
        """What came of it. MadeError says why it could not be done."""
        raise NotImplementedError


class ShowState(Tool):
    """The objective, your score, the budgets, the hull's formation energies, and formulas where it is `sparse`.
    `structures` adds its crystals as POSCAR, and `paths` the known crystals' frames."""

    structures: bool = False
    paths: bool = False

    def extras(self, game: Game) -> dict[str, Any]:
        extras: dict[str, Any] = {"hull": replies.hull_structures(game.state, game.names)} if self.structures else {}
        if self.paths:
            extras["paths"] = extxyz([frame for entry in game.state.known for frame in entry.path])
        return extras


class Draw(Tool):
    """Make about `count` candidates of any formulas: from the library, by edits near the hull, and at random."""

    count: int = Field(default=40, ge=1, le=200)

    def use(self, game: Game) -> str:
        estimated = {each.best_geometry: each.energy for each in game.estimates().values()}
        drawn = game.sources.draw(self.count, parts.near_hull(game.state, estimated), game.state)
        added = [entry for source, crystals in drawn.items() for entry in game.admitted(crystals, source, ())[0]]
        if not added:
            return "Nothing came of it."
        return f"Candidates {added[0].number} to {added[-1].number}: {counted(entry.source for entry in added)}."


class Library(Tool):
    """Search the library for the crystals most like a cell `formula`, and put its elements on their sites.
    With no formula, it gives the next likeliest of any."""

    formula: str | None = None
    count: int = Field(default=3, ge=1, le=32)

    def use(self, game: Game) -> str:
        state = game.state
        if self.formula:
            check_in_system(formula := game.names.read_formula(self.formula), state)
            source = TemplateGenerator(library="known" if state.library.dataset else None)
            found = source.nearest(state, formula, self.count)
        elif state.library.dataset:
            found = game.sources.from_library(self.count, state)
        else:
            raise MadeError("This run's only library is the prototypes, which are searched by `formula`. Give one.")
        return game.add(found, "library", game.filters) if found else "The library has no crystal with those counts."


class Generate(Tool, actions.GenerateCandidates):
    """Make up to `count` candidates for each cell formula, with one of the state's `generators`."""

    def use(self, game: Game) -> str:
        name = actions.chosen("generator", self.generator, game.generators)
        space = game.space(generator := game.generators[name])
        formulas = []
        skipped = []
        for text in self.formulas:
            try:
                formulas.append(allowed_formula(game.names.read_formula(text), game.state, space))
            except MadeError as error:
                game.state.notes["rejected: formula not allowed"] += 1
                skipped.append(f"Skipped {text.strip()[:40]}: {game.names.message(error)}")
        if not formulas:
            raise Unreadable("\n".join(skipped) or "Give at least one formula.")
        made = as_crystals(generator.generate(game.state, formulas, self.count), game.state)
        missing = [each for each in formulas if formula_text(each) not in {crystal.formula for crystal in made}]
        skipped += [f"Skipped {game.names.formula(each)}: the generator made nothing for it." for each in missing]
        return "\n".join([*skipped, game.add(made, name, game.filters)])


class Add(Tool):
    __doc__ = f"Check a `structure` of your own, and keep it as a candidate. It is CIF, POSCAR or as in `{EXAMPLE}`."

    structure: str

    def use(self, game: Game) -> str:
        crystal = game.names.read_crystal(self.structure)
        check_in_system(crystal.amounts, game.state)
        return game.add([crystal], "you", game.filters)


class Details(Tool):
    """Show the cell and sites of a `crystal`: a candidate's number, a query's result as Q3, or a known formula."""

    crystal: int | str

    def use(self, game: Game) -> str:
        return replies.details(game.crystal(self.crystal), game.names)


class Edit(Tool):
    """Make candidates from a `crystal`, named as for `details`. substitute takes `sites` (an element or atom numbers)
    and `element`; remove, `sites`; fill_hole, `element`; cross, an `other` crystal; shake, a `deviation` in A.
    The random edits are tried `count` times."""

    crystal: int | str
    edit: Literal["substitute", "remove", "fill_hole", "to_subgroup", "to_supergroup", "cross", "shake", "supercell"]
    sites: str | list[int] | None = None
    element: str | None = None
    other: int | str | None = None
    deviation: float = Field(default=0.1, gt=0, le=2)
    count: int = Field(default=1, ge=1, le=32)

    def use(self, game: Game) -> str:
        """The arguments are those of `parts.edits`. No filter applies, as a supercell is a step on the way."""
        edit = getattr(edits, self.edit)
        wanted = inspect.signature(edit).parameters
        given = self.model_dump(exclude={"edit", "count"}, exclude_defaults=True)
        if wrong := sorted((given.keys() ^ wanted.keys()) - {"rng", "max_atoms", "deviation"}):
            raise MadeError(f"{self.edit} {'takes no' if wrong[0] in given else 'needs'} `{wrong[0]}`.")
        arguments = {"deviation": self.deviation, "max_atoms": game.state.max_atoms, "rng": game.state.rng} | given
        for name in given.keys() & {"crystal", "other"}:
            arguments[name] = game.crystal(given[name])
        for name in given.keys() & {"sites", "element"}:
            arguments[name] = game.names.read_element(given[name]) if isinstance(given[name], str) else given[name]
        tries = range(self.count if "rng" in wanted else 1)
        children: list[Crystal | None] = [edit(**{name: arguments[name] for name in wanted}) for _ in tries]
        return game.add([child for child in children if child], self.edit)


class Fit(Tool):
    """Fit the learned potential to the known crystals and the answers, and say how well it has foretold them."""

    def use(self, game: Game) -> str:
        game.search("learned")
        state = game.state
        errors = [
            abs(query.energy_per_atom - game.learned_estimates[query.submitted])
            for query in state.queries
            if query.submitted in game.learned_estimates and query.energy_per_atom is not None
        ][-RECENT_ESTIMATES:]
        if not errors:
            return "Fitted. No candidate that it screened has been answered yet."
        return f"Fitted. The median error of its last {len(errors)} estimate(s) was {np.median(errors):.3f} eV/atom."


class Screen(Tool):
    """Relax the new candidates, or one formula's, and list the best by expected hull gain, with their energies above
    the hull. The `surrogate` spends up to `force_calls` of its budget. The `learned` potential is free, and is
    refitted first. `details` adds cells and sites."""

    formula: str | None = None
    force_calls: PositiveInt | None = None
    potential: Potential | None = None
    details: bool = False

    def use(self, game: Game) -> str:
        state = game.state
        is_spent = state.surrogate_budget_left == 0
        potential = self.potential or ("learned" if is_spent and any(e.frames for e in state.known) else "surrogate")
        if is_spent and potential == "surrogate":
            raise MadeError("The surrogate budget is spent.")
        count = game.screen(game.entries(self.formula), potential, self.force_calls)
        best = Candidates(formula=self.formula, k=SCREENED_LISTED, details=self.details).use(game)
        return f"Screened {count} new ({potential}). {best}"


class Candidates(Tool):
    """List `k` candidates, as `screen` does, on the present hull."""

    formula: str | None = None
    k: PositiveInt = 5
    order: Literal["top", "bottom", "random", "all"] = "top"
    details: bool = False

    def use(self, game: Game) -> str:
        count = actions.MAX_LISTED if self.order == "all" else min(self.k, actions.MAX_LISTED)
        listed = game.arranged(game.ranked(game.entries(self.formula)), self.order)[:count]
        lines = ["Above the hull:"] if any(estimate for _, estimate in listed) else []
        for entry, estimate in listed:
            line = replies.candidate(entry, estimate, game.state, game.names, self.details)
            is_dropped = not estimate and game.was_screened(entry)
            lines.append(f"{line}, dropped (it fails, repeats another or has no chance)" if is_dropped else line)
        return "\n".join(lines)


class Submit(Tool):
    """Spend a query on a `candidate`, as screening left it; on the `best` one; or on a `structure`, even one that
    cannot be read. Your `reason` goes into the transcript."""

    candidate: int | None = None
    best: bool = False
    structure: str | None = None
    reason: str | None = None

    def use(self, game: Game) -> str:
        if self.structure is not None:
            game.selected = game.names.read_crystal(self.structure)
        else:
            game.selected = game.take(game.best() if self.candidate is None else self.candidate)
        return "Submitted."


TOOLS: dict[str, type[Tool]] = {"state": ShowState} | {
    tool.__name__.lower(): tool
    for tool in (Draw, Library, Generate, Edit, Add, Details, Fit, Screen, Candidates, Submit)
}


def parse(tool: object, arguments: Mapping[str, Any]) -> Tool:
    if not isinstance(tool, str) or tool not in TOOLS:
        raise unknown_name("tool", str(tool)[:40], TOOLS)
    request = TOOLS[tool].parse({key: value for key, value in arguments.items() if value is not None})
    if (
        isinstance(request, Submit)
        and sum([request.candidate is not None, request.best, request.structure is not None]) != 1
    ):
        raise MadeError("Give one of `candidate`, `best` and `structure`.")
    return request


def description(tool: str) -> str:
    return " ".join(str(TOOLS[tool].__doc__).split())


def schema(tool: str) -> dict[str, Any]:
    """The arguments as a JSON schema, without the titles, bounds and nulls that would double its tokens."""
    whole = TOOLS[tool].model_json_schema()
    properties = {name: _plain(each) for name, each in whole["properties"].items()}
    return {"type": "object", "properties": properties} | {key: whole[key] for key in whole.keys() & {"required"}}


def _plain(schema: dict[str, Any]) -> dict[str, Any]:
    plain = {key: schema[key] for key in ("type", "items", "enum", "default") if schema.get(key)}
    choices = [_plain(each) for each in schema.get("anyOf", ()) if each["type"] != "null"]
    return plain | ({"anyOf": choices} if len(choices) > 1 else next(iter(choices), {}))
