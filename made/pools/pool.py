"""An open pool, standing in for the oracle, the surrogate, the known set and the structure matcher."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from made.catalog import existing_path
from made.crystals import identity
from made.crystals.crystal import Crystal
from made.crystals.systems import System, parse_system, system_name
from made.errors import MadeError, describe, unknown_name
from made.oracles import Evaluation, Oracle, Status, meter
from made.oracles.models import POTENTIAL_KEYS
from made.oracles.oracle import parse_settings
from made.oracles.settings import OracleSettings
from made.pools import file
from made.settings import differences
from made.storage import file_hash

SHIPPED = {"quickstart": Path(__file__).with_name("quickstart.pool")}
SAME_NUMBERS = 1e-8  # Å and cells: what a trip through ASE's Atoms can change


class StoredOracle(Oracle):
    """It gives the answers that a live oracle once gave, and no other."""

    is_live = False

    def __init__(self, path: Path, role: str, description: Mapping[str, Any], answers: dict[Crystal, Evaluation]):
        self.name, self.settings = description["name"], OracleSettings.parse(description["settings"])
        self.identity = description["identity"]
        self._path, self._role, self._answers = path, role, answers
        self._by_formula = defaultdict(list)
        for crystal in answers:
            self._by_formula[crystal.formula].append(crystal)

    def evaluate(self, structure: object) -> Evaluation:
        try:
            crystal = Crystal.of(structure)
        except MadeError as error:
            return Evaluation(Status.INVALID, describe(error))
        if answer := self._answers.get(crystal):
            return meter.charge(answer)
        for stored in self._by_formula.get(crystal.formula, ()):
            pairs = (getattr(stored, name) - getattr(crystal, name) for name in ("numbers", "cell", "fractions"))
            if all(np.abs(gaps).max() < SAME_NUMBERS for gaps in pairs):
                return meter.charge(self._answers[stored])
        return Evaluation(Status.INVALID, f"it is not in the pool {self._path.name}")

    def require(self, elements: Iterable[str]) -> None:
        """The pool says which systems it has."""

    def require_same(self, spec: object, user: str) -> None:
        """Refuse settings that name another model or relaxation. Nothing is loaded."""
        wanted = spec.settings if isinstance(spec, Oracle) else parse_settings(spec)
        ignored = POTENTIAL_KEYS - {"model", "calculator", "arguments"}
        if changes := list(differences(self.settings.model_dump(exclude=ignored), wanted.model_dump(exclude=ignored))):
            raise MadeError(
                f"The pool {self._path} was made with the {self._role} {self.name}, and {user} asks for another "
                f"({'; '.join(changes[:3])}). Use the pool's own, or make a new pool."
            )

    def calculator(self) -> Any:
        raise MadeError(f"The pool {self._path} holds answers, not a potential. Load {self.name} for a calculator.")

    def __reduce__(self) -> tuple[Any, ...]:
        return _stored_oracle, (self._path, self._role)


class ReplayPool:
    """Get one from `made.load_pool`. `systems` and `candidates` are its public side."""

    def __init__(self, path: Path) -> None:
        self.path, self.content_hash = path, file_hash(path)
        self.header, stocks = file.read(path)
        self._stocks = {stock.system: stock for stock in stocks}
        answers = {crystal: answer for stock in stocks for crystal, answer in stock.answers.items()}
        estimates = {crystal: estimate for stock in stocks for crystal, estimate in stock.estimates.items()}
        self.oracle = StoredOracle(path, "oracle", self.header["oracle"], answers)
        self.surrogate = StoredOracle(path, "surrogate", self.header["surrogate"], estimates)

    @property
    def systems(self) -> list[str]:
        return list(map(system_name, self._stocks))

    def candidates(self, system: object) -> list[Crystal]:
        """The structures that can be submitted in an episode on this system."""
        return list(self.stock(parse_system(system)).candidates)

    def stock(self, system: System) -> file.Stock:
        if system not in self._stocks:
            raise unknown_name("system", system_name(system), self.systems, f"The pool {self.path} does not hold it.")
        return self._stocks[system]

    def require(self, system: System, budget: int, max_atoms: int) -> None:
        if (count := sum(len(crystal) <= max_atoms for crystal in self.stock(system).candidates)) < budget:
            raise MadeError(
                f"The pool {self.path} has {count} {system_name(system)} candidates of up to {max_atoms} atoms, "
                f"too few for budget={budget}. Lower it, or make a larger pool."
            )

    def require_known(self, known: list[str]) -> None:
        if [Path(name).name for name in known] != self.header["known"]:
            raise MadeError(f"The pool {self.path} was made with known={','.join(self.header['known'])}. Use that.")

    def matcher(self, system: System) -> identity.Matcher:
        """Stored verdicts on results. Other pairs, as the paper's protocol asks about, are compared afresh."""
        stock = self.stock(system)
        results = {result.key for each in stock.candidates if (result := stock.answers[each].crystal)}
        verdicts = {(new.key, old.key): verdict for (new, old), verdict in stock.verdicts.items()}

        def matches(new: Crystal, old: Crystal) -> bool | None:
            return verdicts.get((new.key, old.key), False) if new.key in results else identity.matches(new, old)

        return matches

    def __reduce__(self) -> tuple[Any, ...]:
        return load_pool, (self.path,)


def load_pool(pool: str | Path) -> ReplayPool:
    """A file that `made pool` wrote, or 'quickstart'."""
    path = SHIPPED.get(str(pool)) or existing_path(pool, "pool", "Make one with `made pool`, or name quickstart.")
    return _opened(path.resolve(), path.stat().st_mtime_ns)


@functools.lru_cache(maxsize=4)
def _opened(path: Path, modified: int) -> ReplayPool:
    return ReplayPool(path)


def _stored_oracle(path: Path, role: str) -> StoredOracle:
    return getattr(load_pool(path), role)
