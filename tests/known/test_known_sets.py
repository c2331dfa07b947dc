import subprocess
import sys

import ase.io
import pytest
from ase.build import bulk
from ase.data import chemical_symbols
from helpers import Stub, b1, b2, cube, l12, started
from pymatgen.core import Structure

from made import MadeError, oracles
from made.crystals import geometry
from made.crystals.crystal import Crystal
from made.io.library import Listing
from made.known import embedded, sources
from made.known.known_set import paper_known_set, strict_known_set


def relax_with(calculator):
    return lambda crystals: [oracles.load(calculator).evaluate(crystal) for crystal in crystals]


def listings(**named):
    return [Listing(label, Crystal.of(atoms), energy) for label, (atoms, energy) in named.items()]


def test_every_element_has_sound_built_in_structures():
    for symbol in chemical_symbols[1:97]:
        for _, crystal, _ in embedded.elements((symbol,)):
            assert crystal.reduced_formula == symbol
            assert geometry.contact_ratios(crystal.numbers, crystal.cell, crystal.positions, 1).min() > 0.6


def test_prototypes_give_the_textbook_hull():
    state = started("Al-Ni", known="prototypes").state
    on_hull = {entry.label for entry, on in zip(state.known, state.hull.on_hull, strict=True) if on}
    assert {"AlNi B2", "AlNi3 L1_2"} <= on_hull
    assert state.hull.formation_energy("AlNi", state.hull.energy_at("AlNi")) == pytest.approx(-0.66, abs=0.05)
    assert isinstance(state.known[0].structure, Structure)


def test_a_gas_gets_its_molecular_reference():
    state = started("Li-O").state
    oxygen = min((e for e in state.known if e.crystal.reduced_formula == "O"), key=lambda e: e.energy_per_atom)
    assert geometry.shortest_distance(oxygen.crystal.cell, oxygen.crystal.positions, 3) == pytest.approx(1.23, abs=0.03)


def test_a_missing_end_point_is_named_and_can_be_supplied(tmp_path):
    ase.io.write(tmp_path / "mine.extxyz", [bulk("Ni"), b2()])
    with pytest.raises(MadeError, match=r"no pure Al.*elements"):
        started(known=tmp_path / "mine.extxyz")
    assert started(known=[tmp_path / "mine.extxyz", "elements"]).state.hull.formation_energy("AlNi", 0) > 0


def test_an_end_point_that_the_oracle_cannot_evaluate_is_named():
    with pytest.raises(MadeError, match=r"could not evaluate pure Al \(the calculator returned"):
        started(oracle=Stub({"Al": float("nan")}))


def test_an_unknown_source_offers_near_names():
    with pytest.raises(MadeError, match="Did you mean 'prototypes'"):
        sources.find("prototype", ("Al", "Ni"))


def test_entries_that_fail_stay_off_the_hull_but_are_still_known():
    given = listings(
        al=(bulk("Al"), None),
        ni=(bulk("Ni"), None),
        hole=(l12(), None),
        gas=(cube("AlNi", 30, [[0] * 3, [15] * 3]), None),
    )
    known = strict_known_set(("Al", "Ni"), given, relax_with(Stub({"AlNi3": -50})))
    assert [entry.label for entry in known.entries] == ["al", "ni"]
    assert {entry.label for entry in known.failed} == {"hole", "gas"}
    assert Crystal.of(l12()) in known.geometries


def test_the_papers_selection():
    given = listings(
        large_ground_state=(bulk("Al") * (3, 3, 3), -3.02),
        al=(bulk("Al", "bcc", a=3.2), -3.0),
        far_polymorph=(bulk("Al", "sc", a=2.7), -2.0),
        ni=(bulk("Ni"), -5.0),
        b2=(b2(), -4.6),
        near=(b1(), -4.5),
        far=(l12(), -4.0),
        too_large=(b2() * (3, 2, 2), -9.0),
    )
    sized = Stub({"Ni": -1, "AlNi": -2}, lambda atoms, _: {"energy": -27 * 1.5} if len(atoms) == 27 else None)
    known = paper_known_set(("Al", "Ni"), given, relax_with(sized), tolerance=0.1, max_atoms=20)
    assert {entry.label: entry.energy_per_atom for entry in known.entries} == {
        "al": -1.5,
        "ni": -1,
        "b2": -2,
        "near": -2,
    }
    tight = paper_known_set(("Al", "Ni"), given, relax_with(sized), tolerance=0.01, max_atoms=20)
    assert [entry.label for entry in tight.entries] == ["al", "ni", "b2"]


def test_under_paper_an_element_known_only_in_a_large_cell_stays_and_smact_applies():
    given = listings(li=(bulk("Li") * (3, 3, 3), -2.0), o=(cube("O2", 3, [[0, 0, 0], [1.2, 0, 0]]), -5.0))
    given += listings(unbalanced=(cube("Li3O", 4, [[0, 0, 0], [2, 0, 0], [0, 2, 0], [2, 2, 2]]), -9.0))
    known = paper_known_set(("Li", "O"), given, relax_with(Stub()), tolerance=0.1, max_atoms=20)
    assert {entry.label for entry in known.entries} == {"li", "o"}


def test_paper_keeps_the_given_geometry_and_strict_the_relaxed_one():
    assert all(entry.crystal == entry.given for entry in started(protocol="paper").state.known)
    assert any(entry.crystal != entry.given for entry in started(protocol="strict").state.known)


def test_concurrent_workers_share_one_cache(empty_cache):
    script = "import made.envs; e = made.envs.DiscoveryEnv('Al-Ni', 'emt', 'elements'); e.reset()"
    script += "; print(e.state.hull.energies.tolist())"
    workers = [subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) for _ in range(3)]
    printed = {worker.communicate()[0] for worker in workers}
    assert len(printed) == 1 and all(worker.returncode == 0 for worker in workers)
    files = [path for path in empty_cache.rglob("*") if path.is_file()]
    tables = [path.name.partition("-")[0] for path in files if path.parent.name == "derived"]
    assert sorted(tables) == ["elements", "prototypes"]
    assert len(files) - len(tables) == len({entry.given for entry in started(oracle="emt").state.known})
