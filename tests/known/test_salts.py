"""`known=salts`, and the warning about an embedded set that does not suit a system."""

import itertools
from collections import Counter

import numpy as np
import pytest
import yaml
from ase.neighborlist import neighbor_list
from helpers import started
from hypothesis import given, settings
from hypothesis import strategies as st
from pymatgen.core import Composition, Element

import made
from made._utils import notice_once
from made.crystals import Crystal, parse_system, symmetry
from made.known import embedded, sources
from made.known.salts import ANION_CHARGES, salts
from made.known.salts.salt_types import SITES, TABLE, salt_types
from made.known.suitability import warn_of_weak_sources
from made.runner.composing import compose
from made.runner.sweep import check

TYPES = {each.name: each for each in salt_types()}
# The anions round each cation, from the textbooks. A wrong origin or a mistyped coordinate changes them.
COORDINATION = {
    (4,): "tenorite, HgI2, Mg3N2, Si3N4, LiGaO2, Li2SiO3, quartz, chalcopyrite, enargite, antifluorite, thiogallate",
    (6,): "anatase, rutile, CdCl2, CdI2, VF3, ZrI3, SnF4, ZrCl4, UF5, WCl6, bixbyite, LiFeO2, wolframite, LiSbF6, "
    "Li2MnO3, Li2ZrF6, trirutile, Li3ScCl6, FeOCl, AlCl3, BiI3, corundum, NaFeO2, ilmenite",
    (2, 6): "delafossite",
    (4, 6): "Ga2O3, Mg3Sb2, CrVO4, Li2ZrN2, olivine, spinel",
    (4, 8): "TlSe, scheelite, zircon",
    (4, 12): "barite",
    (6, 8): "pyrochlore, cryolite",
    (4, 9): "K2NiF4",  # AFLOW's is La2CuO4, whose copper has two more anions far off
    (6, 9): "NH4CdCl3",
    (6, 12): "BaNiO3, K2PtCl6, cubic perovskite",
    (7,): "TlI, La2O3, baddeleyite",
    (8,): "Th3P4, fluorite",
    (9,): "UCl3, YF3",
}


def unfilled(name):
    each = TYPES[name]
    return Crystal(np.array([SITES.index(site) + 1 for site in each.sites]), each.cell, each.fractions)


def formulas(system):
    return {Composition(listing.crystal.amounts).reduced_formula for listing in salts(parse_system(system))}


def test_each_type_has_its_published_space_group():
    table = yaml.safe_load(TABLE.read_text(encoding="utf-8"))
    groups = {name: entry["group"] for name, entry in table["wyckoff"].items()}
    groups |= {name: int(label.rpartition("_")[2]) for name, (label, _) in table["aflow"].items()}
    cells = {name: unfilled(name) for name in TYPES}
    found = {name: symmetry.space_group(c, 1e-3) for name, c in cells.items()}
    assert found == groups


@pytest.mark.parametrize(("numbers", "names"), COORDINATION.items())
def test_the_types_have_their_coordination_numbers(numbers, names):
    for name in names.split(", "):
        crystal = unfilled(name)
        centres, others, lengths = neighbor_list("ijd", crystal.atoms, 4.5)
        cations = np.flatnonzero(crystal.numbers <= 2)
        bonds = [lengths[(centres == site) & (crystal.numbers[others] > 2)] for site in cations]
        assert {(each < 1.25 * each.min()).sum() for each in bonds} == set(numbers), name


def test_it_holds_the_ordinary_salts_and_no_unbalanced_one():
    assert formulas("Li-In-Cl") >= {"Li", "In", "Cl2", "LiIn", "LiCl", "InCl", "InCl3", "LiInCl4", "Li3InCl6"}
    assert formulas("Fe-O") == {"Fe", "O2", "FeO", "Fe3O4", "Fe2O3", "FeO2"}  # the last on pyrite's pairs of anions
    assert formulas("Na-Cl") == {"Na", "Cl2", "NaCl"}
    assert formulas("La-O-Cl") >= {"LaClO", "La2O3", "LaCl3"}


@settings(max_examples=12)
@given(
    st.lists(
        st.sampled_from(["Li", "K", "Mg", "Al", "Ti", "Fe", "Cu", "La", "Si"]), min_size=1, max_size=2, unique=True
    ),
    st.sampled_from(["F", "Br", "O", "S", "N"]),
)
def test_every_salt_is_neutral_and_distinct_and_the_elements_are_there(cations, anion):
    system = tuple(sorted([*cations, anion]))
    listings = salts(system)
    assert set(embedded.elements(system)) <= set(listings)
    assert max(Counter(listing.crystal for listing in listings if len(listing.crystal.amounts) > 1).values()) == 1
    for label, crystal, _ in listings:
        amounts = Composition(crystal.reduced_formula).get_el_amt_dict()
        if anion in amounts and len(amounts) > 1 and not label.endswith("pyrite"):
            atoms = (
                itertools.combinations_with_replacement(positive_states(symbol), int(count))
                for symbol, count in amounts.items()
                if symbol != anion
            )
            charges = {sum(map(sum, choice)) for choice in itertools.product(*atoms)}
            assert -ANION_CHARGES[anion] * amounts[anion] in charges, label


def positive_states(symbol):
    return [state for state in Element(symbol).oxidation_states if state > 0]


@pytest.mark.slow
def test_the_hull_of_li_in_cl_holds_the_two_chlorides():
    state = started("Li-In-Cl", {"type": "sevennet-0", "optimiser": "bfgs"}, "salts").state
    on_hull = {entry.crystal.reduced_formula for entry, on in zip(state.known, state.hull.on_hull, strict=True) if on}
    assert on_hull >= {"ClLi", "Cl3In"}


@pytest.mark.slow
@pytest.mark.long
def test_the_hull_of_na_al_f_is_near_materials_projects(materials_project_file):
    oracle = made.oracles.load("sevennet-0", optimiser="bfgs")
    hull = started("Na-Al-F", oracle, "salts").state.hull
    listings = sources.find(materials_project_file, ("Al", "F", "Na")).listings
    results = oracle.evaluate_many(each.crystal for each in listings if {"F"} < each.crystal.amounts.keys())
    distances = [hull.e_above_hull(each.crystal, each.energy_per_atom) for each in results if each.crystal]
    assert len(distances) > 10 and abs(min(distances)) < 0.015


@pytest.mark.parametrize(
    ("known", "system", "advice"),
    [
        ("prototypes", "Li-In-Cl", "known=mp-snapshot, or known=salts"),
        (["prototypes", "elements"], "Fe-O", "known=mp-snapshot, or known=salts"),
        ("salts", "Al-Ni", "known=mp-snapshot, or known=prototypes"),
        ("salts", "Na-Si-O", "known=mp-snapshot."),
        ("salts", "Li-S-O", "known=mp-snapshot."),
        ("salts", "Li-In-Cl", ""),
        ("prototypes", "Mg-Sn-Sr", ""),
        (["salts", "prototypes"], "Al-Ni", ""),
        ("elements", "Fe-O", ""),
        (["prototypes", "mine.cif"], "Fe-O", ""),
    ],
)
def test_an_embedded_set_that_is_weak_for_the_system_is_named(known, system, advice, capsys):
    notice_once.cache_clear()
    warn_of_weak_sources(known, [parse_system(system)])
    printed = capsys.readouterr().err
    assert advice in printed and bool(printed) == bool(advice)


def test_a_sweep_warns_before_it_relaxes_anything(tmp_path, capsys):
    notice_once.cache_clear()
    check(compose(None, ["systems=[Li-In-Cl]", "oracle=sevennet-0", "policies=[random]", f"out={tmp_path}"]))
    assert "known=prototypes is weak for Cl-In-Li" in capsys.readouterr().err


def test_an_environment_warns_and_many_systems_share_one_warning(capsys):
    notice_once.cache_clear()
    started("Al-Ni", "emt", "salts")
    assert "known=salts is weak for Al-Ni" in capsys.readouterr().err
    warn_of_weak_sources("prototypes", [("O", metal) for metal in ("Ti", "V", "W", "Y", "Zn", "Zr")])
    assert capsys.readouterr().err.count("O-Y and 2 more") == 1
