"""Tables and reports, from a stored run in format version 1."""

import json
import shutil
import subprocess
import sys

import matplotlib.image
import pandas as pd
import pytest
from helpers import QUICK, ROOT, started

import made
from made import records
from made.cli import main

STORED = ROOT / "tests/fixtures/run-v1"


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(STORED, tmp_path / "copy")


def edit_headers(folder, change, pattern="*"):
    for path in folder.glob(f"episodes/{pattern}/*/*.jsonl"):
        first, rest = path.read_text().split("\n", 1)
        change(header := json.loads(first))
        path.write_text(f"{json.dumps(header)}\n{rest}")


def test_a_version_1_run_opens_whole():
    """The script submits: nothing, rock-salt NiAl, L1₂ Ni₃Al (which sinks the rock salt), and B2 NiAl twice."""
    results = made.load_results(STORED)
    queries = results.queries.query("policy == 'Scripted'")
    assert queries["status"].tolist() == ["invalid", "ok", "ok", "ok", "ok"]
    assert queries["formula"].tolist() == ["", "AlNi", "AlNi3", "AlNi", "AlNi"]
    assert queries["discovery"].tolist() == [False, True, True, True, False]
    assert queries["final_discovery"].tolist() == [False, False, True, True, False]
    assert queries["formation_energy_per_atom"].iloc[3] == pytest.approx(-0.66, abs=0.05)
    curve = results.curves.query("policy == 'Scripted'")["discoveries"].tolist()
    episode = results.episodes.set_index("policy").loc["Scripted"]
    assert curve == [0, 0, 1, 1, 2, 2]
    assert episode[["discoveries", "msun", "audc", "ok", "invalid"]].tolist() == pytest.approx(
        [2, 0.4, 2 / 25 * 5, 4, 1]
    )
    assert results.unfinished[["policy", "queries"]].to_numpy().tolist() == [["Failing", 1]]
    assert results.diversity.query("policy == 'Scripted'")["structures"].tolist() == [3, 2, 2]


def test_the_columns_that_programs_rely_on():
    results = made.load_results(STORED)
    info = {"status", "reason", "energy_per_atom", "formation_energy_per_atom", "e_above_hull", "oracle_seconds"}
    assert {"policy", "system", "episode", "step", "formula", "stable", "novel", "unique", "discovery"} | info <= {
        *results.queries
    }
    assert {"policy", "system", "episode", "discoveries", "msun", "audc", "af", "ef"} <= {*results.episodes}


def test_metrics_need_no_model():
    script = f"""
import sys, made
results = made.load_results({str(STORED)!r})
assert len(results.summary) == 2 and len(results.diversity)
assert not {{"torch", "sevenn", "made.oracles.potentials.sevennet"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_sweep_scores_what_the_environment_rewards(tmp_path):
    main(["run", *QUICK, "policies=[template]", "budget=8", "episodes=2", "seed=4", f"out={tmp_path}"])
    results, env, policy = made.load_results(tmp_path), started(budget=8, max_atoms=6), made.policies.load("template")
    env.reset(seed=4, options={"episode": 1})
    rewards = pd.Series([env.step(policy.propose(env.state))[1] for _ in range(8)])
    assert results.curves.query("episode == 1 and step > 0")["discoveries"].tolist() == rewards.cumsum().tolist()
    assert rewards.sum() == results.episodes["discoveries"][1] > 0
    assert results.summary["audc_se"][0] == pytest.approx(abs(results.episodes["audc"].diff()[1]) / 2)
    assert results.episodes["af"].isna().all() and set(results.episodes["af_note"]) == {"no baseline"}


def test_another_baseline_and_the_papers_convention():
    found = made.load_results(STORED).episodes.groupby("policy")["discoveries"].mean()
    for convention in ("pooled", "paper"):
        summary = made.load_results(STORED, baseline="Scripted", convention=convention).summary.set_index("policy")
        assert summary.loc["Scripted", ["af", "ef"]].tolist() == [1, 1]
        assert summary.loc["random", "ef"] == pytest.approx(found["random"] / 2)
    with pytest.raises(made.MadeError, match="Did you mean 'random'"):
        made.load_results(STORED, baseline="randm")


def test_the_baselines_own_interval_is_one_even_with_a_barren_system(copy):
    for path in list(copy.glob("episodes/*/Al-Ni/*.jsonl")):
        text = path.read_text().replace('"eligible":true', '"eligible":false').replace("Ni", "Pd")
        path.parent.with_name("Al-Pd").mkdir()
        (path.parent.with_name("Al-Pd") / path.name).write_text(text)
    summary = made.load_results(copy).summary.set_index("policy")
    assert summary.loc["random", ["systems", "ef", "ef_low", "ef_high"]].tolist() == [2, 1, 1, 1]
    assert summary.loc["Scripted", ["ef", "ef_low", "ef_high"]].tolist() == [2, 0, float("inf")]


def test_the_report_has_a_table_and_curves_and_names_stay_text(copy, capsys):
    name = "=SUM(1) [bold]$\\x$ _a"
    edit_headers(copy, lambda header: header.update(policy=name), "Scripted")
    assert main(["report", str(copy)]) == 0
    assert name in capsys.readouterr().out and "not scored: 1 of Failing" in (copy / "report/summary.txt").read_text()
    assert matplotlib.image.imread(copy / "report/curves.png").std() > 0.05
    for table in ("summary", "episodes", "curves", "diversity"):
        assert f"'{name}" in set(pd.read_csv(copy / f"report/{table}.csv")["policy"])


def test_a_run_with_nothing_finished_still_reports(copy):
    for policy in ("random", "Scripted"):
        shutil.rmtree(copy / "episodes" / policy)
    assert main(["report", str(copy)]) == 0 and made.load_results(copy).episodes.empty


def test_runs_are_ranked_together_only_if_they_are_comparable(copy):
    assert "random (copy)" in set(made.load_results(STORED, copy).summary["policy"])
    edit_headers(copy, lambda header: header["settings"].update(protocol="paper"))
    results = made.load_results(STORED, copy)
    assert "differ in protocol" in results.warnings[0] and len(results.comparisons) == 2
    assert results.summary["policy"].tolist()[::2] == ["Scripted (protocol=paper)", "Scripted (protocol=strict)"]


def test_damaged_and_newer_records_are_named(copy):
    path = records.record_path(copy, "Scripted", "Al-Ni", 0)
    lines = path.read_text().splitlines(keepends=True)
    for damaged in ([*lines[:3], lines[3][:50] + "\n", *lines[4:]], lines[:3] + lines[4:]):
        path.write_text("".join(damaged))
        with pytest.raises(made.MadeError, match=r"000\.jsonl is damaged at line 4"):
            made.load_results(copy)
    edit_headers(copy, lambda header: header.update(version=records.episodes.VERSION + 1))
    with pytest.raises(made.MadeError, match="Upgrade MADE"):
        made.load_results(copy)
