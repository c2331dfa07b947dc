import gzip
import itertools
import re
from collections import Counter

import numpy as np
import pytest
import smact
from smact.screening import pauling_test

from made import MadeError
from made.crystals.formulas import every_formula, formula_count, formula_space, parse_formula
from made.crystals.systems import parse_system
from made.crystals.validity import smact_valid


@pytest.mark.parametrize(("system", "size"), [("Mg-Sn-Sr", 1710), ("Ba-Nd-Ni-W", 10545), ("Al-Hg-K-Mg-W", 53029)])
def test_the_spaces_have_the_published_sizes(system, size):
    space = formula_space(parse_system(system), 20)
    assert len(space) == size
    assert space.counts.tolist() == sorted(space.counts.tolist())


def smact_verdict(formula):
    """One formula at a time, with SMACT's own functions."""
    if len(formula) == 1 or all(symbol in smact.metals for symbol in formula):
        return True
    elements = [smact.Element(symbol) for symbol in formula]
    return any(
        np.dot(states, list(formula.values())) == 0 and pauling_test(states, [e.pauling_eneg for e in elements])
        for states in itertools.product(*(element.oxidation_states for element in elements))
    )


@pytest.mark.parametrize("system", ["Fe-Li-O", "Cu-In-Se", "Cl-H-N-O", "Al-Si-Ti"])
def test_validity_agrees_with_smact(system):
    elements = parse_system(system)
    counts = np.array(list(itertools.product(range(5), repeat=len(elements)))[1:])
    expected = [smact_verdict({e: n for e, n in zip(elements, row, strict=True) if n}) for row in counts]
    assert any(expected) and not all(expected)
    assert smact_valid(elements, counts).tolist() == expected


@pytest.mark.parametrize(
    ("formulas", "passes"),
    [("Fe3O4 Co3O4 LiMn2O4 Pb3O4 Fe7S8 Ti4O7 LaB6 Fe3Si Ti3AlC2", True), ("NaCl2 Na2Cl Mg2O FeO7 Li7O NaI16", False)],
)
def test_mixed_valence_lets_real_formulas_through(formulas, passes):
    for formula in map(parse_formula, formulas.split()):
        assert smact_valid(list(formula), np.array([list(formula.values())]), mixed_valence=True)[0] == passes, formula


def test_mixed_valence_loses_no_formula():
    system = ("Fe", "Li", "O", "P")
    assert formula_space(system, 12, mixed_valence=True).find(formula_space(system, 12).counts).min() >= 0


def test_nearly_all_stable_formulas_of_materials_project_pass(materials_project_file):
    frames = re.split(r"(?m)^\d+\n", gzip.decompress(materials_project_file.read_bytes()).decode())
    stable = [frame for frame in frames if re.search(r"e_above_hull=0\.0\s", frame)][::20]
    formulas = [Counter(line.split()[0] for line in frame.splitlines()[1:]) for frame in stable]
    paper, default = (
        np.mean([smact_valid(list(each), np.array([list(each.values())]), mixed) for each in formulas])
        for mixed in (False, True)
    )
    assert len(formulas) > 1000 and paper < 0.95 < default


def test_formulas_can_be_found_again():
    space = formula_space(("Fe", "Li", "O"), 20)
    assert {"Fe": 1, "Li": 1, "O": 2} in space and {"Li": 7, "O": 1} not in space
    assert space.find(space.counts[::-1]).tolist() == list(range(len(space)))[::-1]
    assert space.find(np.array([[0, 7, 1], [300, 0, 0]])).tolist() == [-1, -1]


def test_a_space_too_large_is_sampled_with_every_simple_ratio_and_a_fair_share_of_the_rest():
    space = formula_space(("Ag", "Al", "Au", "Cu", "Ni"), 60)  # 8.2 million
    assert len(space) < 1_000_000 and space.counts.sum(axis=1).max() == 60
    assert space.find(space.counts[::97]).tolist() == list(range(0, len(space), 97))  # in order, and each once
    small = formula_space(space.elements, 20).counts
    assert (space.find(np.vstack([small, 2 * small, 3 * small])) >= 0).all()
    others = space[(space.counts.sum(axis=1) > 30) & (np.gcd.reduce(space.counts, axis=1) == 1)]
    assert len(others) > 150_000 and others.fractions.mean(axis=0) == pytest.approx(0.2, abs=0.005)


@pytest.mark.parametrize(
    "typed", ["Li-Fe-O", "li fe o", "LI,FE,O", " Li – Fe – O ", "LiFeO", ["O", "li", "Fe"], "Li_Fe_O"]
)
def test_systems_as_people_type_them(typed):
    assert parse_system(typed) == ("Fe", "Li", "O")


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("Li-Fee-O", "Unknown element 'Fee'. Did you mean 'Fe'"),
        ("Li-X", "Unknown element 'X'"),
        ("Li-Li-O", "twice"),
        ("Li", "needs 2 to 12"),
        ("H He Li Be B C N O F Ne Na Mg Al", "needs 2 to 12"),
        (["Y", "N", False], "Quote it"),
        ("LiFeO2", "Unknown element"),
        (7, "not a chemical system"),
    ],
)
def test_bad_systems(typed, message):
    with pytest.raises(MadeError, match=message):
        parse_system(typed)


@pytest.mark.parametrize(("system", "max_atoms"), [("Al-Ni", 2), ("Al-Cu-Ni", 20), ("Al-Cu-Fe-Ni-Ti", 7)])
def test_formulas_are_counted_without_listing_them(system, max_atoms):
    elements = parse_system(system)
    assert formula_count(len(elements), max_atoms) == len(every_formula(elements, max_atoms))
