"""An episode in words. Every part has a size limit, so a prompt does not grow with the budget."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from ase.geometry import cell_to_cellpar

from made.crystals import Crystal, formula_text, symmetry
from made.episodes import Query, State
from made.episodes.constraints import in_words
from made.hull import is_stable

MAX_SITES = 20
MAX_FORMULAS = 40
BRIEF_QUERIES = 8
MAX_REASON_CHARACTERS = 100


def rules(state: State) -> str:
    return (
        f"Elements: {', '.join(state.elements)}. A cell holds at most {state.max_atoms} atoms. A discovery is a new "
        f"structure at most {state.tolerance:g} eV/atom above the convex hull. Queries spent: {len(state.queries)}, "
        f"left: {state.budget_left}. Discoveries so far: {state.discoveries}."
        f"{_pressure(state)}{_constraints(state)}{_targets(state)}{_pending(state)}"
    )


def crystal_text(crystal: Crystal, geometry: bool) -> str:
    text = (
        f"{crystal.formula}, space group {symmetry.space_group(crystal, 0.1)}, {crystal.volume_per_atom:.1f} A^3/atom"
    )
    if not geometry:
        return text
    sites = zip(crystal.symbols[:MAX_SITES], crystal.fractions.round(2) % 1, strict=False)
    return (
        f"{text}, cell ({_numbers(cell_to_cellpar(crystal.cell))}), sites "
        + "; ".join(f"{symbol} {_numbers(place)}" for symbol, place in sites)
        + ("; ..." if len(crystal) > MAX_SITES else "")
    )


def recent_queries(state: State, count: int, geometry: bool) -> str:
    return lines(_query_text(query, geometry) for query in state.queries[max(0, len(state.queries) - count) :])


def hull_entries(state: State, count: int, geometry: bool) -> str:
    """Stable entries first, drawn at random if there are too many, in order of their distance from the hull."""
    crystals = entry_crystals(state)
    hull = state.hull
    shuffled = state.rng.permutation(len(hull))
    chosen = shuffled[np.argsort(~is_stable(hull.distances[shuffled], state.tolerance), kind="stable")][:count]
    formation = hull.formation_energy(hull.fractions, hull.energies)
    return lines(
        f"{hull.distances[index]:.3f} eV/atom above the hull, formation energy "
        f"{formation[index]:z.3f}: {crystal_text(crystals[index], geometry)}"
        for index in sorted(chosen, key=lambda index: (round(hull.distances[index], 3), index))
    )


def hull_compounds(state: State) -> str:
    on_hull = (crystal for crystal, is_on in zip(entry_crystals(state), state.hull.on_hull, strict=True) if is_on)
    return listed(list(dict.fromkeys(crystal.reduced_formula for crystal in on_hull if len(crystal.amounts) > 1)))


def trials(state: State) -> str:
    """Queries and discoveries by cell formula, grouped by reduced formula, the latest last."""
    tried: dict[str, Counter[str]] = {}
    found = Counter(query.formula for query in state.queries if query.discovery)
    for crystal in filter(None, (query.submitted for query in state.queries)):
        tried[crystal.reduced_formula] = tried.pop(crystal.reduced_formula, Counter()) + Counter([crystal.formula])
    shown = [
        f"{reduced}: " + ", ".join(f"{cell} {found[cell]} of {count}" for cell, count in cells.items())
        for reduced, cells in list(tried.items())[-MAX_FORMULAS:]
    ]
    earlier = [f"({len(tried) - len(shown)} earlier formulas are not shown.)"] if len(tried) > len(shown) else []
    return lines(earlier + shown)


def overview(state: State, entries: int, geometry: bool) -> dict[str, str]:
    """What the planner and the selector are shown."""
    return {
        "rules": rules(state),
        "sample_of_hull_entries": hull_entries(state, entries, geometry),
        "discoveries_of_queries_by_formula": trials(state),
        "last_query": recent_queries(state, 1, geometry),
    }


def brief(state: State) -> dict[str, str]:
    """What a small model is shown."""
    latest = state.queries[-BRIEF_QUERIES:]
    results = (f"{query.formula} {'stable' if query.stable else 'unstable'}" for query in latest)
    return {"stable_compounds": hull_compounds(state), "latest_results": ", ".join(results) or "none"}


def listed(words: Sequence[str]) -> str:
    more = f", and {len(words) - MAX_FORMULAS} more" if len(words) > MAX_FORMULAS else ""
    return ", ".join(words[:MAX_FORMULAS]) + more or "none"


def lines(texts: Iterable[str]) -> str:
    return "\n".join(texts) or "none"


def _pressure(state: State) -> str:
    return f" The pressure is {state.pressure:g} GPa, and every energy is an enthalpy." if state.pressure else ""


def _constraints(state: State) -> str:
    if not state.constraints:
        return ""
    space = state.formulas
    smallest = np.argsort(space.counts.sum(axis=1), kind="stable")[:MAX_FORMULAS]
    return (
        f" A query is wasted unless: {in_words(state.constraints, state.elements)}. {len(space)} cell formula(s) meet "
        f"that, the smallest first: {listed([formula_text(space[row]) for row in smallest])}"
        f"{', ...' if len(space) > MAX_FORMULAS else '.'}"
    )


def _targets(state: State) -> str:
    wanted = ", ".join(target.text(name) for name, target in state.objectives.items())
    return f" A discovery must also have {wanted}." if wanted else ""


def _pending(state: State) -> str:
    formulas = [crystal.formula for crystal in state.pending]
    return f" Submitted, with no answer yet, and not to be repeated: {listed(formulas)}." if formulas else ""


def entry_crystals(state: State) -> list[Crystal]:
    return [entry.crystal for entry in state.known] + [query.relaxed for query in state.queries if query.relaxed]


def _query_text(query: Query, geometry: bool) -> str:
    if query.relaxed is None:
        reason = query.evaluation.reason[:MAX_REASON_CHARACTERS]
        return f"Query {query.step}: {query.formula or 'no crystal'} failed ({query.status}: {reason})"
    verdict = "unstable"
    if query.stable:
        verdict = "a discovery" if query.discovery else "stable but no discovery"
    described = crystal_text(query.relaxed, geometry)
    described += "".join(f", {name} {value:.4g}" for name, value in query.properties.items() if value is not None)
    return f"Query {query.step}: {verdict}, {query.e_above_hull:.3f} eV/atom above the hull: {described}"


def _numbers(values: Iterable[float]) -> str:
    return " ".join(f"{round(value, 2):zg}" for value in values)
