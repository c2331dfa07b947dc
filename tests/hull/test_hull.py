"""The incremental hull against pymatgen's PhaseDiagram."""

import pickle

import numpy as np
import pytest
from helpers import b2
from hypothesis import given, settings
from hypothesis import strategies as st
from pymatgen.analysis.phase_diagram import PDEntry, PhaseDiagram
from pymatgen.core import Composition

from made import MadeError
from made.hull import Hull, is_stable

ELEMENTS = ("Al", "Co", "Cu", "Fe", "Mg", "Ni", "Zn")


def pymatgen_entry(elements, counts, energy):
    composition = Composition(dict(zip(elements, map(int, counts), strict=True)))
    return PDEntry(composition, energy * composition.num_atoms)


def random_entries(rng, size, count, kind):
    """'flat' puts every entry on one plane; 'tied' uses few distinct energies and compositions."""
    counts = rng.integers(0, 7 if kind == "generic" else 3, (count, size))
    counts = np.vstack([np.eye(size, dtype=int), counts[counts.any(axis=1)]])
    formation = {
        "generic": rng.normal(-0.1, 0.3, len(counts)),
        "tied": rng.integers(-3, 2, len(counts)) / 4,
        "flat": np.zeros(len(counts)),
    }[kind]
    formation[:size] = 0
    return counts, formation + counts / counts.sum(axis=1, keepdims=True) @ rng.integers(-9, 0, size)


@given(st.integers(0, 10**6), st.integers(2, 7), st.integers(0, 24), st.sampled_from(["generic", "tied", "flat"]))
@settings(max_examples=150)
def test_agrees_with_pymatgen_as_it_grows(seed, size, count, kind):
    rng, elements = np.random.default_rng(seed), ELEMENTS[:size]
    counts, energies = random_entries(rng, size, count, kind)
    entries = [pymatgen_entry(elements, *each) for each in zip(counts, energies, strict=True)]
    hull = Hull.of(elements, counts[:size], energies[:size])
    for end in range(size, len(counts) + 1):
        if end > size:
            hull = hull.with_entry(counts[end - 1], energies[end - 1])
        if end % 8 == 0 or end == len(counts):
            diagram = PhaseDiagram(entries[:end])
            expected = [diagram.get_e_above_hull(entry) for entry in entries[:end]]
            np.testing.assert_allclose(hull.distances, expected, atol=1e-8, rtol=0)
    formation = [diagram.get_form_energy_per_atom(entry) for entry in entries]
    np.testing.assert_allclose(hull.formation_energy(counts, energies), formation, atol=1e-8, rtol=0)
    probe = rng.integers(1, 9, size)
    expected = diagram.get_hull_energy_per_atom(pymatgen_entry(elements, probe, 0).composition)
    assert hull.energy_at(probe) == pytest.approx(expected, abs=1e-8)


@given(st.integers(0, 10**6), st.integers(2, 12), st.sampled_from(["generic", "tied"]))
@settings(max_examples=30)
def test_order_and_cell_size_do_not_matter(seed, size, kind):
    rng, elements = np.random.default_rng(seed), (*ELEMENTS, "Ag", "Au", "Pd", "Pt", "Ti")[:size]
    counts, energies = random_entries(rng, size, 200, kind)
    order = rng.permutation(len(counts))
    grown = Hull.of(elements, counts[:size], energies[:size])
    for each in zip(counts[size:], energies[size:], strict=True):
        grown = grown.with_entry(*each)
    shuffled = Hull.of(elements, 3 * counts[order], energies[order])
    np.testing.assert_allclose(shuffled.distances, grown.distances[order], atol=1e-9, rtol=0)


def test_three_compounds_on_one_tie_line_and_a_duplicate():
    hull = Hull.of(
        ["Al", "Ni"], ["Al", "Ni", "AlNi", "Al3Ni", "Al7Ni", "Al2Ni2", "AlNi"], [0, 0, -1, -0.5, -0.25, -1, -0.7]
    )
    assert hull.distances == pytest.approx([0, 0, 0, 0, 0, 0, 0.3])


def test_a_point_below_the_hull_updates_earlier_verdicts():
    first = Hull.of(["Al", "Ni"], ["Al", "Ni", "AlNi3"], [-3, -5, -4.6])
    assert first.e_above_hull(b2(), -4.3) == pytest.approx(-0.3 + 0.2 / 3)
    second = first.with_entry("AlNi", -4.4).with_entry({"Al": 4}, -3.2)
    assert second.distances == pytest.approx([0.2, 0, 0.1, 0, 0])
    assert second.formation_energy("AlNi", -4.4) == pytest.approx(-0.3)
    assert first.distances == pytest.approx([0, 0, 0])


def test_the_threshold_is_inclusive_and_forgives_rounding():
    assert is_stable(0.1 + 1e-12, 0.1) and is_stable(0.0, 0.0) and not is_stable(0.1 + 1e-6, 0.1)


def test_bad_entries_are_refused():
    with pytest.raises(MadeError, match="no entry for Al"):
        Hull.of(["Al", "Ni"], ["Ni", "AlNi"], [0, -1])
    hull = Hull.of(["Al", "Ni"], ["Al", "Ni"], [0, 0])
    for composition, energy, message in [
        ("AlNi", np.nan, "finite"),
        ("AlFe", 0, "Fe is not in"),
        ([0, 0], 0, "amount"),
    ]:
        with pytest.raises(MadeError, match=message):
            hull.with_entry(composition, energy)


def test_a_hull_cannot_be_altered_even_as_a_copy():
    hull = pickle.loads(pickle.dumps(Hull.of(["Al", "Ni"], ["Al", "Ni"], [0, 0])))
    for array in (hull.energies, hull.fractions, hull.distances):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
