"""What a release offers, as plain data. To pin a new release, save `describe(...)` of it as JSON beside this file."""

import argparse
import dataclasses
import importlib
import inspect
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium

import made
from made import cli

FIXTURES = Path(__file__).parents[1] / "fixtures"
PACKAGES = [
    "made",
    "made.search",
    *(f"made.{name}" for name in ["analysis", "csp", "envs", "hull", "measures", "oracles", "policies", "pools"]),
]
TABLES = [
    "queries",
    "episodes",
    "curves",
    "summary",
    "comparisons",
    "discoveries",
    "newness",
    "diversity",
    "unfinished",
]
# Their docstrings name what is public; the rest of their members never was.
ONLY_THESE_MEMBERS = {"ReplayPool": {"systems", "candidates"}}


def parameters(function):
    """Each parameter's kind and default, in order."""
    return {
        name: [each.kind.name, None if each.default is each.empty else repr(each.default)]
        for name, each in inspect.signature(function).parameters.items()
    }


def members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("made")]
    names = {name for base in ours for name in vars(base)}
    names |= {field.name for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    names = {name for name in names if not name.startswith("_")} & ONLY_THESE_MEMBERS.get(cls.__name__, names)
    found = {name: getattr(cls, name, None) for name in sorted(names)}
    return {
        name: parameters(each) if inspect.isroutine(each) and callable(each) else {} for name, each in found.items()
    }


def exported(path):
    """The object at 'module:name', with its arguments and members."""
    module, name = path.split(":")
    value = getattr(importlib.import_module(module), name)
    if inspect.isclass(value) and value.__module__.startswith("made"):
        takes_arguments = dataclasses.is_dataclass(value) or issubclass(value, gymnasium.Env)
        return {"members": members(value), "parameters": parameters(value.__init__) if takes_arguments else {}}
    return {"members": {}, "parameters": parameters(value) if inspect.isfunction(value) else {}}


def import_paths():
    """Each exported name in its package, and in the module that defines it."""
    paths = {spec.entry_point for name, spec in gymnasium.registry.items() if name.startswith("made/")}
    for package in map(importlib.import_module, PACKAGES):
        for name in package.__all__:
            homes = {package.__name__, getattr(getattr(package, name), "__module__", "")}
            paths |= {f"{home}:{name}" for home in homes if home.startswith("made")}
    return sorted(paths | {"made.cli:main", "made:__version__"})


def commands():
    (action,) = [each for each in cli._parser()[0]._actions if isinstance(each, argparse._SubParsersAction)]
    return {
        name: {" ".join(each.option_strings) or each.dest: list(each.choices or []) for each in parser._actions}
        for name, parser in action.choices.items()
    }


def listed_names():
    """Sweeps, tasks, oracles, known sets, launchers, policies and components."""
    text = subprocess.run([sys.executable, "-m", "made", "list"], capture_output=True, text=True, check=True).stdout
    sections = [section.splitlines() for section in text.strip().split("\n\n")]
    return {re.match(r"\w+", title)[0]: [line.split()[0] for line in lines] for title, *lines in sections}


def columns():
    results = made.load_results(FIXTURES / "run-v2")
    return {name: list(getattr(results, name).columns) for name in TABLES}


def report_files():
    with tempfile.TemporaryDirectory() as folder:
        written = made.load_results(FIXTURES / "run-v2").write_report(folder, ["all"])
        return sorted(path.relative_to(folder).as_posix() for path in written)


def environments():
    arguments = {"made/Discovery-v0": {"system": "Al-Ni", "oracle": "emt", "known": "elements"}}
    found = {}
    for name in [name for name in gymnasium.registry if name.startswith("made/")]:
        env = gymnasium.make(name, **arguments.get(name, {"pool": "quickstart"}))
        env.reset(seed=0)
        found[name] = {
            "actions": str(env.action_space),
            "observations": {key: str(space) for key, space in env.observation_space.items()},
            "info": sorted(env.step(None)[4]),
            "columns": list(getattr(env.unwrapped, "columns", [])),
        }
    return found


def keys(models):
    """The settings of each group, with the defaults that are plain values."""

    def default(field):
        return field.default if isinstance(field.default, int | float | str | None) else "not a plain value"

    return {group: {key: default(each) for key, each in model.model_fields.items()} for group, model in models.items()}


def describe(models):
    parts = {each.__name__: each() for each in (commands, listed_names, columns, report_files, environments)}
    return parts | {"exported": {path: exported(path) for path in import_paths()}, "keys": keys(models)}
