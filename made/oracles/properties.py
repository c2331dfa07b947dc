"""Properties of a relaxed crystal that an objective can name."""

import dataclasses
from collections.abc import Callable

from ase import units
from ase.data import atomic_masses

from made.oracles.corrections import correction_per_atom
from made.oracles.evaluation import Evaluation, Status
from made.oracles.oracle import Oracle

VOLUME_STRAIN = 0.04  # wide enough that the energy's change dwarfs what a relaxation leaves undone
GRAMS_PER_CM3 = 1.66053907  # one dalton per Å³


def density(oracle: Oracle, result: Evaluation) -> float:
    """g/cm³"""
    assert result.crystal
    return float(GRAMS_PER_CM3 * atomic_masses[result.crystal.numbers].mean() / result.crystal.volume_per_atom)


def bulk_modulus(oracle: Oracle, result: Evaluation) -> float | None:
    """GPa, from the energy's curvature with volume. The cell keeps its shape, and the atoms relax in it."""
    crystal = result.crystal
    assert crystal
    energy = _uncorrected_energy(oracle, result)
    scales = ((1 + strain) ** (1 / 3) for strain in (-VOLUME_STRAIN, VOLUME_STRAIN))
    answers = map(oracle.in_fixed_cell.evaluate, (dataclasses.replace(crystal, cell=crystal.cell * s) for s in scales))
    rises = [_uncorrected_energy(oracle, answer) - energy for answer in answers if answer.status == Status.OK]
    return sum(rises) / (VOLUME_STRAIN**2 * crystal.volume_per_atom) / units.GPa if len(rises) == 2 else None


def _uncorrected_energy(oracle: Oracle, result: Evaluation) -> float:
    """In eV/atom. A correction jumps where a strain takes a bond past its limit, as from peroxide to superoxide."""
    assert result.crystal and result.energy_per_atom is not None
    return result.energy_per_atom - correction_per_atom(result.crystal, oracle.settings)


BUILT_IN: dict[str, Callable[[Oracle, Evaluation], float | None]] = {"density": density, "bulk_modulus": bulk_modulus}
UNITS = {"density": "g/cm³", "bulk_modulus": "GPa"}


def with_unit(name: str) -> str:
    return f"{name} ({UNITS[name]})" if name in UNITS else name
