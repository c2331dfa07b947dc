"""The network that orders templates, and its generator `template-net`."""

import ase.io
import numpy as np
import pytest
import torch
from ase.build import bulk
from helpers import b1, b2, textbook

from made import csp
from made.crystals import Crystal, parse_formula
from made.crystals.matching import matches
from made.io import open_dataset
from made.models.templates import LibraryIndex, PrototypeIndex, network, predictor


@pytest.fixture
def library(tmp_path):
    ase.io.write(tmp_path / "library.extxyz", [*textbook(), bulk("GaAs", "zincblende", a=5.65)])
    return str(tmp_path / "library.extxyz")


@pytest.mark.parametrize("real", [b1("KBr", 6.6), b2("CoGa"), bulk("InSb", "zincblende", a=6.5)], ids=str)
def test_it_picks_the_real_structure_type(library, real):
    first = csp.predict(real.get_chemical_formula(), generator="template-net", library=library, n=1)[0]
    assert matches(Crystal.of(first), Crystal.of(real))


@pytest.mark.parametrize("formula", ["AlNi", "Mg4Sn2", "SrTiO3", "Cu2ZnSnS4", "Si2", "HeOg3"])
def test_a_longer_list_begins_with_the_shorter_and_repeats_no_structure(formula):
    short, long = (network.ranked(PrototypeIndex(), parse_formula(formula), n) for n in (2, 30))
    assert short and [each.crystal for each in long[:2]] == [each.crystal for each in short]
    assert all(each.crystal.amounts == parse_formula(formula) for each in long)
    assert len({each.crystal for each in long}) == len(long)


def test_the_structures_are_grouped_as_the_plain_predictor_measures_them():
    structures = network.retrieved(PrototypeIndex(), parse_formula("Mg4Sn2"), own_formula=True)
    assert len(structures) > 3 and max(map(len, structures)) > 1
    for alike in structures:
        for other in structures:
            distances = [predictor.distance(predictor.profile(alike[0]), predictor.profile(each)) for each in other]
            assert (
                max(distances) < predictor.SAME_STRUCTURE if other is alike else distances[0] > predictor.SAME_STRUCTURE
            )


def test_it_runs_in_numpy_as_it_was_trained_in_pytorch():
    weights = network.stored()[0]
    inputs = network.describe(network.retrieved(PrototypeIndex(), parse_formula("SrTiO3"), own_formula=True))
    as_tensors = [{name: torch.tensor(array) for name, array in each.items()} for each in (weights, inputs)]
    scores = network.scores(weights, inputs)
    assert scores == pytest.approx(network.scores(*as_tensors).numpy(), abs=1e-4) and np.ptp(scores) > 1


def test_no_template_gives_no_structure_and_the_own_formula_can_be_left_out(library):
    index = LibraryIndex(open_dataset(library))
    assert network.ranked(index, parse_formula("Al7Ni11"), 3) == []
    templates = [each.template.crystal.formula for each in network.ranked(index, parse_formula("GaAs"), 9, False)]
    assert templates and "AsGa" not in templates
