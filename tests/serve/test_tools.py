"""The tools that `made play`, `made mcp` and the orchestrator share, on a track of one system."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import ase.io
import pytest
from ase.build import bulk
from helpers import ROOT, b2, l12
from scripted_llm import act

import made
from made import records
from made.io.text import crystal_from_text
from made.report.pages.episode_view import episode_view
from made.serve.outside_run import opened_run

pytestmark = pytest.mark.slow

TRACK = """
{track_format: 1, ranked_by: gap_area, systems: [Al-Ni], oracle: {type: sevennet-0, path_frames: 10},
  known: known.extxyz, withhold: 2, budget: 3, episodes: 1, seed: 0, max_atoms: 8, surrogate: null, surrogate_budget: 0}
"""
ON_TRACK = ["alloys/track.yaml", "replies=short", "out=out"]
SCREENED = ["systems=[Al-Ni]", "oracle=emt", "surrogate=emt", "known=elements", "max_atoms=8", "budget=3", "episodes=1"]
SCREENED += ["replies=short", "out=out"]
ESTIMATE = r"Candidate (\d+) \(.*\): (\w+) \S+, (\S+) \+- (\S+) eV/atom"
REAL_NAME = "(Al|Ni)(?![a-z])"


@pytest.fixture(autouse=True)
def track(in_a_new_folder):
    """The library is one crystal of two other elements."""
    Path("alloys").mkdir()
    Path("alloys/track.yaml").write_text(TRACK)
    known = [bulk("Al"), bulk("Ni"), b2(), l12(), bulk("CuPd", "cesiumchloride", a=3.0)]
    ase.io.write("alloys/known.extxyz", known)


def caller(run):
    return lambda tool, **arguments: run.handle(tool, arguments)


def test_the_state_gives_the_scoring_the_gain_that_is_scored_and_where_the_hull_is_sparse():
    with opened_run(["alloys/track.yaml", "budget=2", "replies=short", "out=out"]) as run:
        call = caller(run)
        first = call("state")["state"]
        assert "averaged over the queries" in first["scoring"] and first["hull_gain"] == 0
        assert first["hull"] == {"Al": 0, "Ni": 0} and first["sparse"] == ["AlNi"]
        reply = call("submit", structure="NiAl Pm-3m; Ni 1a; Al 1b")
        assert not re.search(r"\.\d{6}", json.dumps(reply)) and len(json.dumps(reply)) < 350
        assert sorted(call("state")["state"]["sparse"]) == ["Al3Ni", "AlNi3"]
        assert call("submit", structure="nothing")["results"][0]["status"] == "invalid"
    assert 0 < reply["state"]["hull_gain"] == pytest.approx(made.load_results("out").episodes["hull_gain"][0], abs=1e-5)


def test_screening_keeps_to_its_force_calls_and_gives_the_relaxed_crystal_on_the_present_hull():
    with opened_run([*SCREENED, "surrogate_budget=900"]) as run:
        call = caller(run)
        for text in ("AuCu", "Al9Ni"):
            assert f"Skipped {text}: " in call("generate", formulas=[text, "AlNi3"], count=1)["text"]
        call("add", structure="NiAl Pm-3m a=3.3; Ni 1a; Al 1b")
        left = call("screen", formula="AlNi3", force_calls=1)["surrogate_budget_left"]
        paused = call("screen", formula="AlNi", force_calls=2)
        assert paused["surrogate_budget_left"] == left - 2 and "still falling" in paused["text"]
        text = call("screen", formula="AlNi", details=True)["text"]
        number, formula, energy, deviation = re.search(ESTIMATE, text).groups()
        relaxed = made.oracles.load("emt").evaluate(b2(a=3.3)).crystal
        length = float(re.search(r"Cell (\S+)", text)[1])
        assert length == pytest.approx(relaxed.cell[0, 0], abs=0.01)
        (result,) = call("submit", candidate=int(number))["results"]
        assert formula == "AlNi" and abs(result["e_above_hull"] - float(energy)) < 0.005 < float(deviation)
    assert made.load_results("out").scored[0].record.queries[0].submitted.cell[0, 0] == pytest.approx(length, abs=0.001)


def test_an_estimate_follows_the_hull_as_it_moves():
    with opened_run([word.replace("emt", "sevennet-0") for word in SCREENED]) as run:
        call = caller(run)
        call("add", structure="NiAl Fm-3m; Ni 4a; Al 4b")
        before = float(re.search(ESTIMATE, call("screen")["text"])[3])
        (result,) = call("submit", structure="NiAl Pm-3m; Ni 1a; Al 1b")["results"]
        after = float(re.search(ESTIMATE, call("candidates")["text"])[3])
    assert after - before == pytest.approx(-result["formation_energy_per_atom"], abs=0.002) and before < 0 < after


def test_the_library_is_searched_and_each_edit_does_what_it_says():
    with opened_run(ON_TRACK) as run:
        call = caller(run)

        def edited(crystal, edit, **arguments):
            reply = call("edit", crystal=crystal, edit=edit, **arguments)
            return reply.get("error") or re.findall(r"Candidate \d+ \(\w+\): (\w+ \S+)", reply["text"])

        assert re.fullmatch(r"Candidate 1 \(.+\): AlNi Pm-3m", call("library", formula="AlNi")["text"])
        assert "no crystal with those counts" in call("library", formula="AlNi3")["text"]
        assert call("details", crystal=1)["text"].splitlines()[2].startswith("Al: 0 (")
        assert edited(1, "substitute", sites=[0], element="Ni") == ["Ni2 Im-3m"]
        assert edited(1, "remove", sites="Ni") == ["Al Pm-3m"]
        call("add", structure="AlNi3 P4/mmm a=3.55 c=3.7; Al 1a; Ni 1c; Ni 2e")
        assert edited(4, "to_supergroup") == ["AlNi3 Pm-3m"] and edited(4, "shake", deviation=0.3) == ["AlNi3 P1"]
        assert edited("Ni", "fill_hole", element="Al")[0].startswith("Al")
        for edit, others in {"supercell": {}, "to_subgroup": {}, "cross": {"other": "Ni"}}.items():
            assert len(set(edited(1, edit, count=8, **others))) > 1
        call("submit", candidate=1)
        assert edited("Q1", "remove", sites="Al") == ["Ni Pm-3m"]
        assert edited("Q1", "remove") == "remove needs `sites`."
        assert edited("Q1", "shake", element="Al") == "shake takes no `element`."
        assert "Use only Al, Ni" in edited("Q1", "fill_hole", element="Cu")
        assert "no relaxed crystal" in edited("Q2", "shake") and "no such candidate" in edited(1, "shake")


def test_the_example_client_plays_a_track_and_leaves_a_transcript_and_a_marked_row():
    subprocess.run([sys.executable, ROOT / "examples/play.py", "alloys/track.yaml", "out=out"], check=True)
    results = made.load_results("out")
    assert results.queries["status"].tolist() == ["ok"] * 3 and results.episodes["surrogate_force_calls"][0] == 0
    last = episode_view(results.scored[0], with_prompts=True)["transcript"][-1]
    assert last["step"] == 3 and re.search(f'(?s)> draw {{"count": 40}}.*learned.*{ESTIMATE}.*> submit', last["calls"])
    assert last["calls"] in made.transcript("out", query=3)
    made.write_leaderboard("out", out="board")
    assert "| agent | self-reported | yes, names shown |" in Path("board/leaderboard.md").read_text()


def test_no_reply_names_a_hidden_element_and_guessing_one_tells_nothing():
    with opened_run([*ON_TRACK, "hide_elements=true", "replies=full"]) as run:
        said = []

        def call(tool, **arguments):
            said.append(run.handle(tool, arguments))
            return said[-1]

        assert call("state", structures=True)["state"]["system"] == "Db-Rf"
        assert "DbRf Pm-3m" in call("library", formula="RfDb")["text"]
        assert "Skipped Db9Rf: it has 10 atoms" in call("generate", formulas=["Db9Rf", "Rf2", "Db3Rf"], count=1)["text"]
        assert "error" in call("state", paths=True) and "error" in call("edit", crystal="Rf", edit="remove", sites="Rf")
        assert "give the cell's lengths" in call("add", structure="DbRf 225; Db 4a; Rf 4b")["error"]
        call("draw", count=5)
        call("screen", details=True)
        call("details", crystal="Db")
        (result,) = call("submit", structure="DbRf 221 a=3; Db 1a; Rf 1b")["results"]
        assert crystal_from_text(result["relaxed"]).formula == "DbRf" and not {"energy_per_atom", "path"} & set(result)
        call("submit", best=True)
        assert "error of its last 1 estimate" in call("fit")["text"]
        assert not re.search(REAL_NAME, json.dumps(said)) and "known.extxyz" not in json.dumps(said)
        for tool, key, text in [("add", "structure", "{0} 225 a=4; {0} 4a"), ("library", "formula", "{0}Rf")]:
            replies = {call(tool, **{key: text.format(each)})["error"].replace(each, "") for each in ("Ni", "Cu")}
            assert len(replies) == 1
        assert call("submit", structure="Ni 225 a=3.5; Ni 4a")["results"][0]["status"] == "invalid"
    results = made.load_results("out")
    assert results.queries["formula"][0] == "AlNi" and results.leaderboard["element_names"].tolist() == ["hidden"]
    with pytest.raises(made.MadeError, match="hide_elements"), opened_run(ON_TRACK):
        pass
    with pytest.raises(made.MadeError, match="give the elements away"):
        opened_run([*SCREENED, "hide_elements=true", "constraints.require=[Al]", "out=other"]).__enter__()


def test_stand_ins_are_dealt_anew_in_each_episode():
    volumes = set()
    with opened_run([*SCREENED, "hide_elements=true", "budget=1", "episodes=6"]) as run:
        for _ in range(6):
            volumes.add(run.handle("details", {"crystal": "Rf"})["text"])
            run.handle("submit", {"structure": ""})
    assert len(volumes) == 2


def test_the_orchestrator_has_the_same_tools_and_is_not_told_hidden_names(llm):
    turn = [act("details", crystal="Rf"), act("edit", crystal="Rf", edit="remove", sites="Rf"), act("draw", count=6)]
    llm.script = [*turn, act("screen"), act("submit", best=True), act("submit", structure="?"), act("library")]
    llm.default = act("submit", structure="Db3Rf 221 a=3.8; Db 3c; Rf 1a")
    policy = "policies=[{type:llm-tools,hide_elements:true}]"
    results = made.run("alloys/track.yaml", policy, *llm.words, launcher="debug", out="out")
    assert results.episodes[["ok", "fallbacks"]].values.tolist() == [[3, 0]]
    assert re.search(ESTIMATE, llm.prompts[4]) and '"sparse": ["DbRf"]' in llm.prompts[0]
    assert not re.search(REAL_NAME, "".join(llm.prompts)) and results.leaderboard["element_names"][0] == "hidden"
    with pytest.raises(made.MadeError, match="use the policy llm-tools"):
        made.run("alloys/track.yaml", policy.replace("llm-tools", "orchestrator"), *llm.words, out="other")


def test_a_game_of_the_last_release_opens_and_goes_on(capsys):
    shutil.copytree(ROOT / "tests/fixtures/game-v3", "out")
    assert "> screen {}\n(The reply is not on record.)" in made.transcript("out")
    (before,) = (records.read(path).queries for path in records.record_paths(Path("out")))
    with opened_run([*SCREENED, "reject_artefacts=false", "mixed_valence=false"]) as run:
        assert run.handle("state", {})["state"]["step"] == 3
        assert run.handle("submit", {"candidate": 1})["done"]
    (after,) = (records.read(path).queries for path in records.record_paths(Path("out")))
    assert [each.submitted for each in after[:2]] == [each.submitted for each in before] and after[2].status == "ok"
    assert "did not repeat" not in capsys.readouterr().err


def test_the_page_shows_an_agents_calls_as_text(page):
    with opened_run([*SCREENED, "budget=1"]) as run:
        run.handle("submit", {"structure": "NiAl Pm-3m; Ni 1a; Al 1b", "reason": "<b>It is B2.</b>"})
    made.load_results("out").write_report("report")
    page.open(Path("report").absolute())
    (text,) = page.texts("#transcript pre")
    assert "<b>It is B2.</b>" in text and '"space_group": "Pm-3m"' in text and not page.texts("main b")
