"""Every public name is in the API reference, with a docstring whose example runs."""

import doctest
import importlib
import inspect
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from ase.build import bulk
from helpers import POOLED
from pymatgen.core import Structure
from release import interface
from search_cases import example_campaign

import made
import made.hull
from made.cli import main

pytestmark = pytest.mark.slow


def resolved(path):
    module, _, name = path.replace(":", ".").rpartition(".")
    return getattr(importlib.import_module(module), name)


PACKAGES = ["", ".csp", ".envs", ".envs.pools", ".hull", ".oracles", ".policies", ".rl", ".search", ".serve"]
PACKAGES += [".policies.parts"]
EXPORTED = [f"made{name}:{each}" for name in PACKAGES for each in importlib.import_module(f"made{name}").__all__]
PUBLIC = {
    each
    for each in map(resolved, [*EXPORTED, *interface.documented_names()])
    if (inspect.isclass(each) or inspect.isfunction(each)) and each is not made.policies.Formula
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    assert main(["run", *POOLED, f"out={folder}/results/example"]) == 0
    return folder


def test_the_reference_lists_every_public_name():
    assert set(map(resolved, interface.documented_names())) >= PUBLIC


@pytest.mark.parametrize("public", sorted(PUBLIC, key=lambda each: each.__module__ + each.__name__))
def test_a_docstring_names_its_arguments_and_its_example_runs(public, folder, monkeypatch):
    monkeypatch.chdir(folder)
    for name in inspect.signature(public).parameters if inspect.isfunction(public) else ():
        assert f"{name}: " in public.__doc__
    env = gymnasium.make("made/Discovery-v0", system="Al-Ni", oracle="emt", known="elements")
    env.reset(seed=0)
    names = {"made": made, "gymnasium": gymnasium, "np": np, "bulk": bulk, "Structure": Structure, "env": env}
    names |= {"Path": Path, "example_campaign": example_campaign}
    example = doctest.DocTestParser().get_doctest(public.__doc__, names | {public.__name__: public}, "", "", 0)
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted and not outcome.failed
