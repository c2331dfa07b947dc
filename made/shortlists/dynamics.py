"""Whether a relaxed crystal is a minimum, and if it is not, the lower structure that it falls to."""

import contextlib
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from made import oracles
from made._utils import atomic_write, cache_folder, digest, progress
from made._utils.workers import OverLimit, Send, Worker, WorkerGroup, WorkerLost
from made.crystals import Crystal, symmetry, why_not_solid
from made.errors import MadeError, describe
from made.oracles import Evaluation, Oracle, Status
from made.shortlists.phases import Phase
from made.shortlists.phonons import IMAGINARY_BELOW, Bands, Mode, Phonons, along_modes, cells_for, strained
from made.shortlists.settings import ShortlistSettings

VERSION = 3  # of stored results: raise it when they can change
MAX_DESCENTS = 3
MODES_FOLLOWED = 2  # in each descent
DIP_BELOW = -0.3  # THz; interpolation alone takes the acoustic bands of a stable crystal a little below zero
# In eV/atom. Less than the first is within a relaxation's convergence. The second is asked of a crystal that has no
# imaginary mode, as a soft one may creep downhill without becoming another.
MIN_GAIN = 0.0002
MIN_GAIN_BY_STRAIN = 0.001
FMAX = 0.001  # eV/Å, tight enough for phonons
MAX_STEPS = 600  # of a tight relaxation


@dataclass(frozen=True)
class Dynamics:
    """The phonon check of one crystal. Frequencies are in THz, and negative if imaginary."""

    lowest_frequency: float | None = None  # where the supercell makes it exact; None if the check failed
    bands: Bands | None = None
    was_followed: bool = False  # whether a relaxation along the most imaginary mode converged
    is_lowest_found: bool = True  # false once a distortion has led to a lower structure
    dip: float | None = None  # an interpolated imaginary frequency that was not followed
    error: str = ""

    @property
    def is_imaginary(self) -> bool:
        return self.lowest_frequency is not None and self.lowest_frequency < IMAGINARY_BELOW

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Dynamics":
        return cls(**{**data, "bands": Bands(**data["bands"]) if data["bands"] else None})


@dataclass(frozen=True)
class Descent:
    """A crystal's check, and the lowest structure that was reached from it, with its own."""

    start: Dynamics
    lower: Evaluation | None = None
    end: Dynamics | None = None

    @property
    def has_error(self) -> bool:
        return bool(self.start.error or (self.end and self.end.error))

    def to_json(self) -> dict[str, Any]:
        return asdict(replace(self, lower=None)) | {"lower": self.lower.to_json() if self.lower else None}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Descent":
        start = Dynamics.from_json(data["start"])
        if not data["lower"]:
            return cls(start)
        return cls(start, Evaluation.from_json(data["lower"]), Dynamics.from_json(data["end"]))


def descend(oracle: Oracle, crystal: Crystal, energy_per_atom: float, supercell: float, max_atoms: int) -> Descent:
    """`oracle` is a tightened one, and `crystal` its result. Nothing is raised: a failure is part of the answer."""
    start, lower = _check(oracle, crystal, energy_per_atom, supercell, max_atoms)
    descent = Descent(start)
    for _ in range(MAX_DESCENTS):
        if lower is None:
            break
        assert lower.crystal is not None and lower.energy_per_atom is not None
        end, next_lower = _check(oracle, lower.crystal, lower.energy_per_atom, supercell, max_atoms)
        descent = Descent(start, lower, end)
        lower = next_lower
    return descent


def _check(
    oracle: Oracle, crystal: Crystal, energy_per_atom: float, supercell: float, max_atoms: int
) -> tuple[Dynamics, Evaluation | None]:
    rng = np.random.default_rng(0)
    try:
        phonons = Phonons(crystal, oracle.calculator(), supercell)
        modes = phonons.lowest_modes()
        bands = phonons.bands()
        max_cells = max(1, max_atoms // len(crystal))
        followed = _to_follow(modes, max_cells)
        starts = _distortions(phonons, followed, max_cells, rng)
        # Not symmetrised first, which would undo a small distortion.
        fallen = oracle.evaluate_many([strained(each, rng) for each in starts or [crystal]])
        if errors := [each.reason for each in fallen if each.status == Status.ERROR]:
            return Dynamics(error=errors[0]), None
        lower = _lowest(oracle, fallen, energy_per_atom - (MIN_GAIN if followed else MIN_GAIN_BY_STRAIN))
    except Exception as error:
        return Dynamics(error=describe(error)), None
    softest = next((mode for mode in modes if mode.is_exact), None)
    # Following a lesser mode to no gain says nothing of the softest.
    was_followed = bool(softest and followed and followed[0] is softest and fallen[0].status == Status.OK)
    is_open = modes and modes[0].frequency < DIP_BELOW and not any(modes[0] is mode for mode in (softest, *followed))
    dip = modes[0].frequency if is_open else None
    return Dynamics(softest.frequency if softest else 0.0, bands, was_followed, lower is None, dip), lower


def _distortions(phonons: Phonons, modes: list[Mode], max_cells: int, rng: np.random.Generator) -> list[Crystal]:
    """Along each mode, along all of them together, and along further mixtures of the first."""
    if not modes:
        return []
    polarisations = [phonons.polarisations(mode, rng) for mode in modes]
    waves = [(mode, each[0]) for mode, each in zip(modes, polarisations, strict=True)]
    choices = [[wave] for wave in waves] + [[(modes[0], mixture)] for mixture in polarisations[0][1:]]
    if len(waves) > 1 and cells_for(modes) <= max_cells:  # as a perovskite's two tilts go together
        choices.append(waves)
    return [along_modes(phonons.crystal, choice) for choice in choices]


def _to_follow(modes: list[Mode], max_order: int) -> list[Mode]:
    """Exact ones first. Wave vectors that symmetry relates have the same frequency, and one stands for all."""
    imaginary = [mode for mode in modes if mode.frequency < IMAGINARY_BELOW and mode.order <= max_order]
    distinct: list[Mode] = []
    for mode in sorted(imaginary, key=lambda mode: not mode.is_exact):
        if not any(mode.order == other.order and abs(mode.frequency - other.frequency) < 0.01 for other in distinct):
            distinct.append(mode)
    return distinct[:MODES_FOLLOWED]


def _lowest(oracle: Oracle, fallen: list[Evaluation], ceiling: float) -> Evaluation | None:
    def is_lower(each: Evaluation) -> bool:
        return each.energy_per_atom is not None and each.energy_per_atom < ceiling

    for each in sorted(filter(is_lower, fallen), key=lambda each: each.energy_per_atom or 0.0):
        assert each.crystal is not None
        (tidy,) = relax_tightly([each.crystal], oracle.evaluate_many)
        if is_lower(tidy):
            return tidy
    return None


def tightened(oracle: Oracle) -> Oracle:
    return oracles.load(oracle, optimiser="bfgs", fmax=FMAX, max_steps=MAX_STEPS, relax_cell=True)


def relax_tightly(
    crystals: Sequence[Crystal], relax: Callable[[list[Crystal]], Sequence[Evaluation]]
) -> list[Evaluation]:
    """Twice, as symmetry shows only near the minimum, and making it exact moves the atoms a little."""
    first = relax(list(map(_tidy, crystals)))
    again = iter(relax([_tidy(each.crystal) for each in first if each.crystal]))
    return [_finished(next(again)) if each.crystal else each for each in first]


def _tidy(crystal: Crystal) -> Crystal:
    return symmetry.niggli(symmetry.symmetrised(crystal))


def _finished(evaluation: Evaluation) -> Evaluation:
    if evaluation.crystal is None:
        return evaluation
    # The solid of a gas, such as Cl2, may be loose, and a hull cannot do without it.
    if len(evaluation.crystal.amounts) > 1 and (reason := why_not_solid(evaluation.crystal)):
        return Evaluation(Status.EXPLODED, reason)
    return replace(evaluation, crystal=_tidy(evaluation.crystal))


def descend_all(
    oracle: Oracle, phases: Sequence[Phase], settings: ShortlistSettings, workers: WorkerGroup
) -> list[Descent]:
    """A worker that dies or hangs costs its own crystal's check and no other."""
    folder = cache_folder("phonons", digest([VERSION, oracle.identity, settings.supercell, settings.max_atoms]))
    paths = {phase: folder / f"{phase.crystal.key}.json" for phase in phases}
    answers = {phase: found for phase in phases if (found := _lookup(paths[phase]))}
    # Those with the most distinct sites are the slowest, and go first for an even finish.
    todo = sorted((each for each in paths if each not in answers), key=lambda p: -symmetry.orbits(p.crystal).max())
    done = itertools.count(len(answers) + 1)

    def work(phase: Phase, worker: Worker) -> Descent:
        try:
            descent = worker.run(partial(_descend, oracle, phase, settings), lambda message: None)
        except (WorkerLost, OverLimit) as error:
            descent = Descent(Dynamics(error=str(error)))
        _store(paths[phase], descent)
        update(next(done))
        return descent

    with progress("Phonons", len(paths)) as update:
        answers.update(zip(todo, workers.each(work, todo), strict=True))
    return [answers[phase] for phase in phases]


def _descend(oracle: Oracle, phase: Phase, settings: ShortlistSettings, send: Send) -> Descent:
    return descend(oracle, phase.crystal, phase.energy_per_atom, settings.supercell, settings.max_atoms)


def _lookup(path: Path) -> Descent | None:
    try:
        return Descent.from_json(json.loads(path.read_bytes()))
    except (OSError, ValueError, KeyError, TypeError):
        return None  # absent or damaged: either way it is computed again


def _store(path: Path, descent: Descent) -> None:
    if not descent.has_error:  # an error may not happen next time
        with contextlib.suppress(OSError, MadeError), atomic_write(path) as file:
            file.write(json.dumps(descent.to_json()).encode())
