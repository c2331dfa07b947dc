"""The hull's mean over composition space, against pymatgen's PhaseDiagram and against geometry."""

import itertools
import math

import numpy as np
import pytest
from helpers import pymatgen_mean

from made.hull import Hull, facets

ELEMENTS = ("Al", "Co", "Cu", "Fe", "Mg", "Ni", "Zn", "Ti", "V", "Y", "Zr", "Sc")


def fractions_of(counts):
    counts = counts[counts.any(axis=1)]
    return np.vstack([np.eye(counts.shape[1]), counts / counts.sum(axis=1, keepdims=True)])


def grown(fractions, energies):
    """The facets after each point in turn, with none left out for being above the final hull."""
    size = fractions.shape[1]
    hull = facets.Facets.of(fractions[:size], energies[:size])
    for point, energy in zip(fractions[size:], energies[size:], strict=True):
        yield (hull := hull.with_point(point, energy))


def reference(fractions, energies):
    return pymatgen_mean([dict(zip(ELEMENTS, row, strict=False)) for row in fractions], energies)


def bowl(fractions):
    """Energies in eV/atom that put every point on the hull, and the points of a grid on shared planes."""
    return (fractions**2).sum(axis=1) - 1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("size", range(2, 8))
def test_the_mean_agrees_with_pymatgen_as_the_hull_grows(size, seed):
    rng = np.random.default_rng([size, seed])
    fractions = fractions_of(rng.integers(0, 7, (30, size)) * (rng.random((30, size)) < 0.7))
    energies = bowl(fractions) + rng.normal(0, 0.05, len(fractions)) + fractions @ rng.uniform(-9, 0, size)
    for end, hull in enumerate(grown(fractions, energies), start=size + 1):
        if end % 10 == 0 or end == len(energies):
            assert hull.mean_energy == pytest.approx(reference(fractions[:end], energies[:end]), abs=1e-9)
    assert Hull.of(ELEMENTS[:size], fractions, energies).mean_energy == pytest.approx(hull.mean_energy, abs=1e-10)


@pytest.mark.parametrize("noise", [0, 1e-12, 1e-9, 1e-8, 1e-6])  # eV/atom
@pytest.mark.parametrize("kind", ["flat", "tied", "grid"])
@pytest.mark.parametrize("size", range(2, 7))
def test_coplanar_and_repeated_points_leave_no_gap_or_overlap(size, kind, noise):
    rng = np.random.default_rng(size)
    grid = np.array([row for row in itertools.product(range(4), repeat=size) if sum(row) == 3])
    fractions = fractions_of(rng.permutation(np.vstack([grid, grid])))
    formation = {"flat": 0 * bowl(fractions), "tied": rng.integers(-2, 1, len(fractions)) / 4, "grid": bowl(fractions)}
    exact = np.where(fractions.max(axis=1) < 1, formation[kind], 0)
    offsets = rng.uniform(-3000, 0, size)  # as large as DFT's
    energies = exact + fractions @ offsets + rng.uniform(-noise, noise, len(exact))
    *_, hull = grown(fractions, energies)
    expected = reference(fractions, exact + rng.uniform(0, 1e-9, len(exact))) if kind != "flat" else 0
    assert hull.volumes.sum() == pytest.approx(1, abs=1e-12)
    assert hull.mean_energy - offsets.mean() == pytest.approx(expected, abs=noise + 1e-8)


@pytest.mark.parametrize("size", [2, 3, 6, 12])
def test_one_compound_makes_a_pyramid(size):
    hull = Hull.of(ELEMENTS[:size], np.eye(size), np.zeros(size))
    assert hull.mean_energy == 0
    for composition in ("AlCo3", np.arange(1, size + 1)):
        assert hull.with_entry(composition, -0.6).mean_energy == pytest.approx(-0.6 / size)


def test_the_highest_plane_is_the_hulls_energy():
    rng = np.random.default_rng(0)
    fractions = fractions_of(rng.integers(0, 5, (40, 4)))
    hull = Hull.of(ELEMENTS[:4], fractions, bowl(fractions))
    probes = rng.dirichlet(np.ones(4), 200)
    np.testing.assert_allclose((probes @ hull.facets.planes.T).max(axis=1), hull.energy_at(probes), atol=1e-10)
    assert hull.facets.with_point(fractions[-1], hull.energies[-1]) is hull.facets


@pytest.mark.slow
@pytest.mark.parametrize(("size", "has_mean"), [(6, True), (12, False)])
def test_300_phases_on_the_hull_give_a_mean_or_none_but_never_hang(size, has_mean):
    fractions = fractions_of(np.random.default_rng(0).integers(0, 9, (300, size)))
    assert math.isfinite(Hull.of(ELEMENTS[:size], fractions, bowl(fractions)).mean_energy) == has_mean
