"""Where candidates come from, and how many from each."""

import functools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from made._utils.system_caches import system_cache
from made.crystals import Crystal, dense_volume, edits, has_dense_volume, symmetry
from made.crystals.symmetric_edits import SymmetricCells
from made.models.templates.substitutions import Substitutions
from made.policies import State, registry
from made.policies.compression import compressed
from made.policies.error_model import surroundings
from made.policies.formula_odds import formula_log_odds, searched_formulas
from made.policies.parents import drawn
from made.policies.pipeline import as_crystals, narrow_space
from made.policies.protocols import Generator, Planner

# Shares of the candidates: for a pretrained surrogate, at the start of the search and at its end.
SHARES = {"library": (0.7, 0.3), "generators": (0.12, 0.08), "changed": (0.14, 0.52), "random": (0.04, 0.1)}
# And where relaxing is cheap. Crossing two parents gains next to nothing there.
LEARNED_SHARES = {"library": 0.08, "generators": 0.1, "changed": 0.42, "walked": 0.15, "random": 0.25}
CHILDREN = 3  # of one parent, or of one random set of sites
NEAR_SYMMETRY = 0.15  # Å; a network's coordinates are this rough
EXACT_SYMMETRY = 1e-5  # Å, as the engine needs it
RATTLE = 0.05  # Å
RATTLED_AT_ONCE = 3
ROOMIER = 1.1  # a random cell, than the known compounds


def shares_at(share_done: float) -> dict[str, float]:
    return {source: float(np.interp(share_done, [0, 1], ends)) for source, ends in SHARES.items()}


Parents = Mapping[Crystal, float]


class CandidateSources:
    """Makes candidates of likely formulas, and never the same one twice. Keep one in `state.memory`.

    Each method gives about `count` crystals or fewer, unrelaxed, and within the run's constraints.

    Args:
        state: The episode's first, or any later one.
        planner: It chooses the formulas for the generators. The default is `likely`.
        generators: The default is `template`.

    Examples:
        >>> state = env.unwrapped.state
        >>> candidates = CandidateSources(state).draw(100, made.policies.parts.near_hull(state), state)
        >>> len(candidates["changed"]) > 0, len(candidates["random"]) > 0
        (True, True)
    """

    def __init__(
        self, state: State, planner: Planner | None = None, generators: Sequence[Generator] | None = None
    ) -> None:
        self._space = searched_formulas(state)
        self._log_odds = formula_log_odds(state, self._space)
        self._planner = planner or registry.build("planner", "likely")
        generators = [registry.build("generator", "template")] if generators is None else generators
        self._generators = registry.by_name("generator", generators)
        self._dataset = state.library.dataset
        self._cells = SymmetricCells(self._space, self._log_odds)
        self._tried: set[int] = set()
        self._rattled: set[Crystal] = set()
        self._volume_ratio = ROOMIER * _usual_volume_ratio(state)

    def draw(
        self, count: int, parents: Parents, state: State, shares: Mapping[str, float] = LEARNED_SHARES
    ) -> dict[str, list[Crystal]]:
        """Take candidates from every source.

        Args:
            count: How many in all.
            parents: The crystals to edit, as `near_hull` gives them. The lower are the likelier.
            state: The present one.
            shares: Of `library`, `generators`, `changed`, `crossed`, `walked` and `random`.

        Returns:
            The crystals, by source.
        """
        odds = np.array(list(shares.values()))
        wanted = Counter(dict(zip(shares, state.rng.multinomial(count, odds / odds.sum()).tolist(), strict=True)))
        made = {"library": self.from_library(wanted["library"], state)}
        for name, generator in self._generators.items():
            made[name] = self._generated(generator, -(-wanted["generators"] // len(self._generators)), state)
        made["changed"] = self.edited(parents, wanted["changed"] + wanted["library"] - len(made["library"]), state)
        made["crossed"] = self.crossed(parents, wanted["crossed"], state)
        made["walked"] = self.walked(parents, wanted["walked"], state)
        made["random"] = self.random(wanted["random"], state)
        if state.constraints.formulas:  # edits and random fillings seldom hit one of a few formulas
            missing = range(count - sum(map(len, made.values())))
            cells = [cell for _ in missing for cell in self._cells.of_formula(self._volume_ratio, state.rng)]
            made["random"] += self._untried((compressed(cell, state) for cell in cells), state)
        return made

    def from_library(self, count: int, state: State) -> list[Crystal]:
        """The next crystals of `state.library` with the system's elements on their sites, the likeliest first."""
        if not (count and self._library):
            return []
        return self._untried((compressed(crystal, state) for crystal in self._library.take(count)), state)

    def edited(self, parents: Parents, count: int, state: State) -> list[Crystal]:
        """Parents in which one or two sets of sites are substituted or emptied, or a set of holes is filled."""
        hosts = drawn(parents, -(-count // CHILDREN), state)
        children = [child for host in hosts for child in self._cells.children(host, CHILDREN, state.rng)]
        return self._untried(children, state)

    def crossed(self, parents: Parents, count: int, state: State) -> list[Crystal]:
        """Intergrowths of two parents."""
        hosts = drawn(parents, 2 * count, state)
        pairs = zip(hosts[::2], hosts[1::2], strict=True)
        children = filter(None, (edits.cross(*pair, state.max_atoms, state.rng) for pair in pairs))
        return self._untried((child for child in children if len(child.amounts) > 1), state)

    def walked(self, parents: Parents, count: int, state: State) -> list[Crystal]:
        """Parents in a subgroup. Half of them first go up to a supergroup, where there is one."""
        hosts = drawn({crystal: parents[crystal] for crystal in parents if len(crystal.amounts) > 1}, count, state)
        hosts = [(state.rng.random() < 0.5 and _supergroup_of(host)) or host for host in hosts]
        return self._untried((edits.to_subgroup(host, state.max_atoms, state.rng) for host in hosts), state)

    def random(self, count: int, state: State) -> list[Crystal]:
        """Random sites of a common space group."""
        tries = range(-(-count // CHILDREN))
        cells = [cell for _ in tries for cell in self._cells.random(CHILDREN, self._volume_ratio, state.rng)]
        return self._untried((compressed(cell, state) for cell in cells), state)

    def rattled(self, finds: Sequence[Crystal], state: State) -> list[Crystal]:
        """Up to three finds that it has not had before, shaken in a supercell in case they are saddle points."""
        chosen = [crystal for crystal in finds if crystal not in self._rattled][:RATTLED_AT_ONCE]
        self._rattled.update(chosen)
        hosts = [edits.supercell(crystal, state.max_atoms, state.rng) for crystal in chosen]
        shaken = (edits.shake(host, RATTLE, state.rng) for host in hosts)
        return [crystal for crystal in shaken if not state.constraints.violation(crystal)]

    @functools.cached_property
    def _library(self) -> Substitutions | None:
        return Substitutions(self._dataset, self._space, self._log_odds) if self._dataset else None

    def _generated(self, generator: Generator, count: int, state: State) -> list[Crystal]:
        if not count or not (space := narrow_space(generator, state, self._space)):
            return []
        formulas = [formula for _ in range(-(-count // 4)) for formula in self._planner.plan(state, space)]
        crystals = as_crystals(generator.generate(state, formulas[:count], 1), state)
        return self._untried(map(_primitive_and_exact, crystals), state)

    def _untried(self, crystals: Iterable[Crystal], state: State) -> list[Crystal]:
        kept = []
        for crystal in crystals:
            key = hash(tuple(surroundings(crystal, state.elements).round(2).tolist()))
            if key not in self._tried and not state.constraints.violation(crystal):
                self._tried.add(key)
                kept.append(crystal)
        return kept


_supergroup_of = system_cache(maxsize=1024)(edits.to_supergroup)


def _primitive_and_exact(crystal: Crystal) -> Crystal:
    """A template's cell nearly always is both already, and finding that out takes a tenth of spglib's time."""
    near, exact = (symmetry.operations(crystal, symprec, mirrors=True) for symprec in (NEAR_SYMMETRY, EXACT_SYMMETRY))
    if near and exact and len(near[0]) == len(exact[0]) and (near[0].trace(axis1=1, axis2=2) > 2.5).sum() == 1:
        return crystal
    return symmetry.symmetrised(crystal, symprec=NEAR_SYMMETRY)


def _usual_volume_ratio(state: State) -> float:
    stable = (entry.crystal for entry, on_hull in zip(state.known, state.hull.on_hull, strict=False) if on_hull)
    compounds = [crystal for crystal in stable if len(crystal.amounts) > 1 and has_dense_volume(crystal.numbers)]
    return float(np.median([len(c) * c.volume_per_atom / dense_volume(c.numbers) for c in compounds] or [1.2]))
