"""One episode: proposals in, verdicts out. The environments and the sweep runner both play through this."""

import dataclasses
import zlib
from collections.abc import Callable

import numpy as np

from made.crystals.crystal import Crystal, InvalidStructure
from made.crystals.systems import system_name
from made.envs.novelty import PaperNovelty, StrictNovelty
from made.envs.rules import Rules
from made.envs.state import Query, State
from made.envs.tally import Tally
from made.errors import describe
from made.known.known_set import KnownSet, implausibility
from made.oracles.evaluation import Evaluation, Status


class Episode:
    def __init__(self, known: KnownSet, rules: Rules, seed: int, index: int) -> None:
        self.known, self.rules = known, rules
        self.tally = Tally(known.hull, rules.tolerance)
        self._novelty = StrictNovelty(known) if rules.protocol == "strict" else PaperNovelty(known)
        self._seed, self._stream = seed, (zlib.crc32(system_name(known.system).encode()), index)
        self._memory: dict[object, object] = {}
        self.state = self._view(())

    def seed_sequence(self, step: int) -> np.random.SeedSequence:
        """Every random stream comes from (seed, system, episode, step), never from what ran before."""
        return np.random.SeedSequence(self._seed, spawn_key=(*self._stream, step))

    def submit(self, proposal: object, evaluate: Callable[[Crystal], Evaluation]) -> Query:
        """Spend a query. Whatever the proposal is, it gets a status and the episode stays sound."""
        try:
            crystal = Crystal.of(proposal)
        except Exception as error:
            return self.refuse(None, describe(error))
        try:
            self._admit(crystal)
        except InvalidStructure as error:
            return self.refuse(crystal, str(error))
        evaluation = self._believable(evaluate(crystal))
        query = Query(len(self.state.queries) + 1, crystal, evaluation)
        if evaluation.energy_per_atom is not None:
            novel, unique, eligible = self._novelty.judge(crystal, evaluation)
            query = dataclasses.replace(query, novel=novel, unique=unique, eligible=eligible)
        return self.apply(query)

    def refuse(self, crystal: Crystal | None, reason: str) -> Query:
        """Spend a query on a proposal that never reaches the oracle."""
        return self.apply(Query(len(self.state.queries) + 1, crystal, Evaluation(Status.INVALID, reason)))

    def apply(self, query: Query) -> Query:
        """Move the hull by a judged query. Replaying a record's queries through this restores the episode."""
        self.tally.add(query.submitted, query.energy_per_atom, query.eligible)
        if query.submitted is not None and query.energy_per_atom is not None:
            self._novelty.remember(query.submitted, query.evaluation, query.novel, query.unique)
            hull = self.tally.hull
            query = dataclasses.replace(
                query,
                formation_energy_per_atom=float(hull.formation_energy(query.submitted, query.energy_per_atom)),
                e_above_hull=float(hull.distances[-1]),
                stable=bool(self.tally.stable[-1]),
            )
        self.state = self._view((*self.state.queries, query))
        return query

    def _admit(self, crystal: Crystal) -> None:
        if foreign := sorted(set(crystal.amounts) - set(self.known.system)):
            raise InvalidStructure(f"{', '.join(foreign)} is not in the system {system_name(self.known.system)}")
        if len(crystal) > self.rules.max_atoms:
            raise InvalidStructure(f"it has {len(crystal)} atoms, and the limit is {self.rules.max_atoms}")

    def _believable(self, evaluation: Evaluation) -> Evaluation:
        """One absurd energy would lift every other entry off the hull."""
        if evaluation.energy_per_atom is None:
            return evaluation
        formation = self.known.hull.formation_energy(evaluation.crystal, evaluation.energy_per_atom)
        if reason := implausibility(formation):
            status = Status.COLLAPSED if formation < 0 else Status.EXPLODED
            return dataclasses.replace(evaluation, status=status, reason=reason, crystal=None, energy_per_atom=None)
        return evaluation

    def _view(self, queries: tuple[Query, ...]) -> State:
        return State(
            elements=self.known.system,
            known=self.known.entries,
            queries=queries,
            hull=self.tally.hull,
            budget_left=self.rules.budget - len(queries),
            rng=np.random.default_rng(self.seed_sequence(len(queries) + 1)),
            tolerance=self.rules.tolerance,
            max_atoms=self.rules.max_atoms,
            protocol=self.rules.protocol,
            discoveries=int(self.tally.discovered.sum()),
            memory=self._memory,
        )
