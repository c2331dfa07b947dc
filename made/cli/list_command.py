"""`made list`"""

import inspect
from argparse import Namespace

from made.config import catalog
from made.known.sources import NAMED_SOURCES
from made.policies import registry


def main(arguments: Namespace) -> int:
    sections = {
        "Sweeps (made run NAME)": _files("sweep"),
        "Tracks (made run NAME)": _files("track"),
        "Tasks (task=NAME)": _files("task"),
        "Oracles (oracle=NAME, or a YAML file)": _files("oracle"),
        "Known sets (known=NAME, or a structure file or folder)": NAMED_SOURCES,
        "Launchers (launcher=NAME)": _files("launcher"),
        "Policies ('policies=[NAME,./file.py:Class]')": _files("policy") | _installed("policy"),
    }
    for kind in ("planner", "generator", "filter", "selector"):
        built_in = {name: inspect.getdoc(registry.find(kind, name)) or "" for name in registry.BUILT_IN[kind]}
        sections[registry.PLURALS[kind].capitalize()] = built_in | _installed(kind)
    width = max(len(name) for entries in sections.values() for name in entries)
    for title, entries in sections.items():
        print(title, *(f"  {name:{width}}  {summary}" for name, summary in entries.items()), "", sep="\n")
    return 0


def _files(kind: str) -> dict[str, str]:
    return {name: catalog.summary(kind, name) for name in catalog.names(kind)}


def _installed(kind: str) -> dict[str, str]:
    """Not imported: a plug-in may be slow to load, or broken."""
    return {name: f"Installed plug-in: {reference}" for name, reference in registry.installed(kind).items()}
