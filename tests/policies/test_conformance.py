"""Every built-in passes the public checks, and the checks can fail."""

import re

import ase.io
import numpy as np
import pytest
from helpers import ROOT, b2, l12

from made import MadeError, policies
from made.config import catalog
from made.policies import registry

pytestmark = pytest.mark.slow

NEED_EXTRAS = {"symmetric", "chemeleon", "llm", "react", "agent", "replay"}  # checked in tests/extras, llm and rl
NEED_EXTRAS |= {"callable", "outside"}  # and in tests/serve
ARGUMENTS = {
    "active-search": {"relaxations": 4, "first_searches": 1},
    "expected-gain": {"force_calls": 60},
    "hull-gain": {"force_calls": 60},
    "blind": {"policy": "random"},
    "pool": {"scope": "formula"},
    "weighted": {"selectors": ["surrogate", "diversity"]},
    "pareto": {"selectors": ["surrogate", "random"]},
}


@pytest.mark.parametrize(
    ("kind", "name"),
    [(kind, name) for kind, names in registry.BUILT_IN.items() for name in names if name not in NEED_EXTRAS],
)
def test_built_in_components(kind, name, tmp_path):
    ase.io.write(tmp_path / "some.extxyz", [b2(), l12()])
    arguments = {"path": str(tmp_path / "some.extxyz")} if name == "files" else ARGUMENTS.get(name, {})
    getattr(policies, f"check_{kind}")({"type": name, **arguments})


@pytest.mark.parametrize(
    "name",
    [name for name in catalog.names("policy") if not re.search("adaptive|hull|edit|chemeleon|llm|orch|probe", name)],
)
def test_named_policies(name):
    policies.check_policy({"type": name, "generator": {"size": 12}})


def test_the_example_policy_and_the_default_pool():
    policies.check_policy(f"{ROOT}/policies/example.py:Substitute")
    policies.check_generator("pool")


def test_an_instance_that_keeps_state_is_checked_on_copies():
    class Growing:
        size = 2.8

        def propose(self, state):
            self.size += 0.1
            return b2(a=self.size)

    policies.check_policy(instance := Growing())
    assert instance.size == 2.8


def component(method, function):
    return type("Faulty", (), {method: staticmethod(function)})


@pytest.mark.parametrize(
    ("check", "faulty", "fault"),
    [
        (policies.check_policy, component("suggest", lambda state: b2()), "needs a method `propose`"),
        (policies.check_policy, component("propose", lambda state: "AlNi"), "not a sound crystal"),
        (policies.check_policy, component("propose", lambda state: b2("FeAl")), "is not made of"),
        (policies.check_policy, component("propose", lambda state: b2() * 2), "max_atoms"),
        (
            policies.check_policy,
            component("propose", lambda s: b2(a=3 + np.random.default_rng().random())),
            "state.rng",
        ),
        (policies.check_planner, component("plan", lambda state, space: []), "no formula"),
        (policies.check_planner, component("plan", lambda state, space: ["AlNi"]), "formulas like"),
        (policies.check_planner, component("plan", lambda state, space: [{"Al": 30, "Ni": 1}]), "not in the space"),
        (policies.check_generator, component("generate", lambda *_: [l12()]), "it made AlNi3"),
        (policies.check_filter, component("reject", lambda state, batch: [False] * len(batch)), "not a reason"),
        (policies.check_filter, component("reject", lambda state, batch: []), "0 verdicts"),
        (policies.check_selector, component("score", lambda state, batch: [np.nan] * len(batch)), "NaN"),
        (
            policies.check_selector,
            component("score", lambda state, batch: batch.reverse() or [0] * len(batch)),
            "changed",
        ),
    ],
)
def test_each_fault_is_caught(check, faulty, fault):
    with pytest.raises(AssertionError, match=fault):
        check(faulty)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("tempalte", "Did you mean 'template'"),
        ({"planner": "ucbb"}, "Unknown planner 'ucbb'. Did you mean 'ucb'"),
        ({"planer": "ucb"}, "Did you mean 'planner'"),
        ({"planner": {"type": "ucb", "exploraton": 2}}, "Did you mean 'planner.exploration'"),
        ({"generator": {"type": "pool", "size": 0}}, "generator.size=0 is not valid"),
        ({"generator": "files"}, "generator.path is missing"),
        ({"selector": {"type": "surrogate", "oracle": "mace"}}, "Did you mean 'mace-mp-0'"),
        ({"selector": {"type": "weighted", "selectors": ["random"], "weights": [1, 2]}}, "needs 1 numbers"),
        ({"selector": {"oracle": "emt"}}, "is not a selector"),
        ({"selector": "collections:Counter"}, "needs a method `score`"),
        ("template.surrogate", "module template, which is not installed.*made list"),
        ("./nowhere.py:Mine", "nowhere.py does not exist"),
        (f"{ROOT}/policies/example.py", "names no class"),
        (f"{ROOT}/policies/example.py:Substitue", "Did you mean 'Substitute'"),
        ({"type": f"{ROOT}/policies/example.py:Substitute", "withn": 1}, "Did you mean 'within'"),
    ],
)
def test_bad_policies_are_refused_by_name(spec, message):
    with pytest.raises(MadeError, match=message):
        policies.load(spec)
