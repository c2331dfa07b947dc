"""`oracle="fast"`: for each system, a learned potential that was fitted to the real oracle and is kept in the cache."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from filelock import FileLock

from made import oracles
from made._utils import cache_folder, digest, tracked
from made.crystals import System, system_name, why_not_solid
from made.episodes import Episode, Rules
from made.errors import MadeError
from made.hull import Hull
from made.io import Listing
from made.known import KnownSet, fingerprint
from made.oracles import Evaluation, Oracle, learned, meter
from made.policies.edit_agents import RandomEdits

NAME = "fast"
VERSION = 1  # part of the cache's key: raise it when a fit can change
FRAMES = 10  # of each known crystal's relaxation, unless the real oracle has its own number
TEACHING = {"optimiser": "bfgs", "max_steps": 1, "path_frames": 2}
RELAXING = {"fmax": 0.08, "max_steps": 200}
ROUNDS = 5
QUERIES = 70  # in a round
CHECKED_WITHIN = 0.05  # eV/atom of the known hull


class FastOracle(Oracle):
    """A learned potential relaxes each crystal. A result that could matter has its energy from one real force call.

    So the fit's false minima earn nothing, and nothing lies lower than the real oracle allows.
    """

    def __init__(self, potential: Oracle, real: Oracle, known_hull: Hull) -> None:
        self._parts = potential, real, known_hull
        settings = potential.settings.model_copy(update={"corrections": real.settings.corrections})
        super().__init__(NAME, settings, dataclasses.replace(potential._potential, identity=None, batch=None))

    @functools.cached_property
    def uncorrected(self) -> Oracle:
        """The corrections are in the fit, and no answer is cached."""
        return self

    def evaluate(self, structure: object) -> Evaluation:
        potential, real, known_hull = self._parts
        result = potential.evaluate(structure)
        if result.crystal is None or why_not_solid(result.crystal):  # most often the fit's fault, far from its frames
            result = potential.in_fixed_cell.evaluate(structure)
        if result.crystal is None or known_hull.e_above_hull(result.crystal, result.energy_per_atom) > CHECKED_WITHIN:
            return result
        check = real.without_relaxing.evaluate(result.crystal)
        if check.energy_per_atom is None:
            return check
        return dataclasses.replace(
            result, energy_per_atom=check.energy_per_atom, seconds=result.seconds + check.seconds
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return FastOracle, self._parts


def split(oracle: object) -> tuple[bool, object]:
    """Whether it is `fast` or `{type: fast, of: ORACLE}`, and the real oracle if one is named."""
    settings = oracle if isinstance(oracle, dict) else {"type": oracle}
    if settings.get("type") != NAME:
        return False, oracle
    if others := settings.keys() - {"type", "of"}:
        raise MadeError(f"The fast oracle has no key {min(others)!r}. Give the real oracle and its settings as `of`.")
    return True, settings.get("of")


def with_frames(real: Oracle, systems: Sequence[System]) -> Oracle:
    """The real oracle, as it relaxes the known sets that a fit starts from."""
    if real.cache_key is None:
        raise MadeError(
            "The fast oracle is fitted to a potential that has a name, such as './file.py:Class'. Name one."
        )
    for system in systems:
        learned.require_size(system)
    return real if real.settings.path_frames else real.with_settings(path_frames=FRAMES)


def fitted(real: Oracle, known: KnownSet, max_atoms: int, path_frames: int | None) -> FastOracle:
    """It never sees a reference."""
    name = system_name(known.system)
    content = fingerprint([Listing(entry.label, entry.given) for entry in known.entries])
    path = cache_folder("fast-oracles") / f"{name}-{digest([VERSION, real.cache_key, content, max_atoms])}.safetensors"
    settings = RELAXING | {"pressure": real.settings.pressure}
    with FileLock(path.with_suffix(".lock")), meter.unmetered():  # of a vector's processes, one fits it
        if not path.exists():
            potential = oracles.fit([frame for entry in known.entries for frame in entry.path], **settings)
            teacher = real.with_settings(**TEACHING)
            rules = Rules(budget=QUERIES, max_atoms=max_atoms)
            for index in tracked(f"Fitting the fast oracle of {name}", range(ROUNDS)):
                episode = Episode(known, rules, 0, index, matcher=lambda new, old: False)
                potential = potential.refit(_corrections(potential, teacher, episode))
            potential.save(path)
    return FastOracle(oracles.load("learned", weights=str(path), path_frames=path_frames, **settings), real, known.hull)


def _corrections(potential: Oracle, teacher: Oracle, episode: Episode) -> list[Any]:
    """The teacher's frames from wherever the potential takes random edits."""
    policy = RandomEdits(candidates=8)
    frames = []

    def evaluate(crystal: object) -> Evaluation:
        answer = teacher.evaluate(potential.evaluate(crystal).crystal or crystal)
        frames.extend(answer.path)
        return answer

    while episode.budget_left:
        episode.submit(policy.propose(episode.state), evaluate)
    return frames
