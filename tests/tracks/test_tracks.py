"""Tracks, `made verify` and the leaderboard, on a track of one system and three queries."""

import csv
import json
import shutil

import ase.io
import pandas as pd
import pytest
from ase.build import bulk
from helpers import QUICK, ROOT, b1, b2, l12, rattled

import made
from made._utils import digest
from made.cli import main
from made.config import catalog
from made.crystals import Crystal, parse_system
from made.known import listed, select
from made.metrics import tracks
from made.runner.composing import compose

pytestmark = pytest.mark.slow

SMALL = """# A track for tests.
{systems: [Mg-Sn-Sr], oracle: sevennet-0, known: frontier-v1, withhold: 3, budget: 3, episodes: 2, seed: 0,
 max_atoms: 20, surrogate: sevennet-0, surrogate_budget: 400}
"""
POLICY = "policies=[{type:template-surrogate,generator:{size:24}}]"
RECORD = "run/episodes/template-surrogate/Mg-Sn-Sr/001.jsonl"
TRACKS = {"frontier-v1": (12, 6), "rediscovery-v1": (12, 6), "frontier-v2": (38, 12), "rediscovery-v2": (36, 12)}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder = tmp_path_factory.mktemp("track")
    shutil.copytree(ROOT / "configs/tracks/frontier-v1", folder / "tracks/frontier-v1")
    (folder / "tracks/small-v1.yaml").write_text(SMALL)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(catalog._FOLDERS, "track", str(folder / "tracks"))
        assert main(["run", "small-v1", POLICY, "launcher=debug", f"out={folder}/run"]) == 0
    return folder


@pytest.fixture
def small(played, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(played, tmp_path / "copy"))
    monkeypatch.setitem(catalog._FOLDERS, "track", str(tmp_path / "copy/tracks"))
    return tmp_path / "copy"


def edit(path, number, change):
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    change(lines[number])
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def lower(holder):
    holder["energy_per_atom"] -= 0.01


def without_last_reference_crystal(line):
    line["reference"]["entries"].pop()
    line["reference"]["targets"] = [i for i in line["reference"]["targets"] if i < len(line["reference"]["entries"])]


def test_an_honest_run_is_verified_and_joins_the_leaderboard(small, capsys):
    assert main(["verify", "run"]) == 0
    assert main(["leaderboard", "run", "out=tracks/results"]) == 0
    assert "template-surrogate" in (small / "tracks/results/index.html").read_text()
    assert main(["run", "small-v1", "policies=[template]", "launcher=debug", "out=mine"]) == 0
    assert "among its shipped results" in capsys.readouterr().out
    board = made.load_results("mine").leaderboard.set_index("policy")
    made.load_results("mine").write_report("page")
    assert "<td>template-surrogate</td>" in (small / "page/index.html").read_text().partition("On the track")[2]
    assert board["is_own"].to_dict() == {"template": True, "template-surrogate": False}
    shipped = made.load_results("run").summary["gap_closed"][0]
    assert board.loc["template-surrogate", "gap_closed"] == pytest.approx(shipped, abs=1e-6)

    mine = made.load_results("mine")
    mine.write_report("paper", ["tex"])
    assert all(
        "template-surrogate" in (small / f"paper/{name}.tex").read_text() for name in ("leaderboard", "comparisons")
    )
    axes = mine.figure("ranking").axes[0]
    assert {each.get_text() for each in axes.get_yticklabels()} == set(
        board.index
    ) and "Gap closed" in axes.get_xlabel()
    (pair,) = mine.compare().to_dict("records")
    assert pair["difference"] == pytest.approx(board["gap_closed"][pair["policy"]] - board["gap_closed"][pair["other"]])

    before = pd.read_csv("tracks/results/small-v1.csv")
    after = pd.read_csv(made.write_leaderboard("run", "run", out="again")[-1])
    pd.testing.assert_frame_equal(after[: len(before)], before)
    assert list(after["policy"].unique()) == [f"template-surrogate{' (run)' * count}" for count in range(3)]


@pytest.mark.parametrize(
    ("line", "change", "message"),
    [
        (3, lambda line: lower(line["query"]["evaluation"]), "episode 1: query 2"),
        (2, lambda line: line["query"].update(novel=not line["query"]["novel"]), "not judged as recorded, in novel"),
        (2, lambda line: line["cost"].update(surrogate_force_calls=401), "overspent its surrogate budget"),
        (1, lambda line: lower(line["entries"][0]), "the entry"),
        (1, lambda line: lower(line["reference"]["entries"][0]), "the entry"),
        (1, without_last_reference_crystal, "its reference is not that of small-v1"),
        (1, lambda line: line["reference"]["targets"].pop(), "its targets are not"),
        (0, lambda line: line["settings"].update(surrogate_budget=9000), "other settings than the rest"),
        (0, lambda line: line["settings"].update(budget=2), "overspent its budget"),
    ],
)
def test_verify_names_an_edit(small, line, change, message, capsys):
    edit(small / RECORD, line, change)
    assert main(["verify", "run"]) == 1
    assert message in capsys.readouterr().out


def test_verify_names_a_missing_episode_and_the_leaderboard_refuses_it(small, capsys):
    (small / RECORD).unlink()
    assert "episode 1 of Mg-Sn-Sr is missing" in made.verify("run")[0]
    assert main(["leaderboard", "run"]) == 2 and "not verified" in capsys.readouterr().err
    assert made.load_results("run").leaderboard.empty


def test_a_listed_entry_that_the_oracle_rejects_is_verified_and_no_other_passes_as_one(small):
    crystals = [bulk("Cu"), bulk("Au"), b1("CuAu", 5.1), b2("CuAu", 3.1), b2("CuAu", 12.0)]
    rows = ["system,material_id,formula,checksum"]
    for number, atoms in enumerate(crystals):
        atoms.info["material_id"] = f"mp-{number}"
        crystal = Crystal.of(atoms)
        rows.append(f"Au-Cu,mp-{number},{crystal.reduced_formula},{listed.checksum(crystal)}")
    ase.io.write("entries.extxyz", crystals)
    (small / "tracks/listed-v1.csv").write_text("\n".join(rows))
    keys = "systems: [Au-Cu], oracle: emt, known: mp-snapshot, withhold: 2, budget: 1, episodes: 1, seed: 0"
    keys += ", surrogate: null, surrogate_budget: null"
    (small / "tracks/listed-v1.yaml").write_text(f"# A track for tests.\n{{{keys}}}")
    assert main(["run", "listed-v1", "policies=[random]", "known=entries.extxyz", "launcher=debug", "out=mine"]) == 0
    (episode,) = made.load_results("mine").scored
    assert [each.label for each in episode.record.reference.failed] == ["mp-4"]
    assert made.verify("mine") == []

    def pass_off_as_failed(line):
        entry = line["reference"]["entries"][-1]
        without_last_reference_crystal(line)
        line["reference"]["unpriced"].append({"label": entry["label"], "given": entry["given"], "reason": "exploded"})

    edit(episode.record.path, 1, pass_off_as_failed)
    assert any("mp-3 is left off" in problem for problem in made.verify("mine"))


def test_verify_runs_no_code_that_a_record_names(small, capsys):
    (small / "theirs.py").write_text("open('ran', 'w')")
    oracle = {"model": None, "calculator": "./theirs.py:Calculator"}
    edit(
        small / RECORD,
        0,
        lambda line: (line["settings"]["oracle"].update(oracle), line["provenance"]["config"]["oracle"].update(oracle)),
    )
    assert main(["verify", "run"]) == 2 and "If you trust it" in capsys.readouterr().err
    assert not (small / "ran").exists()


@pytest.mark.parametrize(
    "word", ["budget=2", "seed=1", "episodes=1", "withhold=2", "surrogate_budget=500", "oracle.fmax=0.1", "batch=2"]
)
def test_a_changed_frozen_key_is_off_the_track(small, word, capsys):
    assert main(["run", "small-v1", "policies=[template]", word, "--dry-run", "out=other"]) == 0
    assert "not on the track small-v1" in capsys.readouterr().err


def test_a_run_off_the_track_says_so_in_its_results_and_is_not_ranked(small):
    assert main(["run", "small-v1", "policies=[template]", "budget=2", "launcher=debug", "out=other"]) == 0
    results = made.load_results("other")
    assert results.warnings == ["template: not on the track small-v1: budget from 3 to 2."]
    assert results.leaderboard.empty


def test_a_result_whose_cell_shrank_to_half_is_verified(tmp_path):
    class Loose:
        def propose(self, state):
            atoms = rattled(l12(), 0.1, seed=state.step)
            atoms.set_cell(atoms.cell * 1.9, scale_atoms=True)
            return atoms

    results = made.run(*QUICK, policies=[Loose], budget=6, launcher="debug", out=tmp_path)
    oracle = made.oracles.load("sevennet-0").in_fixed_cell.without_relaxing
    converged = [query.relaxed for query in results.scored[0].record.queries if query.status == "ok"]
    assert max(oracle.evaluate(each).max_force for each in converged) > 1.5 * oracle.settings.fmax
    assert made.verify(tmp_path) == []


@pytest.mark.parametrize("name", TRACKS)
def test_the_shipped_tracks_are_as_published(name):
    test, dev = compose(name), compose(f"{name}-dev")
    assert (len(test.systems), len(dev.systems)) == TRACKS[name] and not set(test.systems) & set(dev.systems)
    own, twin = tracks.load(name), tracks.load(f"{name}-dev")
    assert own.keys | {"systems": None, "known": None} == twin.keys | {"systems": None, "known": None}
    assert (own.ranked_by, own.cpu_cap) == (twin.ranked_by, twin.cpu_cap)
    assert len(own.episodes) == len(test.systems) * (2 if name.endswith("v1") else 1)
    frozen = json.loads((ROOT / "tests/fixtures/tracks.json").read_text())
    assert own.settings == frozen[name]  # a change that moves scores makes a new version


def test_the_frontier_crystals_are_frozen():
    frozen = json.loads((ROOT / "tests/fixtures/tracks.json").read_text())["frontier-v1 crystals"]
    systems = compose("frontier-v1").systems + compose("frontier-v1-dev").systems
    assert {"-".join(system): select(system, "frontier-v1", (), 3).content for system in systems} == frozen


@pytest.mark.parametrize("name", ["frontier-v2", "frontier-v2-dev"])
def test_the_v2_crystals_are_frozen_and_every_system_hides_some(name):
    found = [select(system, name, (), 3) for system in compose(name).systems]
    frozen = json.loads((ROOT / "tests/fixtures/tracks.json").read_text())
    assert digest([each.content for each in found]) == frozen[f"{name} crystals"]
    assert all(each.reference for each in found)


def test_no_v2_system_shares_a_ternary_with_any_other():
    frontier, rediscovery, v1 = (
        set(tracks.hidden_systems([], name)) for name in ("frontier-v2", "rediscovery-v2-dev", "frontier-v1")
    )
    assert (len(frontier), len(rediscovery)) == (50, 48)
    v2 = frontier | rediscovery
    assert max(len({*one} & {*other}) for one in v2 for other in v1 | v2 if other != one) == 2


@pytest.mark.parametrize(
    ("name", "share"), [("rediscovery-v1", 0.25), ("rediscovery-v2", 0.5), ("rediscovery-v2-dev", 0.5)]
)
def test_enough_of_the_rediscovery_targets_have_no_template(name, share):
    systems = compose(name).systems
    with catalog.shipped_file("track", f"{listed.list_of(name)}.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if parse_system(row["system"]) in systems]
    marks = [row["has_template"] for row in rows if row["has_template"]]
    assert marks.count("no") >= len(marks) * share > 0
    assert {parse_system(row["system"]) for row in rows if row["has_template"]} == set(systems)


def test_rediscovery_names_the_entries_that_a_source_lacks():
    first = listed.read_list("rediscovery-v1", ("Ag", "O", "V"))[0]
    with pytest.raises(made.MadeError, match=rf"known=elements lacks {first.material_id} \({first.formula}\)"):
        select(("Ag", "O", "V"), "elements", (), 3, id_list="rediscovery-v1")
