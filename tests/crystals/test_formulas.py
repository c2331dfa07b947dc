import itertools

import numpy as np
import pytest
import smact
from smact.screening import pauling_test

from made import MadeError
from made.crystals.formulas import formula_space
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


def test_formulas_can_be_found_again():
    space = formula_space(("Fe", "Li", "O"), 20)
    assert {"Fe": 1, "Li": 1, "O": 2} in space and {"Li": 7, "O": 1} not in space
    assert space.find(space.counts[::-1]).tolist() == list(range(len(space)))[::-1]
    assert space.find(np.array([[0, 7, 1], [300, 0, 0]])).tolist() == [-1, -1]


def test_a_space_too_large_is_refused_before_it_is_listed():
    with pytest.raises(MadeError, match="Lower max_atoms"):
        formula_space(parse_system("Ag Al Au Co Cu Fe Mg Ni Pd Pt Ti Zn"), 20)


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
