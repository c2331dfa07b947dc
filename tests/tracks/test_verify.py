"""`made verify` on forged records of a small run with EMT, and on honest ones."""

import functools
import json
import operator
import random
import shutil

import ase.io
import pytest
from ase import Atoms
from ase.build import bulk
from helpers import EMT, POOLED, ROOT, b1, b2, l12, rattled

import made
from made.cli import main
from made.known import embedded
from made.report import tables
from made.report.pages import report_page

pytestmark = pytest.mark.slow

RECORD = "run/episodes/Scripted/Al-Ni/001.jsonl"
SCORES = ["discoveries", "msun", "audc", "hull_gain", "gap_closed", "gap_area", "recall", "hypervolume"]
# Only the player knows these, so the page shows them as they are told. No score may depend on them.
TOLD = {"cost", "seconds", "reason"}


class Scripted:
    """A discovery, one that sinks it, a vapour, a known crystal, a foreign element, and one that does not converge."""

    def propose(self, state):
        vapour = Atoms("AlNi", [[0, 0, 0], [0, 0, 2.4]], cell=[12, 12, 12], pbc=True)
        cells = [b1(a=5), b2(), vapour, l12(), bulk("Cu"), rattled(b2(a=3.4) * (2, 1, 1), 0.4, seed=1)]
        return rattled(cells[state.step - 1], 0.01, seed=int(state.rng.integers(1000)))


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verify")
    ase.io.write(folder / "known.extxyz", [bulk("Al", cubic=True), bulk("Ni", cubic=True), l12()])
    ase.io.write(folder / "reference.extxyz", [b2(), b1(a=5)])
    keys = {"known": folder / "known.extxyz", "reference": folder / "reference.extxyz", "tolerance": 1.0}
    keys |= {"oracle": {"type": "emt", "max_steps": 30, "fmax": 0.05}, "objectives": {"density": {"max": 20}}}
    keys |= {"budget": 6, "episodes": 2, "launcher": "debug", "policies": [Scripted], "out": folder / "run"}
    made.run(**EMT | keys)
    return folder


@pytest.fixture
def copy(played, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(played, tmp_path / "copy"))
    return tmp_path / "copy"


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def problems_after(path, change):
    change(lines := read(path))
    write(path, lines)
    return "\n".join(made.verify(path.parents[3]))


def places(value, place=()):
    """Of every value in some JSON, lists and objects included."""
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        yield (*place, key)
        yield from places(item, (*place, key))


def change(lines, place, rng):
    holder = functools.reduce(operator.getitem, place[:-1], lines)
    value = holder[place[-1]]
    if isinstance(value, dict | list) or rng.random() < 0.15:
        del holder[place[-1]]
    elif isinstance(value, bool):
        holder[place[-1]] = not value
    elif isinstance(value, int):
        holder[place[-1]] = value + rng.choice([-1, 1])
    elif isinstance(value, float):
        holder[place[-1]] = value + rng.choice([-0.3, 0.3])
    else:
        holder[place[-1]] = rng.choice([each for each in ("ok", "collapsed", "Ni", "paper", 1.0) if each != value])


def shown(folder):
    results = made.load_results(folder)
    return results.episodes[SCORES], report_page.page(results, tables.tables(results))


@pytest.mark.parametrize("count", [40, pytest.param(None, marks=pytest.mark.long)])
def test_a_change_of_any_one_field_fails_or_changes_no_score_and_no_page(copy, count, monkeypatch):
    monkeypatch.setattr(report_page, "SCRIPTS", ())  # megabytes that no record can change
    assert made.verify("run") == []
    assert {*made.load_results("run").queries["status"]} == {"ok", "exploded", "invalid", "unconverged"}
    write(copy / RECORD, read(copy / RECORD))  # with the spacing of the forgeries
    scores, html = shown("run")
    honest = (copy / RECORD).read_text()
    rng = random.Random(0)
    kinds = {}  # so that the many coordinates weigh no more than any other field
    for place in places(read(copy / RECORD)):
        kinds.setdefault(tuple(key for key in place if isinstance(key, str)), []).append(place)
    caught = 0
    missed = []
    for kind in rng.sample(list(kinds), count or len(kinds)):
        lines = list(map(json.loads, honest.splitlines()))
        change(lines, place := rng.choice(kinds[kind]), rng)
        write(copy / RECORD, lines)
        if main(["verify", "run"]):
            caught += 1
            continue
        forged_scores, forged_html = shown("run")
        if not forged_scores.equals(scores) or (forged_html != html and not TOLD & {*kind}):
            missed.append(place)
    assert not missed
    assert 0.3 < caught / (count or len(kinds)) < 0.9


def test_a_rejected_result_shows_no_property_as_none_is_checked(played):
    queries = made.load_results(played / "run").scored[0].record.queries
    assert {(query.status, *query.properties) for query in queries} == {
        ("ok", "density"),
        ("exploded",),
        ("invalid",),
        ("unconverged",),
    }


def unprice(lines):
    entry = lines[1]["entries"].pop()
    lines[1]["unpriced"].append({"label": entry["label"], "given": entry["given"], "reason": "it collapsed"})


def fail(lines):
    query = lines[3]["query"]
    query["evaluation"] |= {"status": "collapsed", "reason": "a false minimum", "crystal": None}
    query["evaluation"]["energy_per_atom"] = query["e_above_hull"] = query["formation_energy_per_atom"] = None
    query |= dict.fromkeys(["stable", "novel", "unique", "eligible"], False)


@pytest.mark.parametrize(
    ("forge", "message"),
    [
        (unprice, "is left off the hull"),
        (lambda lines: lines[1]["entries"].pop(), "its known set is not that of"),
        (lambda lines: lines[1].pop("reference"), "reference"),
        (fail, "query 2 (AlNi) is recorded as collapsed, and is ok"),
        (lambda lines: lines[2]["query"].update(e_above_hull=0.0123), "in e_above_hull"),
        (lambda lines: lines[2]["query"]["evaluation"]["properties"].update(density=1.0), "a density of 1.0"),
        (lambda lines: lines[-1]["measures"]["finds"][0].update(space_group=2), "stored measures of query 1"),
        (lambda lines: lines[-1]["measures"]["diversity"][2].update(formulas=9), "diversity is not true, in formulas"),
        (lambda lines: lines[2]["cost"].update(policy_seconds=-1.0), "-1.0 as its policy_seconds"),
        (lambda lines: lines[2]["query"]["evaluation"].update(seconds=float("nan")), "nan as its seconds"),
        (lambda lines: lines[2]["cost"].update(policy_seconds="none"), "none as its policy_seconds"),
        (lambda lines: lines[4]["query"]["evaluation"].update(reason=1.0), "1.0 as its reason"),
        (lambda lines: lines[0]["settings"].update(seed=None), "seed from 0 to None"),
        (lambda lines: lines[0]["provenance"]["trained_on"][0].update(seen=[]), "trained_on"),
    ],
)
def test_a_forgery_is_named(copy, forge, message):
    assert message in problems_after(copy / RECORD, forge)


def test_a_known_entry_that_is_passed_off_as_failed_is_seen_without_its_file(copy):
    def forge(lines):
        lines[0]["provenance"]["config"]["known"] = ["elsewhere.extxyz"]
        unprice(lines)

    assert "is left off the hull" in problems_after(copy / RECORD, forge)


def test_an_episode_copied_over_another(copy):
    def forge(lines):
        lines[1:] = read((copy / RECORD).with_name("000.jsonl"))[1:]

    assert "episode 1: it is a copy of Scripted on Al-Ni, episode 0" in problems_after(copy / RECORD, forge)


def test_episodes_from_two_versions_of_the_policys_code(copy):
    for name, version in (("000.jsonl", "first"), ("001.jsonl", "second")):
        lines = read(path := (copy / RECORD).with_name(name))
        lines[0]["provenance"]["code"] = {"helper.py": version}
        write(path, lines)
    assert "helper.py from first to second" in made.verify("run")[0]


def test_a_false_minimum_is_neither_passed_off_as_a_discovery_nor_a_discovery_as_one(tmp_path):
    class Hole:
        def propose(self, state):
            return [embedded.filled("C16", ("Se", "In")).crystal, b1("InSe", 5.9)][state.step - 1]

    keys = {"systems": "In-Se", "oracle": {"type": "sevennet-0", "optimiser": "bfgs"}, "max_atoms": 6, "budget": 2}
    for name, is_checked in (("on", True), ("off", False)):
        made.run(
            **EMT | keys | {"policies": [Hole], "launcher": "debug"}, reject_artefacts=is_checked, out=tmp_path / name
        )
        assert made.verify(tmp_path / name) == []
    checked, unchecked = (tmp_path / name / "episodes/Hole/In-Se/000.jsonl" for name in ("on", "off"))
    header = read(checked)[0]
    assert "query 1 (In2Se4) is not judged as recorded, in status" in problems_after(
        unchecked, lambda lines: lines[0].update(header)
    )
    assert "query 2 (InSe) is recorded as collapsed, and is ok" in problems_after(checked, fail)


def test_a_dropped_seed_or_episode(tmp_path):
    words = [*POOLED, "policies=[random]", "launcher=debug", f"out={tmp_path}"]
    assert main(["run", "--multirun", *words, "seed=0,1"]) == 0
    assert main(["run", "--multirun", *words, "seed=0,1", "episodes=2"]) == 0
    assert made.verify(tmp_path) == []
    next(tmp_path.glob("seed=0/episodes/*/*/001.jsonl")).unlink()
    shutil.rmtree(tmp_path / "seed=1")
    episode, seed = made.verify(tmp_path)
    assert "episode 1 of Sm-Y-Zr is missing" in episode and "the variant seed=1" in seed


@pytest.mark.parametrize("run", ["fea2598/run", "run-v2", "run-v3", "run-v4", "run-v1-llm", "candidates-v1"])
def test_runs_of_earlier_releases_are_verified(run):
    assert made.verify(ROOT / "tests/fixtures" / run) == []


@pytest.mark.parametrize("keys", [{"protocol": "paper"}, {"constraints": {"formulas": ["AlNi", "AlNi3"]}, "batch": 2}])
def test_honest_runs_under_other_rules_are_verified(tmp_path, keys):
    quick = {"policies": ["random"], "launcher": "debug", "oracle": {"type": "emt", "optimiser": "bfgs"}}
    made.run(**EMT | quick | keys, out=tmp_path)
    assert made.verify(tmp_path) == []
