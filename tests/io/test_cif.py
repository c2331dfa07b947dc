"""CIF: each way of stating the symmetry and the elements, and each contradiction."""

import re
from pathlib import Path

import gemmi
import numpy as np
import pytest
import spglib
from ase.geometry import cell_to_cellpar
from pymatgen.core import Lattice, Structure
from pymatgen.symmetry.groups import SpaceGroup

import made
from made import MadeError
from made.crystals import symmetry

CASES = Path(__file__).parent / "cases/structures"
SALT = ["Na 0 0 0", "Cl 0.5 0.5 0.5"]
CUBE = (5.64, 5.64, 5.64, 90, 90, 90)
SYMBOL = "_symmetry_space_group_name_H-M"
HALL = "_space_group_name_Hall"


def cif(tags, sites=SALT, cell=CUBE, operations=(), columns="label fract_x fract_y fract_z"):
    names = ["length_a", "length_b", "length_c", "angle_alpha", "angle_beta", "angle_gamma"]
    lines = ["data_test", *(f"_cell_{name} {value}" for name, value in zip(names, cell, strict=True))]
    lines += [f"{tag} '{value}'" for tag, value in tags.items()]
    if operations:
        lines += ["loop_", "_symmetry_equiv_pos_as_xyz", *operations]
    return "\n".join([*lines, "loop_", *(f"_atom_site_{name}" for name in columns.split()), *sites, ""])


def operations_of(symbol):
    return [operation.triplet() for operation in gemmi.SpaceGroup(symbol).operations()]


def assert_same_atoms(crystal, numbers, fractions, tolerance):
    assert sorted(crystal.numbers) == sorted(numbers)
    offsets = crystal.fractions[:, None] - fractions
    is_near = (abs(offsets - offsets.round()).max(axis=2) < tolerance) & (crystal.numbers[:, None] == numbers)
    assert is_near.any(axis=0).all()


@pytest.mark.parametrize(
    ("name", "amounts", "group"),
    [
        ("nacl-hall.cif", {"Na": 4, "Cl": 4}, 225),
        ("nacl-full-symbol.cif", {"Na": 4, "Cl": 4}, 225),
        ("si-origin2.cif", {"Si": 8}, 227),
        ("mgzn2-4-decimals.cif", {"Mg": 4, "Zn": 8}, 194),
        ("repeated-site.cif", {"Al": 1, "Ni": 3}, 221),
        ("hydroxyl-label.cif", {"Mg": 1, "O": 2, "H": 2}, 164),
        ("no-label.cif", {"Al": 1, "Ni": 1}, 221),
        ("cartesian.cif", {"Al": 1, "Ni": 1}, 221),
        ("dotted.cif", {"Al": 1, "Ni": 1}, 221),
        ("one-site-no-loop.cif", {"Al": 4}, 225),
        ("three-scales.vasp", {"Al": 1, "Ni": 1}, 221),
        ("vasp4-site-symbols.vasp", {"Al": 1, "Ni": 1}, 221),
    ],
)
def test_the_cases_that_open(name, amounts, group):
    (structure,) = made.read_structures(CASES / name)
    assert structure.composition.get_el_amt_dict() == amounts
    assert structure.get_space_group_info()[1] == group
    assert structure.properties["source"] == name


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nacl-identity-only.cif", "1 symmetry operation.* contradict the space group F m -3 m"),
        ("ammonium-group.cif", "'NH4.*', which is not one element"),
    ],
)
def test_the_cases_that_are_refused(name, message):
    with pytest.raises(MadeError, match=f"{name}: .*{message}"):
        made.read_structures(CASES / name)


def random_setting(hall_number):
    """A cell, a general site and a special one, and all of their images, from spglib's tables alone."""
    rng = np.random.default_rng(hall_number)
    table = spglib.get_symmetry_from_database(hall_number)
    rotations = table["rotations"]
    shifts = table["translations"]
    basis = np.diag(rng.uniform(25, 35, 3)) + rng.uniform(-3, 3, (3, 3))
    cell = np.linalg.cholesky((rotations.mT @ basis @ basis.T @ rotations).mean(axis=0))

    def orbit(site):
        return np.unique(((rotations @ site + shifts + 1e-9) % 1).round(7), axis=0)

    while True:
        special = min((rng.integers(24, size=3) / 24 for _ in range(20)), key=lambda site: len(orbit(site)))
        sites = [rng.random(3), special]
        orbits = list(map(orbit, sites))
        fractions = np.vstack(orbits)
        offsets = fractions - np.array(sites)[:, None]
        if (np.linalg.norm((offsets - offsets.round()) @ cell, axis=2) < 1).sum() == len(sites):
            return cell_to_cellpar(cell).round(5), sites, np.repeat([8, 22], list(map(len, orbits))), fractions


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("first", [1, *(pytest.param(first, marks=pytest.mark.slow) for first in range(2, 11))])
def test_all_530_settings_with_rounded_coordinates_agree_with_spglib(read, first):
    for hall_number in range(first, 531, 10):
        kind = spglib.get_spacegroup_type(hall_number)
        cell, sites, numbers, fractions = random_setting(hall_number)
        rows = [f"{name} {x:.3f} {y:.3f} {z:.3f}" for name, (x, y, z) in zip(["O1", "Ti1"], sites, strict=True)]
        operations = gemmi.symops_from_hall(kind.hall_symbol)
        symbol = gemmi.find_spacegroup_by_ops(operations).xhm()
        for text in (
            cif({HALL: kind.hall_symbol}, rows, cell),
            cif({SYMBOL: symbol}, rows, cell),
            cif({"_space_group_IT_number": kind.number}, rows, cell, [each.triplet() for each in operations]),
        ):
            assert_same_atoms(read(text).crystals[0], numbers, fractions, 2e-3)


@pytest.mark.parametrize("symbol", ["P6_3/mmc", "R-3m", "P-3m1", "P6_222", "P3_121", "R3c"])
@pytest.mark.parametrize("decimals", [3, 4, 5])
def test_rounded_thirds_and_tied_coordinates_agree_with_pymatgen(read, symbol, decimals):
    sites = np.array([[1 / 3, 2 / 3, 0.0629], [0.16947, 2 * 0.16947, 0.25], [0.46973, 0, 1 / 3]])
    lattice = Lattice.hexagonal(9, 21)
    exact = Structure.from_spacegroup(symbol, lattice, ["Mg", "Zn", "O"], sites)
    rows = [
        " ".join([name, *map(str, site)]) for name, site in zip(["Mg", "Zn", "O"], sites.round(decimals), strict=True)
    ]
    (crystal,) = read(cif({SYMBOL: symbol}, rows, lattice.parameters)).crystals
    assert_same_atoms(crystal, np.array(exact.atomic_numbers), exact.frac_coords, 2e-3)
    assert symmetry.space_group(crystal, 1e-3) == exact.get_space_group_info(1e-3)[1] >= SpaceGroup(symbol).int_number


@pytest.mark.parametrize("symbol", ["Fm-3m", "F m 3 m", "Fm3m", "F 4/m -3 2/m", "F4/m-32/m", "F M -3 M", "F_m_-3_m"])
def test_spellings_of_a_symbol(read, symbol):
    assert read(cif({SYMBOL: symbol})).crystals[0].formula == "Cl4Na4"


@pytest.mark.parametrize(
    ("tags", "site"),
    [
        ({SYMBOL: "F d -3 m :1"}, 0),
        ({SYMBOL: "F d -3 m S"}, 0),
        ({SYMBOL: "F d -3 m :2"}, 0.125),
        ({SYMBOL: "F d -3 m Z"}, 0.125),
        ({SYMBOL: "Fd-3m origin choice 2"}, 0.125),
        ({SYMBOL: "Fd-3m", "_space_group_IT_coordinate_system_code": 2}, 0.125),
        ({SYMBOL: "Fd-3m", HALL: "-F 4vw 2vw 3"}, 0.125),
        ({SYMBOL: "Fd-3m", "_chemical_formula_sum": "Si", "_cell_formula_units_Z": 8}, 0.125),
        ({SYMBOL: "Fd-3m", "_chemical_formula_sum": "Si", "_cell_formula_units_Z": 8}, 0),
    ],
)
def test_the_origin_comes_from_whatever_settles_it(read, tags, site):
    assert read(cif(tags, [f"Si {site} {site} {site}"])).crystals[0].formula == "Si8"


def test_rhombohedral_axes_are_told_from_the_cell(read):
    assert read(cif({SYMBOL: "R-3m"}, ["Bi .234 .234 .234"], [4.75] * 3 + [57.2] * 3)).crystals[0].formula == "Bi2"
    assert read(cif({SYMBOL: "R-3m"}, ["Bi 0 0 .234"], [4.55, 4.55, 11.9, 90, 90, 120])).crystals[0].formula == "Bi6"


def test_centring_that_is_left_to_the_symbol_is_added_only_if_z_confirms_it(read):
    tags = {SYMBOL: "Fm-3m", "_chemical_formula_sum": "Cl Na"}
    uncentred = operations_of("Pm-3m")
    assert read(cif(tags | {"_cell_formula_units_Z": 4}, operations=uncentred)).crystals[0].formula == "Cl4Na4"
    for stated in (tags, tags | {"_cell_formula_units_Z": 1}):
        with pytest.raises(MadeError, match=r"contradict the space group|Z = 1"):
            read(cif(stated, operations=uncentred))


@pytest.mark.parametrize("name", ["fract_tran_matrix_{}{}", "fract_transf_matrix[{}][{}]", "Cartn_tran_matrix_{}{}"])
def test_cartesian_coordinates_are_in_the_frame_that_the_file_states(read, name):
    axes = np.array([[0, 4, 0], [0, 0, 5], [3, 0, 0]])  # a, b and c as columns
    matrix = axes if "Cartn" in name else np.linalg.inv(axes)
    tags = {f"_atom_sites_{name.format(i + 1, j + 1)}": value for (i, j), value in np.ndenumerate(matrix)}
    text = cif(tags, ["Al 0.8 1.5 0.3"], (3, 4, 5, 90, 90, 90), columns="label Cartn_x Cartn_y Cartn_z")
    np.testing.assert_allclose(read(text).crystals[0].fractions, [[0.1, 0.2, 0.3]])


@pytest.mark.parametrize(
    ("labels", "tags", "formula"),
    [
        (("Ca1", "O1"), {}, "CaO"),
        (("CA1", "O1"), {}, "CaO"),
        (("Si1", "CA1"), {}, "CSi"),
        (("OH1", "H1"), {}, "HO"),
        (("Os1", "Ho1"), {}, "HoOs"),
        (("CO1", "SI1"), {"_chemical_formula_sum": "C Si"}, "CSi"),
        (("FeM1", "Oa"), {}, "FeO"),
    ],
)
def test_elements_from_labels(read, labels, tags, formula):
    assert read(cif(tags, [f"{labels[0]} 0 0 0", f"{labels[1]} .5 .5 .5"])).crystals[0].formula == formula


ROCK_SALT = {SYMBOL: "Fm-3m"}
TYPED = "type_symbol fract_x fract_y fract_z"
REFUSALS = {
    "'F q 9' is not known": cif({SYMBOL: "F q 9"}),
    "'-Q 4' is not known": cif({HALL: "-Q 4"}),
    "could mean F d -3 m:1 or F d -3 m:2": cif({SYMBOL: "Fd-3m"}, ["Si 0 0 0"]),
    "Fm-3m, number 225, but it gives the number 221": cif(ROCK_SALT | {"_space_group_IT_number": 221}),
    "Hall symbol -P 4 2 3 contradicts the space group F m -3 m": cif(ROCK_SALT | {HALL: "-P 4 2 3"}),
    "Hall symbol -F 4 2 3 contradicts the space group F d -3 m": cif({SYMBOL: "Fd-3m", HALL: "-F 4 2 3"}),
    "192 symmetry operation.*contradict the space group F d -3 m": cif(
        {SYMBOL: "Fd-3m"}, operations=operations_of("Fm-3m")
    ),
    "not a whole group": cif({}, operations=["x,y,z", "-y,x,z"]),
    "'x,y' is not a symmetry operation": cif({}, operations=["x,y,z", "x,y"]),
    "do not fit the space group F m -3 m": cif(ROCK_SALT, cell=(5, 6, 7, 90, 90, 90)),
    "stated formula is Na Cl2 but its sites make Cl4Na4": cif(ROCK_SALT | {"_chemical_formula_sum": "Na Cl2"}),
    "Z = 4 units of Na Cl but its sites make ClNa": cif({"_chemical_formula_sum": "Na Cl", "_cell_formula_units_Z": 4}),
    "site 2 has the stated multiplicity 8, but 4": cif(
        ROCK_SALT, ["Na 0 0 0 4", "Cl .5 .5 .5 8"], columns="label fract_x fract_y fract_z symmetry_multiplicity"
    ),
    "Na and K share it|K and Na share it": cif(ROCK_SALT, ["Na 0 0 0", "K .5 .5 0"]),
    "'NO3', which is not one element": cif({}, ["Na 0 0 0", "NO3 .5 .5 .5"], columns=TYPED),
    "'CN', which is not one element": cif({}, ["K 0 0 0", "CN .5 .5 .5"], columns=TYPED),
    "Wat1 implies hydrogen": cif({}, ["Na 0 0 0", "Wat1 .5 .5 .5"]),
    "NH4 implies hydrogen": cif({}, ["NH4 0 0 0", "Cl .5 .5 .5"]),
    "'Q1' names no element": cif({}, ["Q1 0 0 0"]),
    "_atom_site_fract_y is 'half'": cif({}, ["Na 0 half 0"]),
    "breaks the CIF syntax": cif({}, ["Na 0 0 0", "Cl .5 .5"]),
    "gives _cell_length_a twice": cif({"_cell_length_a": 3}),
    "modulated": cif({"_cell_modulation_dimension": 1}),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_contradictions_are_refused_by_name(read, message):
    with pytest.raises(MadeError, match=message):
        read(REFUSALS[message])


@pytest.mark.parametrize("name", ["nacl-hall.cif", "repeated-site.cif", "cartesian.cif", "three-scales.vasp"])
def test_a_file_that_lacks_any_one_line_never_has_an_exception_as_its_reason(read, name):
    lines = (CASES / name).read_text().splitlines(keepends=True)
    for at in range(len(lines)):
        for text in (lines[:at], lines[:at] + lines[at + 1 :]):
            try:
                read("".join(text))
            except MadeError as error:
                assert not re.search(r"Error|Exception|NoneType|index out|save it again", str(error)), text
