"""The immutable crystal that the rest of the package passes around, and the checks on the way in."""

import copy
import hashlib
import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers, chemical_symbols
from ase.geometry import cellpar_to_cell
from pymatgen.core import DummySpecies, IStructure, Lattice, Structure

from made._utils import notice_once, without_secrets
from made.crystals import geometry
from made.errors import MadeError, redacted

MAX_ATOMS_PER_CELL = 10_000
MAX_COORDINATE = 1e6  # Å or cells; beyond it rounding eats the geometry
MIN_CELL_FLATNESS = 1e-6  # volume over the product of the edge lengths

MAX_KEYS = 32
MAX_VALUE_BYTES = 256  # as JSON
MAX_KEY_LENGTH = 64


class InvalidStructure(MadeError):
    """Not an ordered, three-dimensionally periodic crystal of real elements."""


class PartlyOccupied(InvalidStructure):
    def __init__(self, what: str) -> None:
        super().__init__(f"a site is partly occupied ({what}); choose an ordered cell")


def formula_text(amounts: Mapping[str, int]) -> str:
    """{'Sn': 1, 'Mg': 2} as 'Mg2Sn': alphabetical, so that equal formulas are equal text."""
    return "".join(f"{symbol}{count if count > 1 else ''}" for symbol, count in sorted(amounts.items()) if count)


def reduced_formula_text(amounts: Mapping[str, int]) -> str:
    divisor = math.gcd(*amounts.values())
    return formula_text({symbol: count // divisor for symbol, count in amounts.items()})


@dataclass(frozen=True, eq=False, repr=False)
class Crystal:
    """A periodic cell that cannot be altered. `structure` and `atoms` give fresh copies to work on.

    Attributes:
        numbers: Each atom's atomic number.
        cell: The lattice vectors as rows, in Å.
        fractions: Each atom's fractional coordinates.
        info: A candidate's metadata, from its generator. It plays no part in comparing crystals.

    Examples:
        >>> crystal = made.policies.Crystal.of(bulk("NaCl", "rocksalt", a=5.64, cubic=True))
        >>> crystal.formula, crystal.reduced_formula, round(crystal.volume_per_atom, 1)
        ('Cl4Na4', 'ClNa', 22.4)
    """

    numbers: np.ndarray
    cell: np.ndarray
    fractions: np.ndarray
    info: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, dtype in (("numbers", np.int64), ("cell", np.float64), ("fractions", np.float64)):
            object.__setattr__(self, name, read_only(np.array(getattr(self, name), dtype, order="C")))
        check_size(len(self.numbers))
        if self.numbers.ndim != 1 or self.cell.shape != (3, 3) or self.fractions.shape != (len(self.numbers), 3):
            raise InvalidStructure("it needs a 3 x 3 cell and three coordinates for each atom")
        numbers = self.numbers.tolist()  # on so few values, Python is quicker than NumPy
        if min(numbers) < 1 or max(numbers) >= len(chemical_symbols):
            raise InvalidStructure("a site holds something that is not a chemical element")
        check_cell(self.cell)
        if not abs(self.fractions).max() < MAX_COORDINATE:
            raise InvalidStructure("a coordinate is not finite, or is absurdly large")

    @classmethod
    def of(cls, structure: object) -> "Crystal":
        """From a pymatgen Structure or an ASE Atoms. Oxidation states, isotopes and other data are dropped."""
        if isinstance(structure, Crystal):
            return structure
        if isinstance(structure, Atoms):
            return cls._of_atoms(structure)
        if isinstance(structure, IStructure):
            return cls._of_structure(structure)
        raise InvalidStructure(f"expected a pymatgen Structure or an ASE Atoms, got {type(structure).__name__}")

    @classmethod
    def _of_atoms(cls, atoms: Any) -> "Crystal":
        _check_periodic(atoms.pbc)
        if isinstance(sites := atoms.info.get("occupancy"), dict):
            for site in sites.values():
                check_occupancy(site)
        return cls.from_positions(atoms.numbers, atoms.cell.array, atoms.positions)

    @classmethod
    def _of_structure(cls, structure: Any) -> "Crystal":
        _check_periodic(structure.lattice.pbc)
        check_size(len(structure))
        for site in structure:
            check_occupancy(site.species)
            if isinstance(site.specie, DummySpecies):
                raise InvalidStructure(f"{site.specie} is not a chemical element")
        return cls(np.array([site.specie.Z for site in structure]), structure.lattice.matrix, structure.frac_coords)

    @classmethod
    def from_positions(cls, numbers: np.ndarray, cell: np.ndarray, positions: np.ndarray) -> "Crystal":
        check_cell(cell)
        return cls(numbers, cell, positions @ np.linalg.inv(cell))

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Crystal":
        return cls(np.array([atomic_numbers[symbol] for symbol in data["species"]]), data["cell"], data["fractions"])

    def to_json(self) -> dict[str, Any]:
        return {"species": self.symbols, "cell": self.cell.tolist(), "fractions": self.fractions.tolist()}

    @property
    def structure(self) -> Structure:
        """A new pymatgen Structure."""
        return Structure(Lattice(self.cell.copy()), self.symbols, self.fractions.copy(), properties=dict(self.info))

    @property
    def atoms(self) -> Atoms:
        """A new ASE Atoms."""
        return Atoms(numbers=self.numbers, cell=self.cell, positions=self.positions, pbc=True, info=dict(self.info))

    @property
    def positions(self) -> np.ndarray:
        """Cartesian coordinates, in Å."""
        return self.fractions @ self.cell

    @property
    def symbols(self) -> list[str]:
        return [chemical_symbols[number] for number in self.numbers.tolist()]

    @property
    def amounts(self) -> dict[str, int]:
        """Atoms of each element in the cell."""
        return dict(self._amounts)

    @cached_property
    def _amounts(self) -> Counter[str]:
        return Counter(self.symbols)

    @cached_property
    def formula(self) -> str:
        """Of the whole cell: Mg4Sn2 is not Mg2Sn."""
        return formula_text(self.amounts)

    @cached_property
    def reduced_formula(self) -> str:
        return reduced_formula_text(self.amounts)

    @property
    def volume_per_atom(self) -> float:
        """In Å³."""
        return geometry.volume(self.cell) / len(self)

    @cached_property
    def key(self) -> str:
        """A hash of the exact numbers. Whether two cells are the same *material* is a question for `identity`."""
        return hashlib.sha256(self.numbers.tobytes() + self.cell.tobytes() + self.fractions.tobytes()).hexdigest()[:24]

    def with_info(self, info: Mapping[str, Any]) -> "Crystal":
        """The same crystal with other metadata."""
        crystal = object.__new__(Crystal)  # its arrays have been checked, and cannot be altered
        vars(crystal).update(vars(self), info=info)
        return crystal

    def counts(self, elements: Sequence[str]) -> np.ndarray:
        """Atoms of each of `elements`, in that order."""
        return np.array([self._amounts.get(symbol, 0) for symbol in elements])

    def __len__(self) -> int:
        return len(self.numbers)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Crystal) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.numbers.tobytes(), self.cell.tobytes(), self.fractions.tobytes(), self.info)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Crystal":
        return self.with_info(copy.deepcopy(self.info, memo)) if self.info else self

    def __repr__(self) -> str:
        return f"<Crystal {self.formula}, {self.volume_per_atom:.1f} Å³/atom>"


def _unpickled(numbers: bytes, cell: bytes, fractions: bytes, info: Mapping[str, Any]) -> Crystal:
    """Checking it again would be most of the time of copying an episode. Arrays over bytes are read-only."""
    crystal = object.__new__(Crystal)
    vars(crystal).update(numbers=np.frombuffer(numbers, np.int64), info=info)
    vars(crystal).update(cell=np.frombuffer(cell).reshape(3, 3), fractions=np.frombuffer(fractions).reshape(-1, 3))
    return crystal


def cell_from_parameters(parameters: Any) -> np.ndarray:
    """From a, b, c (Å) and α, β, γ (degrees)."""
    try:
        with np.errstate(all="ignore"):
            return cellpar_to_cell(parameters)
    except (AssertionError, ValueError, ZeroDivisionError):
        raise InvalidStructure("the cell has no volume: no lattice has these angles") from None


def read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


def check_size(atoms: int) -> None:
    if not 0 < atoms <= MAX_ATOMS_PER_CELL:
        raise InvalidStructure(f"it has {atoms:,} atoms; a cell holds 1 to {MAX_ATOMS_PER_CELL:,}")


def check_cell(cell: np.ndarray) -> None:
    rows = np.asarray(cell).tolist()
    if not all(abs(value) < MAX_COORDINATE for row in rows for value in row):
        raise InvalidStructure("the cell is not finite, or is absurdly large")
    if geometry.volume(cell) <= max(MIN_CELL_FLATNESS * math.prod(math.hypot(*row) for row in rows), 1e-12):
        raise InvalidStructure("the cell has no volume")


def _check_periodic(pbc: Sequence[bool]) -> None:
    if not all(pbc):
        raise InvalidStructure('it is not periodic in all three directions; give it a cell and pbc="T T T"')


def check_occupancy(site: Mapping[Any, float]) -> None:
    if len(site) != 1 or abs(sum(site.values()) - 1) > 1e-3:
        shares = ", ".join(f"{species} {share:g}" for species, share in site.items())
        raise PartlyOccupied(shares)


def with_metadata(structure: object) -> Crystal:
    """`Crystal.of(structure)`, with as much of the structure's metadata as a record can hold."""
    crystal = Crystal.of(structure)
    given = getattr(structure, "info", None) or getattr(structure, "properties", None)
    if not given or (crystal is structure and isinstance(given, _Checked)):
        return crystal
    return crystal.with_info(storable(given))


class _Checked(dict[str, Any]):
    """Metadata that `storable` has passed, so that cached candidates are not checked at every query."""


def storable(metadata: Mapping[Any, Any]) -> dict[str, Any]:
    kept = _Checked()
    for key, value in metadata.items():
        try:
            if len(kept) == MAX_KEYS or len(str(key)) > MAX_KEY_LENGTH:
                raise ValueError(f"a structure may have {MAX_KEYS} keys of up to {MAX_KEY_LENGTH} characters")
            text = json.dumps(without_secrets({str(key): value})[str(key)], default=_as_list)
            if len(text) > MAX_VALUE_BYTES:
                raise ValueError(f"it is over {MAX_VALUE_BYTES} bytes")
            kept[str(key)] = json.loads(redacted(text), parse_constant=lambda _: None)
        except (TypeError, ValueError, RecursionError) as error:
            notice_once(f"The metadata {str(key)[:MAX_KEY_LENGTH]!r} is not stored: {error}.")
    return kept


def _as_list(value: Any) -> Any:
    """NumPy's and torch's numbers and arrays."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} is not a number, a text or a list of those")
    return value.tolist()
