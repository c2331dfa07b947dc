"""The leaderboard and a paper's exports, on a track of three systems with EMT."""

import io
import shutil

import ase.io
import pandas as pd
import pytest
from ase import Atoms
from ase.build import bulk
from helpers import ROOT
from pages import accessibility_faults, at_phone_width, tab_to, too_wide_for_a_column
from search_cases import require_sandbox
from selenium.webdriver import ActionChains, Keys

import made
from made.cli import main
from made.config import catalog
from made.metrics import leaderboard, tracks

pytestmark = pytest.mark.slow

SYSTEMS = ["Au-Cu-Pd", "Au-Cu-Pt", "Cu-Pd-Pt"]
TRACK = f"""
{{track_format: 1, ranked_by: gap_area, systems: [{", ".join(SYSTEMS)}], oracle: emt, known: known.extxyz, withhold: 3,
  budget: 3, episodes: 1, seed: 0, max_atoms: 4, surrogate: null, surrogate_budget: 0}}
"""
POLICIES = """
from ase.build import bulk

def heusler(state):
    atoms = bulk("Cu", a=3.8, cubic=True)
    atoms.symbols[:2] = [each for each in state.elements if each != "Cu"]
    return atoms

class Learner:
    trained_on = "<b>my notes</b>"

    def propose(self, state):
        return heusler(state) if state.queries else state.known[0].crystal

class Late:
    def propose(self, state):
        return heusler(state) if state.step == 3 else state.known[0].crystal
"""


def run(folder, out, *policies, **keys):
    return made.run(
        str(folder / "alloys/track.yaml"), policies=list(policies), launcher="debug", out=folder / out, **keys
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The track ships the results of two policies and their twins."""
    folder = tmp_path_factory.mktemp("leaderboard")
    (folder / "alloys").mkdir()
    (folder / "alloys/track.yaml").write_text(TRACK)
    (folder / "policies.py").write_text(POLICIES)
    cell = bulk("Cu", a=3.8, cubic=True)
    symbols = ([*(each for each in system.split("-") if each != "Cu"), "Cu", "Cu"] for system in SYSTEMS)
    hidden = [Atoms(each, cell.positions, cell=cell.cell, pbc=True) for each in symbols]
    ase.io.write(folder / "alloys/known.extxyz", [*map(bulk, ["Au", "Cu", "Pd", "Pt"]), *hidden])
    run(folder, "first", *(f"{folder}/policies.py:{name}" for name in ("Learner", "Late")), blind=True)
    assert main(["leaderboard", f"{folder}/first", f"out={folder}/alloys/results"]) == 0
    return folder


@pytest.fixture(scope="module")
def mine(folder):
    policy = {"type": f"{folder}/policies.py:Learner", "name": "a_policy with a rather long name & 100%"}
    return run(folder, "mine", policy, blind=True)


def test_rows_are_ranked_by_the_tracks_own_score_with_what_the_loop_was_worth(folder):
    stored = leaderboard.shipped(str(folder / "alloys/track.yaml"))
    rows = leaderboard.standings(stored, "gap_area").set_index("policy")
    assert rows["gap_closed"][["Learner", "Late"]].tolist() == pytest.approx([1, 1], abs=1e-3)
    assert rows.index[0] == "Learner" and rows["blind_twin_of"]["Late (blind)"] == "Late"
    wanted = [[2 / 3, 0, 2 / 3], [1 / 3, 1 / 3, 0]]
    found = rows.loc[["Learner", "Late"], ["gap_area", "blind", "loop_worth"]].to_numpy().tolist()
    assert found == [pytest.approx(each, abs=1e-3) for each in wanted]
    texts = rows.loc["Learner", ["ahead_of", "trained_on", "library"]].tolist()
    assert texts == [
        "Late",
        "<b>my notes</b>",
        "known.extxyz",
    ]
    assert (rows["policy_cpu_seconds"] > 0).all() and not rows["reproduced"].any()
    curves = made.load_results(folder / "first").curves.query("policy == 'Learner'")
    assert leaderboard.curves(stored, "gap_closed")["Learner"].to_numpy().ravel() == pytest.approx(
        curves["gap_closed"], abs=1e-6
    )


def test_stored_texts_stay_as_they_are(folder, tmp_path):
    shutil.copytree(folder / "alloys", tmp_path / "alloys")
    stored = leaderboard.shipped(track := str(tmp_path / "alloys/track.yaml"))
    stored.loc[stored["policy"] == "Late", ["policy", "element_names"]] = "NA", "shown"
    stored.to_csv(tmp_path / "alloys/results/alloys.csv", index=False)
    rows = leaderboard.standings(leaderboard.shipped(track), "gap_area").set_index("policy")
    assert rows["element_names"][["NA", "Learner"]].tolist() == ["shown", ""]


def test_hoarding_the_libraries_of_a_run_gains_nothing(folder):
    assert run(folder, "hoarded", "probe-hoarding").episodes["gap_closed"].tolist() == [0, 0, 0]


def test_a_name_does_not_make_a_twin(folder):
    policies = [
        {"type": f"{folder}/policies.py:Learner"},
        {"type": f"{folder}/policies.py:Late", "name": "Learner (blind)"},
    ]
    board = run(folder, "named", *policies).leaderboard.set_index("policy")
    assert pd.isna(board["blind"]["Learner"]) and board["blind"]["Learner (shipped)"] == 0


def test_a_row_is_reproduced_only_if_its_code_got_the_score_again(folder, tmp_path, monkeypatch):
    require_sandbox()
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folder / "alloys", "alloys", ignore=shutil.ignore_patterns("results"))
    (tmp_path / "alloys/track.yaml").write_text(TRACK.replace(", ".join(SYSTEMS), SYSTEMS[0]))
    (tmp_path / "lost.py").write_text(POLICIES)
    run(tmp_path, "run", f"{folder}/policies.py:Learner", "./lost.py:Late")
    (tmp_path / "lost.py").unlink()
    assert main(["leaderboard", "run", "--reproduce", "out=board"]) == 0
    text = (tmp_path / "board/leaderboard.md").read_text()
    assert "| Learner | reproduced |" in text and "| Late | self-reported |" in text


@pytest.mark.parametrize("version", [1, 2])
def test_stored_results_of_each_version_open(folder, tmp_path, version):
    shutil.copytree(folder / "alloys", tmp_path / "alloys")
    shutil.copy(ROOT / f"tests/fixtures/track-results-v{version}.csv", tmp_path / "alloys/results/alloys.csv")
    stored = leaderboard.shipped(str(tmp_path / "alloys/track.yaml"))
    rows = leaderboard.standings(stored, "gap_closed")
    assert rows["gap_closed"][0] > 0 and not rows["reproduced"].any()
    assert bool(leaderboard.curves(stored, "gap_closed")) == (version > 1)


def test_the_page_says_the_task_the_systems_and_how_to_enter(folder, page):
    page.browser.get((folder / "alloys/results/index.html").as_uri())
    assert "Learner leads, with a self-reported gap area of 0.67" in page.find("#answer").text
    main_text = page.find("main").text
    assert "3 queries to emt" in main_text and "no pretrained potential" in main_text and "--reproduce" in main_text
    assert page.rows("alloys-systems") == [[system, "1", "0.67", "0.33"] for system in SYSTEMS]
    assert page.rows("alloys-entries")[0][1] == "<b>my notes</b>" and not page.texts("main b")
    headings = set(page.texts("[data-table=alloys] th")) - {"Policy"}
    assert {"Blind", "Loop's worth", "CPU s"} < headings <= set(page.texts("#columns dt"))
    curves = {trace["name"]: trace for trace in page.traces("alloys-curves")}
    assert curves["Learner"]["y"] == pytest.approx([0, 0, 1, 1], abs=1e-3)
    assert curves["Learner (blind)"]["y"] == [0] * 4 and curves["Learner (blind)"]["line"]["dash"] == "dash"
    assert [trace["y"][0] for trace in page.traces("alloys-cpu")] == pytest.approx([2 / 3, 1 / 3], abs=1e-3)
    saved = pd.read_csv(io.StringIO(page.download("[data-table=alloys] [data-save=csv]")))
    assert saved["Loop's worth low"].tolist() == [0.67, 0]
    assert not accessibility_faults(page.browser)


def test_a_verdict_stays_true_when_the_keyboard_sorts_the_table_at_390_px(folder, page):
    with at_phone_width(page.browser):
        page.browser.get((folder / "alloys/results/index.html").as_uri())
        assert page.traces("alloys-curves") and page.run("return document.documentElement.scrollWidth") == 390
        tab_to(page.browser, "[data-table=alloys] th button")
        ActionChains(page.browser).send_keys(Keys.ENTER).perform()
        assert [(row[0], row[-1]) for row in page.rows("alloys")] == [("Late", ""), ("Learner", "Late")]


def test_a_run_on_the_track_leads_with_its_score_beside_the_baselines_and_twins(mine):
    assert mine.leading_score == "gap_area" and {"Late", "Learner (blind)"} < {*mine.compare()["other"]}
    figure = mine.figure("curves")
    assert [text.get_text() for text in figure.legends[0].get_texts()][1:] == ["Learner", "Late", "blind twins"]
    assert [line.get_linestyle() for line in figure.axes[0].lines].count("--") == 3
    ranking = mine.figure("ranking").axes[0]
    assert len(ranking.get_yticklabels()) == 6 and ranking.get_xlabel().startswith("Gap area")


def test_the_figures_and_tables_fit_one_column_of_an_article(folder, mine, tmp_path):
    assert main(["report", f"{folder}/mine", "--export", "tex,pdf", "--out", str(tmp_path)]) == 0
    assert all(word in (tmp_path / "leaderboard.tex").read_text() for word in ("Late", "Blind", "Gap area"))
    tables = "".join(rf"\input{{{path.stem}}}" for path in tmp_path.glob("*.tex"))
    figures = "".join(rf"\noindent\includegraphics{{{name}}}\par" for name in ("curves", "ranking"))
    assert not too_wide_for_a_column(tmp_path, figures + tables)


@pytest.mark.parametrize("name", [name for name in catalog.names("track") if len(leaderboard.shipped(name))])
def test_the_shipped_results_are_whole_and_no_probe_gets_far(name):
    track = tracks.load(name)
    episodes = leaderboard.shipped(name)
    for _, own in episodes.groupby("policy"):
        assert set(zip(own["system"], own["episode"], strict=True)) == track.episodes
    means = episodes.groupby("policy")[track.ranked_by].mean()
    assert (means[means.index.str.startswith("probe-")] < means.max() / 4).all()


def test_the_manuals_leaderboard_is_that_of_the_shipped_results(tmp_path):
    for path in made.write_leaderboard(out=tmp_path)[2:]:
        assert path.read_text() == catalog.shipped_file("track", f"results/{path.name}").read_text()
    assert (tmp_path / "leaderboard.md").read_text() == (ROOT / "docs/leaderboard.md").read_text()
