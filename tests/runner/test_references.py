"""Runs with a hidden reference: what is scored, and that no ordinary way leads a policy to it."""

import gc
import math
import pickle

import ase.io
import pytest
from ase.build import bulk
from helpers import b1, b2, l12, outcomes

import made
from made.cli import main
from made.crystals.symmetry import space_group
from made.known import KnownLibrary, Reference
from made.models.maskgxt.settings import was_in_shipped_data
from made.runner.supervisor import without_reference

PLUGINS = """
from ase.build import bulk

class Fixed:
    trained_on = "a textbook"
    def was_trained_on(self, formula):
        return formula == "AlNi3"
    def propose(self, state):
        return [bulk("Ni"), bulk("NiAl", "cesiumchloride", a=2.8).repeat((2, 1, 1)), None][state.step - 1]

class Looking:
    def propose(self, state):
        state.notes.update(f"library {each.crystal.reduced_formula}" for each in state.library)
        state.notes.update(f"known {each.crystal.reduced_formula}" for each in state.known)
"""
RUN = ["run", "systems=[Al-Ni]", "oracle=sevennet-0", "budget=3", "episodes=1", "launcher=debug", "max_atoms=6"]
WITHHELD = [*RUN, "known=all.extxyz", "withhold=2", "out=out"]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(PLUGINS)
    too_large = l12().repeat((2, 2, 1))
    too_large.symbols[1] = "Al"
    compounds = [b2(), b2().repeat(2), l12(), b1(), too_large]
    ase.io.write("all.extxyz", [bulk("Al"), bulk("Ni"), *compounds, bulk("CuZn", "cesiumchloride", a=2.95)])


def test_scores_come_from_the_withheld_compounds(capsys):
    assert main([*WITHHELD, "policies=[./mine.py:Fixed]"]) == 0
    results = made.load_results("out")
    row = results.episodes.iloc[0]
    # B2 counts once in either cell, rock salt is far above the hull, and the large cell could not be submitted.
    assert sorted(results.targets["formula"]) == ["AlNi", "AlNi3"]
    assert (row["targets"], row["recall"], row["unseen_targets"], row["unseen_recall"]) == (2, 0.5, 1, 1)
    reference = results.scored[0].record.reference
    gap = reference.known.hull.mean_energy - reference.hull.mean_energy
    assert 0.8 < row["gap_closed"] < 1 and row["gap_closed"] == pytest.approx(row["hull_gain"] / gap, abs=1e-3)
    assert row["gap_area"] == pytest.approx(row["gap_closed"] * 2 / 3)
    assert results.curves["recall"].tolist() == [0, 0, 0.5, 0.5]
    assert results.queries["gap_closed"].tolist() == [0, row["gap_closed"], row["gap_closed"]]
    assert "Gap closed" in capsys.readouterr().out


def test_a_reference_of_its_own_gives_the_same_scores_as_withholding():
    frames = ase.io.read("all.extxyz", ":")
    ase.io.write("pure.extxyz", frames[:2])
    ase.io.write("hidden.extxyz", frames[2:])
    assert main([*WITHHELD, "policies=[./mine.py:Fixed]"]) == 0
    assert main([*RUN, "known=pure.extxyz", "reference=hidden.extxyz", "policies=[./mine.py:Fixed]", "out=own"]) == 0
    assert outcomes("own").equals(outcomes("out"))


def test_without_a_reference_the_columns_are_empty_and_an_empty_gap_is_counted():
    assert main([*RUN, "known=all.extxyz", "policies=[./mine.py:Fixed]", "out=none"]) == 0
    columns = ["gap_closed", "gap_area", "beyond_reference", "targets", "recall"]
    assert made.load_results("none").episodes[columns].isna().all(axis=None)
    ase.io.write("copies.extxyz", [b2(a=2.7), l12(3.7)])
    assert main([*RUN, "known=all.extxyz", "reference=copies.extxyz", "policies=[./mine.py:Fixed]", "out=empty"]) == 0
    results = made.load_results("empty")
    assert math.isnan(results.summary["gap_closed"][0]) and results.summary["empty_gaps"][0] == 1
    assert "left out of gap closed" in results.warnings[0]


def test_the_state_holds_other_systems_and_nothing_of_the_reference():
    assert main([*WITHHELD, "policies=[./mine.py:Looking]"]) == 0
    results = made.load_results("out")
    assert set(results.queries["notes"][0]) == {"known Al", "known Ni", "library CuZn"}
    assert math.isnan(results.episodes["unseen_recall"][0])  # it does not say what it was trained on
    sent = pickle.loads(pickle.dumps(without_reference(results.scored[0].record)))
    assert not any(isinstance(each, Reference) for each in gc.get_referents(vars(sent)))
    assert sent.header.provenance.keys() == {"code", "scoring_code", "hidden_systems", "config"}
    assert sent.header.provenance["config"] == {"track": None}


@pytest.mark.parametrize("library", ["known", "all.extxyz"])
def test_no_template_is_a_crystal_of_the_reference(library):
    policy = f"policies=[{{name:t,planner:all,generator:{{type:template,library:{library}}}}}]"
    assert main([*WITHHELD, policy]) == 0
    assert set(made.load_results("out").queries["formula"]) == {"AlNi"}  # from CuZn; Ni3Al's type is nowhere else


def test_no_library_has_the_reference_of_another_of_the_runs_systems():
    salt = bulk("NaCl", "rocksalt", a=5.6)
    ase.io.write("all.extxyz", [bulk("Cu"), bulk("Zn"), salt.repeat((2, 1, 1))], append=True)
    own = "{name:own,generator:{type:template,library:all.extxyz}}"
    words = ["systems=[Al-Ni,Cu-Zn]", "budget=2", "max_atoms=4", f"policies=[./mine.py:Looking,{own}]"]
    assert main([*WITHHELD, *words]) == 0
    played = {
        (each.record.header.policy, each.record.header.system): each.record for each in made.load_results("out").scored
    }
    for system, others in {"Al-Ni": {"Cu", "Zn"}, "Cu-Zn": {"Al", "Ni"}}.items():
        notes = played["Looking", system].costs[0].notes
        assert {note.split()[1] for note in notes if note.startswith("library")} == {"ClNa", *others}
        compounds = [query.submitted for query in played["own", system].queries if len(query.submitted.amounts) > 1]
        assert {space_group(each) for each in compounds} == {225}  # rock salt, and never the hidden B2 or L12


def test_an_aflow_prototype_of_the_system_is_no_template():
    from made.models.templates.index import IndexWithout, PrototypeIndex

    def has_heusler(index):
        return any(sorted(row) == [13, 25, 29] for row in index.with_sizes((1, 1, 2)).elements.tolist())

    assert has_heusler(PrototypeIndex()) and has_heusler(IndexWithout(PrototypeIndex(), [("Al", "Mn", "Ni")], 3))
    assert not has_heusler(IndexWithout(PrototypeIndex(), [("Al", "Mn", "Ni"), ("Al", "Cu", "Mn", "Zn")], 3))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["policies=[{name:f,generator:{type:files,path:all.extxyz}}]"], "the reference's own Al-Ni structures"),
        (["pool=quickstart"], "A pool would hand policies"),
        (["withhold=1"], "withhold"),
        (["reference=nowhere.cif"], "nowhere.cif"),
    ],
)
def test_refusals(words, message, capsys):
    assert main([*WITHHELD, "policies=[random]", *words]) == 2
    assert message in capsys.readouterr().err


def test_a_changed_reference_does_not_resume(capsys):
    assert main([*WITHHELD, "policies=[./mine.py:Fixed]"]) == 0
    ase.io.write("all.extxyz", ase.io.read("all.extxyz", ":4"))
    assert main([*WITHHELD, "policies=[./mine.py:Fixed]", "episodes=2"]) == 2
    assert "not the same" in capsys.readouterr().err


def test_a_library_of_several_files_is_their_crystals_in_order():
    ase.io.write("more.extxyz", [bulk("NaCl", "rocksalt", a=5.6), b2(), bulk("Cu")])
    library = KnownLibrary(("all.extxyz", "prototypes", "more.extxyz"), ("Al", "Ni"))
    assert [each.crystal.formula for each in library] == ["CuZn", "ClNa", "Cu"]
    assert library[-1].crystal.formula == "Cu" and len(library[:2]) == 2


def test_maskgxts_formulas_are_those_of_its_training_split(materials_project_file):
    for split, is_seen in (("train", True), ("test", False)):
        crystals = made.io.open_dataset(str(materials_project_file), split).sample(300, 0).crystals
        share = sum(was_in_shipped_data(each.reduced_formula) for each in crystals) / len(crystals)
        assert share > 0.95 if is_seen else share < 0.3


@pytest.mark.parametrize(("calls", "data"), [(0, []), (1, ["MPtrj"])])
def test_a_surrogate_that_may_not_be_called_is_not_training_data(calls, data):
    assert (
        main([*WITHHELD, "budget=1", "policies=[{generator:random,selector:surrogate}]", f"surrogate_budget={calls}"])
        == 0
    )
    provenance = made.load_results("out").scored[0].record.header.provenance
    assert [part["data"] for part in provenance["trained_on"]] == data
