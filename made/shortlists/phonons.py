"""Harmonic phonons by finite displacements, through phonopy, and the distortions that follow them."""

import itertools
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms
from pymatgen.util.coord import lattice_points_in_supercell

from made.crystals import Crystal, symmetry
from made.errors import MadeError

DISPLACEMENT = 0.01  # Å
IMAGINARY_BELOW = -0.1  # THz; as in phonopy, an imaginary frequency is written as a negative one
NO_SPLITTING = "There is no non-analytic correction, so the optical modes of a polar crystal lack LO-TO splitting."
BAND_POINTS = 120
INTERPOLATED_ORDERS = (2, 3, 4)  # the wave vectors that repeat after this many cells are searched too
MIXTURES = 8  # one in four leads CuAu, as caesium chloride, to the lower of its two minima with EMT
AMPLITUDE = 0.15  # Å, of the atom that moves most
RATTLE = 0.01  # Å
STRAIN = 0.01


class Mode(NamedTuple):
    frequency: float  # THz
    q: np.ndarray  # in reciprocal lattice vectors
    is_exact: bool  # whether the supercell holds this wave, so that the frequency is not interpolated

    @property
    def order(self) -> int:
        """How many primitive cells the smallest cell that holds this wave has."""
        return next(n for n in itertools.count(1) if np.allclose(n * self.q, np.round(n * self.q)))


@dataclass(frozen=True)
class Bands:
    distances: list[float]  # along the path, in 1/Å
    frequencies: list[list[float]]  # THz, for each point of the path
    ticks: list[float]
    labels: list[str]


def supercell_repeats(crystal: Crystal, length: float) -> list[int]:
    """Each edge reaches `length` (Å). Counts are even, as most instabilities are at the zone boundary."""
    return [1 if edge >= length else 2 * math.ceil(length / edge / 2) for edge in np.linalg.norm(crystal.cell, axis=1)]


class Phonons:
    """The force constants of a relaxed primitive cell, from any ASE calculator."""

    def __init__(self, crystal: Crystal, calculator: Any, supercell_length: float) -> None:
        from phonopy import Phonopy  # slow to import
        from phonopy.structure.atoms import PhonopyAtoms

        self.crystal = crystal
        self.repeats = supercell_repeats(crystal, supercell_length)
        cell = PhonopyAtoms(
            symbols=crystal.symbols,
            cell=crystal.cell,
            scaled_positions=crystal.fractions,
            masses=crystal.atoms.get_masses(),  # phonopy has none for elements without a stable isotope
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that the supercell has less symmetry than the cell, which it allows for
            self._phonopy = Phonopy(cell, np.diag(self.repeats), primitive_matrix=np.eye(3))
        self._phonopy.generate_displacements(distance=DISPLACEMENT)

        def forces(cell: Any) -> np.ndarray:
            return Atoms(cell.symbols, cell.positions, cell=cell.cell, pbc=True, calculator=calculator).get_forces()

        residual = forces(self._phonopy.supercell)
        found = np.array([forces(each) - residual for each in self._phonopy.supercells_with_displacements or ()], float)
        if not np.isfinite(found).all():
            raise MadeError("the calculator returned a force that is not finite")
        self._phonopy.forces = found
        self._phonopy.produce_force_constants(calculate_full_force_constants=False, show_drift=False)
        self._phonopy.symmetrize_force_constants(show_drift=False)

    def frequencies(self, qpoints: Any) -> np.ndarray:
        """In THz, ascending, for each wave vector."""
        return np.array(self._phonopy.run_qpoints(qpoints).frequencies)

    def lowest_modes(self) -> list[Mode]:
        """The lowest mode of each wave vector, lowest first. The three translations are left out."""
        exact = _grid(self.repeats)
        others = {q for order in INTERPOLATED_ORDERS for q in _grid([order] * 3)} - exact
        qpoints = sorted(exact | others)
        modes = []
        for q, values in zip(qpoints, self.frequencies(qpoints), strict=True):
            kept = values if any(q) else np.delete(values, abs(values).argsort()[:3])
            if len(kept):
                modes.append(Mode(float(kept[0]), np.array(q), q in exact))
        return sorted(modes, key=lambda mode: round(mode.frequency, 3))  # so that rounding errors break no tie

    def polarisations(self, mode: Mode, rng: np.random.Generator) -> list[np.ndarray]:
        """Each atom's complex amplitude. Degenerate modes give several random mixtures, which may fall differently."""
        found = self._phonopy.run_qpoints([mode.q], with_eigenvectors=True)
        assert found.eigenvectors is not None
        vectors = found.eigenvectors[0][:, abs(found.frequencies[0] - mode.frequency) < 0.01]
        draws = rng.normal(size=(MIXTURES if vectors.shape[1] > 1 else 1, len(vectors), 2)) @ [1, 1j]
        root_masses = np.sqrt(self.crystal.atoms.get_masses())[:, None]
        # A projection does not depend on the basis of the modes, which differs between processors.
        return [(vectors @ (vectors.conj().T @ draw)).reshape(-1, 3) / root_masses for draw in draws]

    def bands(self) -> Bands:
        path = self.crystal.atoms.cell.bandpath(npoints=BAND_POINTS)
        distances, ticks, labels = path.get_linear_kpoint_axis()
        return Bands(distances.tolist(), self.frequencies(path.kpts).round(3).tolist(), list(map(float, ticks)), labels)


def _grid(divisions: list[int]) -> set[tuple[float, ...]]:
    return set(itertools.product(*([step / count for step in range(count)] for count in divisions)))


def along_modes(crystal: Crystal, waves: Sequence[tuple[Mode, np.ndarray]]) -> Crystal:
    """The smallest supercell that holds the waves, with its atoms moved along them. Each has a polarisation."""
    matrix = supercell_for([mode for mode, _ in waves])
    shifts = (lattice_points_in_supercell(matrix) @ matrix).round()
    fractions = (shifts[:, None] + crystal.fractions).reshape(-1, 3)
    positions = fractions @ crystal.cell
    for mode, polarisation in waves:
        wave = np.tile(polarisation, (len(shifts), 1)) * np.exp(2j * np.pi * fractions @ mode.q)[:, None]
        moves = (wave / wave.flat[abs(wave).argmax()]).real  # with this phase, the real part cannot vanish
        positions += moves * AMPLITUDE / np.linalg.norm(moves, axis=1).max()
    numbers = np.tile(crystal.numbers, len(shifts))
    return symmetry.niggli(Crystal.from_positions(numbers, matrix @ crystal.cell, positions))


def cells_for(modes: Sequence[Mode]) -> int:
    """How many primitive cells the smallest supercell that holds the waves has: the count of their combinations."""
    common = math.lcm(*(mode.order for mode in modes))
    steps = np.round([common * mode.q for mode in modes]).astype(int)
    multiples = np.array(list(itertools.product(*(range(mode.order) for mode in modes))))
    return len(np.unique(multiples @ steps % common, axis=0))


def supercell_for(modes: Sequence[Mode]) -> np.ndarray:
    """The Hermite normal form of the lattice translations that leave the waves unchanged."""
    cells = cells_for(modes)
    qpoints = np.transpose([mode.q for mode in modes])
    for a, b in itertools.product(range(1, cells + 1), repeat=2):
        if cells % (a * b) == 0:
            c = cells // (a * b)
            for ab, ac, bc in itertools.product(range(b), range(c), range(c)):
                matrix = np.array([[a, ab, ac], [0, b, bc], [0, 0, c]])
                if np.allclose(matrix @ qpoints, np.round(matrix @ qpoints)):
                    return matrix
    raise AssertionError("all rational wave vectors have such a lattice")


def strained(crystal: Crystal, rng: np.random.Generator) -> Crystal:
    """Without symmetry. Phonons at a fixed cell do not show an instability to shear."""
    strain = rng.uniform(-STRAIN, STRAIN, (3, 3))
    cell = crystal.cell @ (np.eye(3) + (strain + strain.T) / 2)
    return Crystal.from_positions(
        crystal.numbers, cell, crystal.fractions @ cell + rng.normal(0, RATTLE, (len(crystal), 3))
    )
