"""Bounds that keep a relaxation among things that could be crystals."""

import math

import numpy as np

from made.crystals import dense_volume, geometry
from made.oracles.evaluation import Failure, Status
from made.oracles.settings import OracleSettings

GAS_DISTANCE = 6.0  # Å; caesium, the most open element, has its neighbours at 5.3
RUNAWAY_FACTOR = 5  # a loose start may yet contract, so mid-way the volume bound is this much wider


def check_geometry(cell: np.ndarray, positions: np.ndarray, settings: OracleSettings) -> None:
    """Before each force call. Density comes first: it bounds the cost of every neighbour search after it."""
    volume_per_atom = geometry.volume(cell) / len(positions)
    if volume_per_atom < settings.min_volume_per_atom:
        raise Failure(Status.COLLAPSED, f"the cell holds only {volume_per_atom:.3g} Å³ per atom")
    if volume_per_atom > RUNAWAY_FACTOR * settings.max_volume_per_atom:
        raise Failure(Status.EXPLODED, f"the cell holds {volume_per_atom:.0f} Å³ per atom")
    distance = geometry.shortest_distance(cell, positions, settings.min_distance)
    if distance < settings.min_distance:
        raise Failure(Status.COLLAPSED, f"two atoms are {distance:.2f} Å apart")


def check_answer(energy: float, forces: np.ndarray, stress: np.ndarray, settings: OracleSettings) -> None:
    """After each force call."""
    if not math.isfinite(energy + np.vdot(forces, forces) + np.vdot(stress, stress)):
        raise Failure(Status.ERROR, "the calculator returned a value that is not finite")
    if settings.min_energy_per_atom is not None and energy / len(forces) < settings.min_energy_per_atom:
        raise Failure(Status.COLLAPSED, f"the energy fell to {energy / len(forces):.4g} eV/atom")


def check_result(numbers: np.ndarray, cell: np.ndarray, positions: np.ndarray, settings: OracleSettings) -> None:
    """On the last geometry. Atoms in a vacuum feel no force, which does not make them a relaxed crystal."""
    volume_per_atom = geometry.volume(cell) / len(positions)
    if volume_per_atom > settings.max_volume_per_atom:
        raise Failure(Status.EXPLODED, f"the cell holds {volume_per_atom:.0f} Å³ per atom")
    if geometry.shortest_distance(cell, positions, GAS_DISTANCE) >= GAS_DISTANCE:
        raise Failure(Status.EXPLODED, f"no atom has a neighbour within {GAS_DISTANCE:g} Å")
    ratio = geometry.contact_ratios(numbers, cell, positions, 1.0).min()
    if ratio < settings.min_contact_ratio:
        raise Failure(Status.COLLAPSED, f"two atoms are at {ratio:.2f} of their summed covalent radii")
    # A potential can hold a false minimum with no short bond at all, only far too many neighbours.
    if geometry.volume(cell) < settings.min_volume_ratio * dense_volume(numbers):
        raise Failure(Status.COLLAPSED, f"at {volume_per_atom:.3g} Å³ per atom it is denser than real crystals get")
