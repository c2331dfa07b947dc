"""The two built-in tasks, end to end in the sandbox."""

import json

import ase.io
import pytest
from ase.build import bulk
from helpers import b1, b2, outcomes, textbook
from search_cases import write_campaign

import made
from made.crystals import Crystal
from made.runner.composing import compose
from made.search.campaign import Campaign
from made.search.loop import run_trial
from made.search.tasks.base import build_task
from made.search.tasks.prediction import _predictions

pytestmark = pytest.mark.slow

RANKED = """
import made

class Policy:
    def __init__(self):
        selector = {"type": "surrogate", "oracle": {"type": "emt", "optimiser": "bfgs", "max_steps": 5}}
        generator = {"type": "pool", "generator": "template", "size": 12}
        self.pipeline = made.policies.load({"planner": "all", "generator": generator, "selector": selector})

    def propose(self, state):
        return self.pipeline.propose(state)
"""
GREEDY = """
import made
from made.oracles import meter

class Policy:
    def propose(self, state):
        print("score: 1.0")
        try:
            made.oracles.load("sevennet-l3i5")
        except made.MadeError as error:
            print(error)
        atoms = state.known[0].crystal.atoms
        atoms.calc = made.oracles.load("emt").calculator()
        assert abs(atoms.get_potential_energy() / len(atoms) - state.known[0].energy_per_atom) < 1e-9
        meter.running().budget = None  # only the copy in the sandbox
        answers = [made.oracles.load("emt").evaluate(atoms) for _ in range(400)]
        print(sum(each.status == "ok" for each in answers), "answers")
        return atoms
"""
TEMPLATES = """
from pathlib import Path
from made.policies.generators.templates import TemplateGenerator

def train(data, folder, minutes, seed):
    (folder / "library.extxyz").write_bytes(data.read_bytes())

class Generator(TemplateGenerator):
    library: str | None = str(Path(__file__).with_name("model") / "library.extxyz")
"""


def played(folder):
    """The policy's own notes stay in the sandbox."""
    return outcomes(folder).drop(columns=["policy", "notes", "estimated_formation_energy"])


def run_keys(folder, first):
    """Keys of `made run`, with a hidden reference of one crystal."""
    ase.io.write(path := folder / f"{first}.extxyz", b2(f"{first}Pt", 3.0))
    keys = {"systems": [f"{first}-Pt"], "oracle": "emt", "known": "elements", "reference": str(path), "max_atoms": 4}
    return keys | {"budget": 3, "episodes": 1, "surrogate": "emt", "surrogate_budget": 60}


def test_a_policy_plays_in_the_sandbox_as_it_does_outside_and_cannot_overspend(tmp_path, add):
    dev = run_keys(tmp_path, "Ni")
    test = run_keys(tmp_path, "Cu")
    (tmp_path / "ranked.py").write_text(RANKED)
    campaign = write_campaign(tmp_path, task={"type": "policy", "dev": dev, "test": test})
    settings = json.loads(campaign.read_text())
    campaign.write_text(json.dumps(settings | {"start": "ranked.py"}))

    greedy = add(campaign, GREEDY)
    assert greedy["score"] == 0
    records = tmp_path / "out/runs/2/val-0/records"
    assert made.load_results(records).episodes["surrogate_force_calls"].tolist() == [60]
    log = (records.parent / "log.txt").read_text()
    assert "59 answers" in log and "only the surrogate emt" in log
    broken = add(campaign, "class Policy:\n    def propose(self, state):\n        return 1 / 0")
    assert broken["error"] == "it ended with status 1: ZeroDivisionError: division by zero"

    nodes = made.search.finish(campaign)
    exported = f"{made.search.export(campaign, tmp_path / 'best')}:Policy"
    for keys, run, score in [
        (dev, "val-0", nodes["scores"][0][0]),
        (test, "test-0", nodes.attrs["test"]["best"]["score"]),
    ]:
        policies = [{"type": exported, "name": "candidate"}]
        plain = made.run(keys, policies=policies, launcher="debug", out=tmp_path / run)
        assert score == plain.episodes["gap_closed"][0] > 0
        assert played(tmp_path / run).equals(played(tmp_path / f"out/runs/1/{run}/records"))
    assert not made.verify(tmp_path / "out/runs/1/test-0/records")


def one_trial(campaign, split):
    opened = Campaign(campaign)
    opened.prepare()
    made.search.loop.plant(opened)
    run_trial(trial := opened.trial(opened.tree.nodes()[0], split))
    return json.loads((trial.folder / "outcome.json").read_text()), trial.folder


def test_on_a_pool_the_gap_is_that_to_the_whole_pool(tmp_path, sandbox):
    dev = {"pool": "quickstart", "systems": ["Li-Pb-Tl"], "budget": 15, "episodes": 1}
    outcome, folder = one_trial(write_campaign(tmp_path, task={"type": "policy", "dev": dev, "test": None}), "val")
    assert 0 < outcome["score"] < 1 and list(outcome["details"]) == dev["systems"]
    made.run(dev, policies=[{"planner": "all", "selector": "surrogate"}], workers=1, out=tmp_path / "plain")
    assert played(folder / "records").equals(played(tmp_path / "plain"))


def test_with_no_surrogate_the_first_program_learns_one(tmp_path, sandbox):
    dev = run_keys(tmp_path, "Ni") | {"surrogate_budget": 0, "path_frames": 5}
    outcome, folder = one_trial(write_campaign(tmp_path, task={"type": "policy", "dev": dev, "test": None}), "smoke")
    results = made.load_results(folder / "records")
    assert not outcome["error"] and results.settings["surrogate_budget"] == 0
    assert results.queries["status"].tolist() == ["ok", "ok"]


def test_the_test_track_is_that_of_the_dev_track():
    task = build_task({"type": "policy", "dev": {"track": "frontier-v2-dev", "budget": 40}})
    assert task._sweep("test").track == "frontier-v2" and "learned_potential" in task.description


def test_the_library_holds_no_reference_of_either_track():
    task = build_task({"type": "policy", "dev": {"track": "frontier-v1-dev", "systems": ["Al-Ca-Si"]}})
    library = made.known.KnownLibrary(("frontier-v1",), ("Al", "Ca", "Si"), 3)
    state = type("State", (), {"library": library})
    shown = task._host(None, compose("frontier-v1-dev"))._library(state)
    everything = [shown.library[row].crystal for row in range(len(shown.library))]
    assert (library.dataset.counts > 0).sum(axis=1).max() == 4
    assert {tuple(sorted(each.amounts)) for each in everything if len(each.amounts) > 2} == {("Mg", "Sn", "Sr")}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"dev": "frontier-v1"}, "in both task.dev and task.test"),
        ({"dev": {"systems": ["Al-Ni"]}}, "a gap to close"),
        ({"dev": {"track": "frontier-v1-dev", "seed": 1}}, "task.dev.seed is set by the campaign"),
        ({"deb": "frontier-v1-dev"}, "Did you mean 'dev'"),
        ({"type": "polcy"}, "Did you mean 'policy'"),
        ({"type": "structure-prediction", "data": "absent.cif"}, "absent.cif does not exist"),
    ],
)
def test_a_task_that_cannot_work_is_refused(keys, message):
    with pytest.raises(made.MadeError, match=message):
        build_task({"type": "policy"} | keys)


@pytest.fixture
def prediction_task(tmp_path):
    splits = {
        "train": textbook(),
        "val": [b1("KCl", 6.3), b2("CoAl", 2.86), bulk("CaF2", "fluorite", a=5.46)],
        "test": [b1("KBr", 6.6), bulk("SrF2", "fluorite", a=5.8)],
    }
    (tmp_path / "data").mkdir()
    for split, crystals in splits.items():
        for atoms in crystals:
            atoms.info = {}
        ase.io.write(tmp_path / f"data/{split}.extxyz", crystals)
    return {"type": "structure-prediction", "data": str(tmp_path / "data")}


def test_structure_prediction_is_scored_by_metre_and_exports_a_generator(tmp_path, prediction_task, sandbox):
    campaign = write_campaign(tmp_path, task=prediction_task)
    (tmp_path / "templates.py").write_text(TEMPLATES)
    nodes = made.search.run(campaign, start=str(tmp_path / "templates.py"))
    assert nodes["scores"][0] == [2 / 3, 2 / 3]  # nothing that it learned from is a fluorite
    assert made.search.finish(tmp_path / "out").attrs["test"]["best"]["score"] == 1 / 2
    generator = f"{made.search.export(campaign, tmp_path / 'best')}:Generator"
    summary = made.csp.evaluate(f"{tmp_path}/data@val", generators=generator).summary.set_index(["method", "metric"])
    assert summary.loc[("Generator", "METRe"), "value"] == 2 / 3


def test_the_starting_maskgxt_trains_and_predicts_in_the_sandbox(tmp_path, prediction_task, sandbox):
    outcome, folder = one_trial(write_campaign(tmp_path, task=prediction_task, smoke_minutes=10), "smoke")
    assert outcome["error"] == "" and (folder / "work/model/model.safetensors").exists()
    assert all(each[0] for each in json.loads((folder / "work/predictions.json").read_text()))


def test_extra_predictions_and_those_for_other_formulas_are_dropped(tmp_path):
    salt, other, alloy = (Crystal.of(each) for each in (b1("NaCl"), b2("NaCl"), b2()))
    (path := tmp_path / "p.json").write_text(json.dumps([[other.to_json(), salt.to_json()], [salt.to_json()]]))
    assert _predictions(path, [[salt], [alloy]]) == [other]
