"""Cached tables are those that their sources give, and they spare a process the slow imports."""

import subprocess
import sys

import numpy as np
import pytest
from ase.collections import dcdft

from made._utils import derived as module
from made._utils.derived import derived
from made.crystals import Crystal, aflow_prototypes, reference_element, symmetry
from made.crystals.matching import frameworks, identity


def test_a_table_is_built_once_for_its_inputs_and_versions(empty_cache, monkeypatch):
    assert derived("table", lambda: [0.1 + 0.2], "a") == [0.1 + 0.2]
    assert derived("table", pytest.fail, "a") == [0.1 + 0.2]
    assert derived("table", lambda: [2], "b") == [2]
    monkeypatch.setattr(module, "_versions", lambda: {"spglib": "99"})
    assert derived("table", lambda: [3], "a") == [3]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-2] + b"8]", lambda data: b"\xff" + data])
def test_a_damaged_table_is_built_again(empty_cache, damage):
    derived("table", lambda: [7])
    (path,) = (empty_cache / "derived").iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert derived("table", lambda: [7]) == [7]
    assert derived("table", pytest.fail) == [7]


def test_it_does_without_a_cache(empty_cache):
    empty_cache.write_text("a file is in the way")
    assert derived("table", lambda: (1, 2)) == [1, 2]


def test_the_tables_hold_their_sources_to_the_last_digit():
    assert all(reference_element(name) == symmetry.primitive(Crystal.of(dcdft[name])) for name in dcdft.names)
    assert reference_element("Ce") is None
    prototypes = aflow_prototypes()[::10]
    assert all(list(each.orbits) == symmetry.orbits(each.crystal).tolist() for each in prototypes)
    for crystal in (each.crystal for each in prototypes):
        (kept,) = frameworks._frameworks((crystal,))
        fresh = frameworks.framework_of(crystal)
        assert kept.structure == identity.primitive(Crystal([1] * len(crystal), crystal.cell, crystal.fractions))
        assert all(map(np.array_equal, kept, fresh))


def test_a_second_process_skips_the_slow_imports():
    script = """
import sys
from made.known.embedded import prototypes
from made.models.templates.chemistry import oxidation_states
prototypes(("Al", "Ni"))
assert oxidation_states((26, 8), (2, 3)) == (3, -2)
print(*sorted({"ase.collections", "bs4", "pymatgen.analysis.bond_valence"} & set(sys.modules)))
"""
    subprocess.check_output([sys.executable, "-c", script])
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
