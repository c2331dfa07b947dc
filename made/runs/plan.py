"""Which episodes a folder is meant to hold, and how far each has come."""

import itertools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from made.crystals.systems import system_name
from made.runs import records
from made.runs.config import Sweep
from made.storage import write_files

FORMAT, VERSION, PLAN_FILE = "made-plan", 1, "plan.json"

Key = tuple[str, str, int]  # policy, system, episode


class Standing(NamedTuple):
    policy: str
    system: str
    episode: int
    queries: int
    budget: int
    failure: str

    @property
    def state(self) -> str:
        if self.queries >= self.budget:
            return "finished"
        return "failed" if self.failure else "begun" if self.queries else "waiting"


def episodes_of(sweep: Sweep) -> list[Key]:
    """Episode 0 of everything comes first, so that an unfinished sweep already compares all its policies."""
    order = itertools.product(range(sweep.episodes), map(system_name, sweep.systems), sweep.policies)
    return [(policy, system, episode) for episode, system, policy in order]


def write_plan(sweep: Sweep) -> None:
    plan = {"format": FORMAT, "version": VERSION, "budget": sweep.budget, "episodes": episodes_of(sweep)}
    write_files(sweep.out, {PLAN_FILE: json.dumps(plan).encode()})


def standings(out: Path, planned: Iterable[Key], budget: int) -> list[Standing]:
    found = {key: Standing(*key, 0, budget, "") for key in planned}
    for path in records.record_paths(out):
        (header, queries), failure = records.peek(path), records.last_failure(path)
        key = header.policy, header.system, header.episode
        found[key] = Standing(*key, queries, header.settings["budget"], failure)
    return list(found.values())


def stored_standings(out: Path) -> list[Standing]:
    """The plan is only a convenience: without it, what has begun is still listed."""
    try:
        plan = json.loads((out / PLAN_FILE).read_bytes())
        planned, budget = (
            [(policy, system, int(episode)) for policy, system, episode in plan["episodes"]],
            plan["budget"],
        )
    except (OSError, ValueError, KeyError, TypeError):
        planned, budget = [], 0
    return standings(out, planned, budget)
