"""The manual's examples run as written, and its links and figures are right."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import ROOT, b2, run_notebook
from pymatgen.core import Composition

import made
from made.cli import main
from made.csp import settings as csp
from made.llm.settings import LlmSettings
from made.models.maskgxt import settings as maskgxt
from made.oracles.potentials.espresso import EspressoSettings
from made.oracles.settings import OracleSettings
from made.policies import registry
from made.rl import settings as rl
from made.runner.composing import compose, compose_all
from made.runner.launchers.settings import Launcher
from made.runner.pool_building import PoolSettings
from made.runner.settings import Sweep
from made.search.campaign import CampaignSettings, Stage
from made.search.tasks.prediction import PredictionTaskSettings
from made.shortlists.settings import ShortlistSettings

pytestmark = pytest.mark.slow

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("benchmarks/*.md")), *sorted(ROOT.glob("docs/*.md"))]
USES = ("run-a-sweep", "plug-in-a-policy", "reinforcement-learning", "reports", "find-a-crystal")


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / page).read_text())


def save_named_blocks(page, folder):
    for block in blocks(page, "(?:python|yaml)"):
        if named := re.match(r"# (\w+\.\w+)\n", block):
            (folder / named[1]).write_text(block)


def run_example(code):
    exec(code, {"__name__": "__main__"})


def follow(page, folder, monkeypatch):
    """Do all that a page says, in its order."""
    save_named_blocks(page, folder)
    monkeypatch.chdir(folder)
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *words = shlex.split(line)
        assert program == "made" and main(words) == 0, line
    for block in blocks(page, "python")[-1:]:
        run_example(block)


@pytest.mark.long
def test_run_a_sweep(tmp_path, monkeypatch):
    follow("docs/run-a-sweep.md", tmp_path, monkeypatch)
    assert len(made.load_results("results/sweep").episodes) == 4
    assert made.load_results("results/light").episodes["hypervolume"].max() > 0


def test_plug_in_a_policy(tmp_path, monkeypatch):
    follow("docs/plug-in-a-policy.md", tmp_path, monkeypatch)
    sound = made.load_results("results/mine").episodes.groupby("policy")["ok"].sum()
    assert sound.to_dict() == {"SwapOneSite": 10, "dense-templates": 10}


@pytest.mark.long
def test_train_an_agent(tmp_path, monkeypatch):
    follow("docs/reinforcement-learning.md", tmp_path, monkeypatch)
    assert set(made.load_results("results/rl").summary["policy"]) == {"random", "mine"}
    assert (tmp_path / "results/agent/curve.png").exists()


@pytest.mark.long
def test_compare_curves(tmp_path, monkeypatch):
    follow("docs/reports.md", tmp_path, monkeypatch)
    for file in (
        "results/comparison/index.html",
        "results/tight/ranking.tex",
        "results/tight/curves.pdf",
        "curves.pdf",
    ):
        assert (tmp_path / file).exists()


@pytest.mark.long
def test_each_first_entry_plays_the_track(tmp_path, monkeypatch):
    """The page's commands, cut down to two queries on one system."""
    monkeypatch.chdir(tmp_path)
    for folder in ("policies", "examples"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    commands = re.findall(
        r"(?m)^    ((?:cp|made run|made train|python) .*)", (ROOT / "docs/first-entry.md").read_text()
    )
    for number, command in enumerate(commands):
        if command.startswith("made train"):
            command += (
                " 'systems=[Al-Ni]' known=elements budget=4 max_atoms=6 steps=32 envs=2 rollout_steps=16 batch_size=16"
            )
        elif not command.startswith("cp"):
            command += f" 'systems=[Ag-Cu-O]' budget=2 out=run{number}"
        subprocess.run(["sh", "-ec", command], env=os.environ | {"PATH": path}, check=True)
    runs = [made.load_results(folder).episodes for folder in tmp_path.glob("run*")]
    assert len(runs) == 3 and all(each["ok"].sum() > 0 and each["gap_closed"].notna().all() for each in runs)


@pytest.mark.long
def test_the_tutorial(tmp_path):
    outputs = run_notebook(ROOT / "docs/tutorial.ipynb", tmp_path)
    gains = made.load_results(tmp_path / "results/tutorial").summary.set_index("policy")["gap_closed"]
    assert gains["substitute"] > gains["scatter"] and (tmp_path / "curves.pdf").exists()
    assert all("image/png" in each[-1]["data"] for each in outputs[-3:])


@pytest.mark.long
def test_find_a_crystal(tmp_path, monkeypatch):
    follow("docs/find-a-crystal.md", tmp_path, monkeypatch)
    queries = [Composition(formula) for formula in made.load_results("results/chlorides").queries["formula"]]
    assert len(queries) == 3 and all(len(each) == 3 and each["Li"] + 3 * each["In"] == each["Cl"] for each in queries)
    assert {"LiCl", "InCl3"} <= set(pd.read_csv("shortlist/competing.csv").query("e_above_hull == 0")["formula"])
    table = pd.read_csv("shortlist/shortlist.csv")
    (best,) = table.to_dict("records")
    assert best["oxidation_states"] == "Li+1 In+3 Cl-1" and best["e_above_hull"] < 0.05
    assert "LiCl" in best["decomposition"] and "InCl3" in best["decomposition"]
    manual = (ROOT / "docs/shortlist.md").read_text()
    assert not [column for column in table if f"`{column}`" not in manual]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") and page.stem not in {*USES, "agents"}],
    ids=lambda page: page.name,
)
def test_the_other_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_example(blocks(page, "python")[-1])


@pytest.mark.parametrize("number", range(len(blocks("docs/agents.md", "python"))))
def test_each_way_to_play_runs(number, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stderr", sys.__stderr__)  # MCP's client hands it to the server's process
    run_example(blocks("docs/agents.md", "python")[number])


def test_the_calculator_and_the_targets_in_the_docs_are_valid(tmp_path):
    (tmp_path / "lj.yaml").write_text(blocks("docs/oracles.md", "yaml")[0])
    assert made.oracles.load(tmp_path / "lj.yaml").evaluate(b2()).status == "ok"
    (tmp_path / "targets.yaml").write_text(blocks("docs/scoring.md", "yaml")[0])
    assert list(compose(str(tmp_path / "targets.yaml")).objectives) == ["density", "bulk_modulus", "lithium"]


def test_the_worked_search_opens_and_has_the_scores_that_its_page_gives(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    (commands,) = blocks("docs/search.md", "sh")
    subprocess.run(["sh", "-ec", commands], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    page = (ROOT / "docs/search.md").read_text()
    nodes = made.search.show(tmp_path / "results/example")
    assert f"a campaign of {len(nodes)} nodes" in page and (nodes["verdict"] == "confirmed").sum() == 1
    for role, tested in nodes.attrs["test"].items():
        node = tested["node"]
        assert f"| Node {node}, the {role} | {nodes['score'][node - 1]:.2f} | {tested['score']:.2f} |" in page
    assert hasattr(made.policies.load(f"{tmp_path}/results/example-best/program.py:Policy"), "propose")


def test_every_setting_is_documented():
    components = [registry.find(kind, name) for kind, names in registry.BUILT_IN.items() for name in names]
    for pages, models in {
        "config": [Sweep],
        "oracles": [OracleSettings],
        "dft": [EspressoSettings],
        "policies language-models scoring agents hull-search maskgxt": components,
        "language-models": [LlmSettings],
        "maskgxt": [maskgxt.MaskGxtTraining],
        "structure-prediction": [csp.PredictionSettings, csp.EvaluationSettings],
        "reinforcement-learning": [rl.AgentTraining, PoolSettings],
        "clusters": [Launcher],
        "shortlist": [ShortlistSettings],
        "search": [CampaignSettings, Stage, PredictionTaskSettings],
    }.items():
        text = "".join((ROOT / f"docs/{page}.md").read_text() for page in pages.split())
        keys = {key for model in models for key in model.model_fields} - {"model", "name", "out"}
        assert not [key for key in keys if not re.search(rf"(`|`launcher\.|\n){key}\b", text)], pages


@pytest.mark.parametrize(("page", "file"), [("clusters", "grid.yaml"), ("language-models", "agent.yaml")])
def test_the_other_sweep_files_in_the_docs_are_valid(page, file, tmp_path):
    save_named_blocks(f"docs/{page}.md", tmp_path)
    for sweep in compose_all(str(tmp_path / file))[1]:
        assert all(registry.build("policy", spec) for spec in sweep.policies.values())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
