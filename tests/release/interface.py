"""What the manual shows, as plain data. To pin a release, save `describe(...)` of it as JSON beside this file."""

import argparse
import dataclasses
import importlib
import inspect
import re
import tempfile
from pathlib import Path

import gymnasium

import made
from made import cli

FIXTURES = Path(__file__).parents[1] / "fixtures"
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


def documented_names():
    """Those of the manual's API reference, as 'module:name'. Where a name is defined is private."""
    text = "".join(page.read_text() for page in (Path(made.__file__).parents[1] / "docs/reference").glob("*.md"))
    return sorted(f"{module}:{name}" for module, name in re.findall(r"(?m)^::: (\S+)\.(\w+)$", text))


def commands():
    (action,) = [each for each in cli._parser()[0]._actions if isinstance(each, argparse._SubParsersAction)]
    return {
        name: {" ".join(each.option_strings) or each.dest: list(each.choices or []) for each in parser._actions}
        for name, parser in action.choices.items()
    }


def listed_names():
    """Sweeps, tasks, oracles, known sets, launchers, policies and components."""
    return {kind: list(names) for kind, names in made.available().items()}


def columns():
    results = made.load_results(FIXTURES / "run-v2")
    return {name: list(getattr(results, name).columns) for name in TABLES}


def report_files():
    with tempfile.TemporaryDirectory() as folder:
        written = made.load_results(FIXTURES / "run-v2").write_report(folder, ["all"])
        return sorted(path.relative_to(folder).as_posix() for path in written)


def environments():
    live = {"system": "Al-Ni", "oracle": "emt", "known": "elements"}
    arguments = {"made/Discovery-v0": live, "made/Edit-v0": live}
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
    return parts | {"exported": {path: exported(path) for path in documented_names()}, "keys": keys(models)}
