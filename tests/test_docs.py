"""The manual's examples run as written, and its claims about the layout hold."""

import ast
import re
import shlex
import subprocess
import sys

import pytest
from helpers import ROOT, b2, made_command

import made
from made.csp import settings as csp
from made.launchers.settings import Launcher
from made.llm.settings import LlmSettings
from made.maskgxt import settings as maskgxt
from made.oracles.settings import OracleSettings
from made.policies import registry
from made.rl import settings as rl
from made.runs.config import Sweep, compose, compose_all
from made.runs.pool_building import PoolSettings

PAGES = [ROOT / "README.md", ROOT / "benchmarks/README.md", *sorted((ROOT / "docs").glob("*.md"))]
LAYERS = re.findall(r"(?m)^\| `made\.(\w+)` \|", (ROOT / "docs/development.md").read_text())


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / page).read_text())


def save_named_blocks(page, folder):
    for block in blocks(page, "(?:python|yaml)"):
        if named := re.match(r"# (\w+\.\w+)\n", block):
            (folder / named[1]).write_text(block)


def test_a_policy_and_a_selector_written_from_the_docs_run_in_two_workers(tmp_path):
    save_named_blocks("docs/policies.md", tmp_path)
    (command,) = blocks("docs/policies.md", "sh")
    made_command(*shlex.split(command)[1:], cwd=tmp_path)
    episodes = made.load_results(tmp_path / "results/mine").episodes
    assert "workers=2" in command and episodes.groupby("policy")["ok"].sum().to_dict() == {
        "SwapOneSite": 10,
        "dense-templates": 10,
    }


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, tmp_path):
    save_named_blocks(page, tmp_path)
    subprocess.run([sys.executable, "-c", blocks(page, "python")[-1]], cwd=tmp_path, check=True)


def test_the_sweeps_and_the_calculator_in_the_docs_are_valid(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_named_blocks("docs/sweeps.md", tmp_path)
    for line in blocks("docs/sweeps.md", "sh")[0].splitlines():
        words = shlex.split(line, comments=True)[2:]
        sweep = compose(None if "=" in words[0] else words.pop(0), words)
        assert all(registry.build("policy", spec) for spec in sweep.policies.values())
    (tmp_path / "lj.yaml").write_text(blocks("docs/oracles.md", "yaml")[0])
    assert made.oracles.load("lj.yaml").evaluate(b2()).status == "ok"


def test_every_setting_is_documented():
    components = [registry.find(kind, name) for kind, names in registry.BUILT_IN.items() for name in names]
    for pages, models in {
        "sweeps": [Sweep],
        "oracles": [OracleSettings],
        "policies language-models scoring": components,
        "language-models": [LlmSettings],
        "maskgxt": [maskgxt.Training],
        "structure-prediction": [csp.Prediction, csp.Evaluation],
        "reinforcement-learning": [rl.Training, PoolSettings],
        "clusters": [Launcher],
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


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    later = {f"made.{name}" for name in LAYERS[LAYERS.index(layer) + 1 :]}
    for path in (ROOT / "made" / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".") for alias in node.names]
                assert not {".".join(name.split(".")[:2]) for name in names} & later, path
