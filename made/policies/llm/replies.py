"""What the tools say of the state, a result, a candidate and a crystal. Every digit costs a model a token."""

import math
from typing import Any

import numpy as np
from ase.geometry import cell_to_cellpar

from made.crystals import Crystal, edits, symmetry
from made.episodes import Query, State
from made.io.text import extxyz, poscar
from made.policies.hull_search.learned_search import LearnedCandidate
from made.policies.hull_search.screening import ScreenedCandidate
from made.policies.llm.buffer import Entry
from made.policies.llm.context import entry_crystals
from made.policies.llm.names import Names

DECIMALS = 3  # of eV/atom, of Å and of fractional coordinates
GAIN_DECIMALS = 5
SPARSE_SHOWN = 4
NEAR_SYMMETRY = 0.1  # Å
TELLING_FIELDS = {"energy_per_atom", "known_as", "ordering_of"}  # of a result: they would give the elements away
OBJECTIVE = "Find new crystals that lower the convex hull. Energies are in eV/atom."
SCORING = {  # by the score that ranks the run. A policy is not told which that is, but only if there is a reference
    "discoveries": "By discoveries (new crystals within `tolerance` of the hull) and `hull_gain` (its mean fall).",
    "gap_closed": "By the share of the gap to a hidden reference's hull that you close.",
    "gap_area": "By the share of the gap to a hidden reference's hull that is closed, averaged over the queries.",
    "recall": "By the share of a hidden reference's stable crystals that you find.",
    "reference": "By how near you come to a hidden reference's hull and crystals, and how soon.",
}


def progress(state: State, hull_gain: float) -> dict[str, Any]:
    """What each query changes."""
    return {
        "step": state.step,
        "budget_left": state.budget_left,
        "hull_gain": None if math.isnan(hull_gain) else round(hull_gain, GAIN_DECIMALS),
    }


def situation(state: State, names: Names, ranked_by: str | None, hull_gain: float, is_short: bool) -> dict[str, Any]:
    least = state.library.hidden_from
    scoring = SCORING[ranked_by or ("reference" if least else "discoveries")]
    if least:
        scoring += (
            f" That is secret, so go by `hull_gain`, the hull's mean fall. Compounds of {least} or more elements "
            "were withheld."
        )
    on_hull = _on_hull(state, names)
    rules = {
        "pressure_gpa": state.pressure,
        "constraints": state.constraints.model_dump(exclude_defaults=True),
        "objectives": {name: dict(target) for name, target in state.objectives.items()},
    }
    fields = ("round_left", "discoveries", "surrogate_budget_left", "tolerance", "max_atoms")
    return {
        "objective": OBJECTIVE,
        "scoring": scoring,
        "elements": names.elements,
        **progress(state, hull_gain),
        **{name: getattr(state, name) for name in fields},
        **{name: rule for name, rule in rules.items() if rule or not (is_short or name == "pressure_gpa")},
        "hull": {crystal.formula: round(energy, DECIMALS) for crystal, energy in on_hull}
        if is_short
        else [{"formula": crystal.formula, "formation_energy_per_atom": energy} for crystal, energy in on_hull],
        "sparse": _sparse(state, names),
    }


def hull_structures(state: State, names: Names) -> list[dict[str, Any]]:
    return [
        {"formula": crystal.formula, "formation_energy_per_atom": energy, "structure": poscar(crystal)}
        for crystal, energy in _on_hull(state, names)
    ]


def result(query: Query, names: Names, is_short: bool) -> dict[str, Any]:
    info = query.scalar_info()
    if query.submitted:  # otherwise the reason is about the agent's own text
        info["reason"] = names.message(info["reason"])
    fields = {"step": query.step, "formula": names.formula(query.submitted.amounts) if query.submitted else ""}
    if not is_short:
        fields |= info | query.properties | {"relaxed": query.relaxed and poscar(names.crystal(query.relaxed))}
        if query.evaluation.frames and not names.are_hidden:
            fields["path"] = extxyz(query.path)
    elif query.relaxed:
        fields |= {"space_group": _space_group(query.relaxed)}
        fields |= {name: info[name] for name in ("status", "e_above_hull", "formation_energy_per_atom", "discovery")}
        fields |= {name: False for name in ("novel", "unique") if not info[name]}
        fields |= {name: info[name] for name in ("reason", "known_as", "ordering_of") if info[name]} | query.properties
        fields = {name: round(each, DECIMALS) if isinstance(each, float) else each for name, each in fields.items()}
    else:
        fields |= {name: info[name] for name in ("status", "reason")}
    return {name: value for name, value in fields.items() if not (names.are_hidden and name in TELLING_FIELDS)}


def candidate(
    entry: Entry,
    estimate: LearnedCandidate | ScreenedCandidate | None,
    state: State,
    names: Names,
    details: bool = False,
) -> str:
    crystal = estimate.best_geometry if estimate else entry.crystal
    template = None if names.are_hidden else entry.crystal.info.get("template")
    text = f"Candidate {entry.number} ({template or entry.source}): {_heading(crystal, names)}"
    if estimate:
        distance = state.hull.e_above_hull(crystal, estimate.energy)
        text += f", {distance:z.{DECIMALS}f} +- {estimate.deviation:.{DECIMALS}f} eV/atom"
        if isinstance(estimate, ScreenedCandidate) and not estimate.relaxation.result:
            text += ", still falling"
    return f"{text}\n{_geometry(names.in_order(crystal), names)}" if details else text


def details(crystal: Crystal, names: Names) -> str:
    return f"{_heading(crystal, names)}\n{_geometry(names.in_order(crystal), names)}"


def _heading(crystal: Crystal, names: Names) -> str:
    return f"{names.formula(crystal.amounts)} {_space_group(crystal)}".strip()


def _space_group(crystal: Crystal) -> str:
    return symmetry.space_group_symbol(crystal, NEAR_SYMMETRY)


def _geometry(crystal: Crystal, names: Names) -> str:
    a, b, c, *angles = cell_to_cellpar(crystal.cell)
    lines = [f"Cell {_numbers([a, b, c])} A, {_numbers(angles, 1)} degrees. Equivalent sites, by atom number:"]
    for atoms in edits.equivalent_sites(crystal):
        places = (f"{atom} ({_numbers(crystal.fractions[atom].round(DECIMALS) % 1)})" for atom in atoms)
        lines.append(f"{names.formula({crystal.symbols[atoms[0]]: 1})}: {', '.join(places)}")
    return "\n".join(lines)


def _numbers(values: Any, decimals: int = DECIMALS) -> str:
    return " ".join(f"{round(value, decimals):zg}" for value in values)


def _on_hull(state: State, names: Names) -> list[tuple[Crystal, float]]:
    """Each crystal as it is shown, with its formation energy."""
    hull = state.hull
    energies = hull.formation_energy(hull.fractions, hull.energies).tolist()
    entries = zip(entry_crystals(state), energies, hull.on_hull, strict=True)
    shown = [(names.crystal(crystal), energy) for crystal, energy, is_on in entries if is_on]
    return sorted(shown, key=lambda pair: pair[0].formula) if names.are_hidden else shown


def _sparse(state: State, names: Names) -> list[str]:
    """The formulas nearest to the middle of the widest facets, where a new crystal lowers the hull over most room."""
    space = state.formulas
    if not (facets := state.hull.facets) or not space:
        return []
    widest = facets.simplices[np.argsort(-facets.volumes, kind="stable")[:SPARSE_SHOWN]]
    sizes = space.counts.sum(axis=1) * 1e-3  # of two that are about as near, the smaller cell
    rows = [(abs(space.fractions - middle).sum(axis=1) + sizes).argmin() for middle in facets.fractions[widest].mean(1)]
    return [names.formula(space[row]) for row in dict.fromkeys(rows)]
