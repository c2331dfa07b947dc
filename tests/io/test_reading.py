"""Structure files as users have them."""

import bz2
import gzip
import io
import json
import lzma
import os
import re
import shutil

import ase.io
import numpy as np
import pytest
from helpers import b1, b2, l12, rattled
from pymatgen.core import Lattice, Structure
from pymatgen.entries.computed_entries import ComputedStructureEntry

import made
from made import MadeError
from made.crystals.crystal import Crystal
from made.io import library, reading
from made.io.reading import read_all

ORIGINAL = Crystal.of(rattled(l12(), 0.2, 0.1))
POSCAR = "title\n1.0\n3 0 0\n0 3 0\n0 0 3\n{species}\n1 1\nDirect\n0 0 0\n0.5 0.5 0.5\n"
CHANGES = {
    "plain": lambda data: data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "cr": lambda data: data.replace(b"\n", b"\r"),
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "utf-16": lambda data: data.decode().encode("utf-16"),
    "blank lines at the end": lambda data: data + b"\n\n",
    "no last newline": bytes.rstrip,
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
}


def text_of(kind, atoms=ORIGINAL.atoms):
    if kind in {"pymatgen-json", "pymatgen-cif", "pymatgen-poscar"}:
        return Crystal.of(atoms).structure.to(fmt=kind.removeprefix("pymatgen-"))
    buffer = io.BytesIO() if kind == "cif" else io.StringIO()
    ase.io.write(buffer, atoms, format=kind)
    return buffer.getvalue().decode() if kind == "cif" else buffer.getvalue()


def assert_is_original(crystal):
    assert crystal.symbols == ORIGINAL.symbols
    np.testing.assert_allclose(crystal.cell @ crystal.cell.T, ORIGINAL.cell @ ORIGINAL.cell.T, atol=1e-5)
    np.testing.assert_allclose((crystal.fractions - ORIGINAL.fractions + 0.5) % 1, 0.5, atol=1e-5)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", ["cif", "vasp", "extxyz", "json", "pymatgen-json", "pymatgen-cif", "pymatgen-poscar"])
def test_each_format_survives_each_way_of_saving_it(read, kind, change):
    found = read(CHANGES[change](text_of(kind).encode()))
    assert len(found.crystals) == 1 and not found.problems
    assert_is_original(found.crystals[0])


@pytest.mark.parametrize("name", ["many.db", "many.traj"])
@pytest.mark.parametrize("change", ["plain", "gzip"])
def test_ase_databases_and_trajectories(read, tmp_path, name, change):
    ase.io.write(tmp_path / name, [b2(), ORIGINAL.atoms])
    first, second = read(CHANGES[change]((tmp_path / name).read_bytes())).crystals
    assert first.formula == "AlNi"
    assert_is_original(second)


def test_json_lists_mappings_entries_and_lines(read):
    plain, entry = (
        ORIGINAL.structure.as_dict(),
        ComputedStructureEntry(ORIGINAL.structure, -9, entry_id="mp-1").as_dict(),
    )
    documents = [json.dumps(each) for each in ([plain, plain], {"a": plain, "b": plain}, [entry, entry])]
    for text in [*documents, f"{json.dumps(plain)}\n{json.dumps(entry)}\n"]:
        found = read(text)
        assert len(found.crystals) == 2  # a shared id loses neither
        assert_is_original(found.crystals[1])
    assert found.labels[1] == "file#mp-1"


def test_json_never_builds_the_classes_that_it_names(read, tmp_path):
    data, planted = ORIGINAL.structure.as_dict(), {"@module": "no_such_module", "@class": "Anything"}
    data["properties"] = data["sites"][0]["properties"] = {"note": planted}
    assert_is_original(read(json.dumps(data | planted)).crystals[0])


def test_every_frame_and_block_is_read_and_stored_energies_are_ignored(read):
    frames = [b2(), b1(), l12()]
    frames[0].info["energy"] = -99.0
    for text in (text_of("extxyz", frames), text_of("cif", b2()) + text_of("cif", b1()) + text_of("cif", l12())):
        assert [crystal.formula for crystal in read(text).crystals] == ["AlNi", "AlNi", "AlNi3"]


def test_a_cif_is_expanded_by_its_symmetry(read):
    from pymatgen.io.cif import CifWriter

    assert read(str(CifWriter(Crystal.of(b1()).structure, symprec=0.01))).crystals[0].formula == "Al4Ni4"


def test_a_contcar_with_cartesian_coordinates_flags_and_velocities(read):
    text = "\n2.0\n1.5 0 0\n0 1.5 0\n0 0 1.5\nAl Ni\n1 1\nSelective dynamics\nCartesian\n"
    (crystal,) = read(text + "0 0 0 T T T\n0.75 0.75 0.75 F F F\n\n0 0 0\n0 0 0\n").crystals
    assert crystal == read(POSCAR.format(species="Al Ni")).crystals[0]


def test_oxidation_states_and_potcar_suffixes_are_stripped(read):
    charged = Crystal.of(b1("MgO")).structure.add_oxidation_state_by_element({"Mg": 2, "O": -2})
    assert read(charged.to(fmt="cif")).crystals[0].formula == "MgO"
    assert read(POSCAR.format(species="Ti_sv/1a2b  Al ! a comment")).crystals[0].formula == "AlTi"


@pytest.mark.parametrize("kind", ["cif", "json", "poscar", "extxyz"])
def test_deuterium_is_hydrogen_and_it_is_said(read, kind):
    texts = {"poscar": POSCAR.format(species="Li D"), "extxyz": text_of("extxyz", b1("LiH")).replace("\nH ", "\nD ")}
    texts["cif"] = re.sub(r"\bH(?=\d|\s)", "D", text_of("pymatgen-cif", b1("LiH")))
    heavy = Structure(Lattice.cubic(3), ["Li", "D"], [[0, 0, 0], [0.5, 0.5, 0.5]])
    found = read(texts.get(kind) or heavy.to(fmt=kind))
    assert (found.crystals[0].formula, found.notes) == ("HLi", ["file: D was read as H"])


ALLOY = Structure(Lattice.cubic(3), [{"Cu": 0.6, "Au": 0.4}], [[0, 0, 0]])
CIF = text_of("pymatgen-cif", b2())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CIF.replace("90.00000000", "120.0"), "no volume"),
        (ALLOY.to(fmt="cif"), "partly occupied"),
        (ALLOY.to(fmt="json"), "partly occupied"),
        (text_of("extxyz", ase.io.read(io.StringIO(ALLOY.to(fmt="cif")), format="cif")), "partly occupied"),
        (CIF.replace("'Al1 Ni1'", "'Al1 Ni1 H2'").replace("'Ni1 Al1'", "'Al1 Ni1 H2'"), "stated formula is Al1 Ni1 H2"),
        (POSCAR.replace("{species}\n", "").replace("title", "Al Ni"), "no species line"),
        (POSCAR.format(species="Al Ni").rsplit("0.5 0.5 0.5")[0], "cut short"),
        (POSCAR.format(species="Al Qq"), "'Qq' is not a chemical element"),
        (POSCAR.format(species="Al Ni").replace("1 1", "1 99999999999"), "1 to 10,000"),
        ("1\nno lattice here\nCu 0 0 0\n", "not periodic"),
        (text_of("extxyz").replace("T T T", "T T F"), "not periodic"),
        (text_of("extxyz")[:-60], "cut short"),
        ('1\nLattice="3 0 0 0 3 0 0 0 3"\nCu nan 0 0\n', "not finite"),
        (gzip.compress(CIF.encode())[:-30], "archive is cut short or damaged"),
        ("", "empty"),
        ('{"a": 1}', "holds no structure"),
        (b"\x80\x04\x95 a pickle", "not a structure file"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_bad_files_are_refused_by_name_and_cause(read, content, message):
    with pytest.raises(MadeError, match=f"bad-one: .*{message}"):
        read(content, "bad-one")


@pytest.mark.parametrize("archive", [None, "zip", "gztar"])
def test_in_a_folder_or_archive_unreadable_files_are_named_and_counted(tmp_path, capsys, archive):
    folder = tmp_path / "cifs"
    (folder / "more").mkdir(parents=True)
    files = {"a.CIF": CIF, "more/POSCAR": text_of("vasp"), "broken.cif": CIF[:200], "notes.txt": "hi", ".DS_Store": "x"}
    for name, text in files.items():
        (folder / name).write_text(text)
    path = shutil.make_archive(str(tmp_path / "packed"), archive, folder) if archive else folder
    for _ in range(2):  # the second open comes from the index, and must say it too
        library._opened.cache_clear()
        assert len(library.open_library(path).within(["Al", "Ni"])) == 2
        said = capsys.readouterr().err
        assert "Left out 2 unreadable" in said and "broken.cif: " in said and "notes.txt: " in said


def test_one_bad_frame_does_not_lose_the_others(read):
    good = text_of("extxyz")
    found = read(good + good.replace("T T T", "F F F") + good)
    assert found.labels == ["file", "file#3"] and found.problems[0].startswith("file#2: ")


def test_files_past_the_size_limit_are_refused(read, tmp_path, monkeypatch):
    (tmp_path / "huge").touch()
    os.truncate(tmp_path / "huge", reading.MAX_FILE_BYTES + 1)
    with pytest.raises(MadeError, match="over the limit of 1 GB"):
        read_all(tmp_path / "huge")
    monkeypatch.setattr(reading, "MAX_FILE_BYTES", 10_000)
    with pytest.raises(MadeError, match="over the limit"):
        read(gzip.compress(b"0" * 20_000))


def test_the_index_is_reused_until_the_file_changes(tmp_path, monkeypatch):
    path = tmp_path / "library.extxyz"
    ase.io.write(path, [b2(), b2("FeAl"), l12()])
    first = library.open_library(path).within(["Al", "Ni"])
    assert [listing.crystal.formula for listing in first] == ["AlNi", "AlNi3"]
    library._opened.cache_clear()
    with monkeypatch.context() as patch:
        patch.delattr(reading, "read_all")
        assert library.open_library(path).within(["Al", "Ni"]) == first
    ase.io.write(path, b1(), append=True)
    assert len(library.open_library(path).within(["Al", "Ni"])) == 3


def test_read_structures_refuses_a_folder_with_a_bad_file_unless_told_to_skip_it(tmp_path, capsys):
    (tmp_path / "a.cif").write_text(CIF)
    (tmp_path / "b.cif").write_text(ALLOY.to(fmt="cif"))
    with pytest.raises(MadeError, match=r"(?s)b.cif: a site is partly occupied.*skip_unreadable=True"):
        made.read_structures(tmp_path)
    (structure,) = made.read_structures(tmp_path, skip_unreadable=True)
    assert structure.properties["source"] == "a.cif" and "b.cif: " in capsys.readouterr().err
