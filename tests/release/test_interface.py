"""All that the last release's manual showed is still offered. `interface.py` wrote the JSON file from its code."""

import json
from pathlib import Path

import pytest
from release import interface

from made.csp import ablation
from made.csp import settings as csp
from made.envs.systems import SystemSet
from made.episodes import Rules
from made.episodes.objectives import Objective
from made.llm.settings import LlmSettings
from made.models.maskgxt import settings as maskgxt
from made.oracles.potentials.espresso import EspressoSettings
from made.oracles.settings import OracleSettings
from made.policies import registry
from made.rl import settings as rl
from made.runner.launchers.settings import Launcher
from made.runner.pool_building import PoolSettings
from made.runner.settings import Sweep

RELEASED = json.loads(Path(__file__).with_name("4138cc7.json").read_text())
# These are None, so that a track can supply them. A test below has what they are without one.
DISCOVERY = RELEASED["exported"]["made.envs:DiscoveryEnv"]["parameters"]
for argument in ("system", "oracle", "known"):
    DISCOVERY[argument][1] = "None"
DISCOVERY["arguments"] = DISCOVERY.pop("rules")  # the name after **, which no call uses
# The default that CHANGELOG.md says has changed.
RELEASED["keys"]["pool"]["known"] = "auto"
# The same defaults, which that release wrote as tuples of one name.
RELEASED["keys"]["policy active-search"]["filters"] = "unique"
RELEASED["keys"]["policy outside"]["selectors"] = "surrogate"
RELEASED["keys"]["policy expected-gain"] |= {"filters": "unique", "generators": "template"}
SETTINGS = {
    "run": Sweep,
    "oracle": OracleSettings,
    "espresso": EspressoSettings,
    "launcher": Launcher,
    "llm": LlmSettings,
    "objective": Objective,
    "pool": PoolSettings,
    "train maskgxt": maskgxt.MaskGxtTraining,
    "train rl": rl.AgentTraining,
    "csp predict": csp.PredictionSettings,
    "csp eval": csp.EvaluationSettings,
    "csp ablate": ablation.Ablation,
}


def assert_offers(now, released, where=""):
    """Mappings and lists may have grown, and anything else is equal."""
    if isinstance(released, dict):
        for key, value in released.items():
            assert key in now, f"{where} has lost {key}"
            assert_offers(now[key], value, f"{where} {key}")
    elif isinstance(released, list):
        assert set(released) <= set(now), where
    else:
        assert now == released, where


def assert_takes_the_same_calls(now, released):
    for name, (kind, default) in released.items():
        assert name in now and now[name][0] == kind, name
        assert default in (None, now[name][1]), name  # one that was required may gain a default
    positional = [name for name, (kind, _) in released.items() if kind == "POSITIONAL_OR_KEYWORD"]
    assert list(now)[: len(positional)] == positional
    for name in now.keys() - released.keys():
        kind, default = now[name]
        assert default is not None or kind.startswith("VAR_"), f"the new argument {name} needs a default"


@pytest.mark.parametrize("path", RELEASED["exported"])
def test_a_documented_name_imports_and_takes_the_same_arguments(path):
    now, released = interface.exported(path), RELEASED["exported"][path]
    assert_takes_the_same_calls(now["parameters"], released["parameters"])
    for name, parameters in released["members"].items():
        assert_takes_the_same_calls(now["members"][name], parameters)


@pytest.mark.parametrize("part", ["commands", "listed_names", "columns", "report_files", "environments"])
def test_it_is_all_still_there(part):
    assert_offers(getattr(interface, part)(), RELEASED[part], part)


def test_every_key_is_taken_with_its_released_default():
    built_in = {
        f"{kind} {name}": registry.find(kind, name) for kind in registry.BUILT_IN for name in registry.BUILT_IN[kind]
    }
    assert_offers(interface.keys(SETTINGS | built_in), RELEASED["keys"])


def test_an_environment_has_its_released_system_and_oracle_by_default():
    sweep = SystemSet({}, Rules, []).sweep
    assert (sweep.systems, sweep.oracle["model"], sweep.known) == ([("Mg", "Sn", "Sr")], "sevennet-l3i5", ["auto"])
