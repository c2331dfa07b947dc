"""`made relax`"""

import dataclasses
import functools
import io
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import ase.io

from made import oracles
from made._utils import as_text, atomic_write, notice, require_writable, text_table, unknown_key
from made.config.overrides import parse_override
from made.crystals import MAX_ELEMENTS, Crystal, System, system_name, why_not_solid
from made.crystals.matching import matches
from made.errors import MadeError
from made.hull import is_stable
from made.io import reading
from made.known import KnownSet, implausibility, sources, strict_known_set
from made.known.binding import warn_of_unbound_elements
from made.known.suitability import warn_of_weak_sources
from made.oracles import evaluate_all
from made.runner.settings import compose

KEYS = ("oracle", "known", "tolerance", "out")
NOT_NOVEL = {True: "known", None: "too large to compare"}  # by the verdict of `matches`
HEADINGS = ("Structure", "Formula", "Status", "Steps", "Energy", "Formation", "Above hull", "Verdict")


def main(arguments: Namespace) -> int:
    files = [word for word in arguments.words if "=" not in word or Path(word).exists()]
    overrides = [word for word in arguments.words if word not in files]
    keys = {parse_override(word)[0][0] for word in overrides}
    if unknown := keys - set(KEYS):
        raise unknown_key(min(unknown), KEYS)
    settings = compose(None, overrides)
    out = settings.out if "out" in keys else None
    if out and (out.suffix != ".extxyz" or out.exists() or not out.parent.is_dir()):
        raise MadeError(f"out={out} must be a new file ending in .extxyz, in a folder that exists.")
    if out:
        require_writable(out.parent)
    found = _read(files)
    oracle = oracles.load(settings.oracle)
    for label, crystal in zip(found.labels, found.crystals, strict=True):
        if len(crystal.amounts) > MAX_ELEMENTS:
            raise MadeError(f"{label} has {len(crystal.amounts)} elements, and the limit is {MAX_ELEMENTS}.")
        oracle.require(crystal.symbols)
    listings = {system: sources.find(settings.known, system).listings for system in map(_system, found.crystals)}
    warn_of_weak_sources(settings.known, [system for system in listings if len(system) > 1])

    @functools.cache
    def known_set(system: System) -> KnownSet:
        description = f"Relaxing the known {system_name(system)} phases"
        known = strict_known_set(system, listings[system], lambda cells: evaluate_all(oracle, cells, description))
        warn_of_unbound_elements(oracle, known)
        return known

    evaluations = [_as_solid(evaluation) for evaluation in evaluate_all(oracle, found.crystals, "Relaxing")]
    table = text_table(HEADINGS, text_columns=len(HEADINGS))
    for label, crystal, evaluation in zip(found.labels, found.crystals, evaluations, strict=True):
        verdict = _verdict(evaluation, known_set(_system(crystal)), settings.tolerance)
        table.add_row(label, crystal.formula, evaluation.status, str(evaluation.steps), *verdict)
    footnote = f"Energies in eV/atom, from {oracle.name}. Each hull is of known={','.join(settings.known)} alone."
    print(as_text(table, footnote), end="")
    if out:
        _write(out, found.labels, evaluations)
    return int(bool(found.problems))


def _read(files: Sequence[str]) -> reading.ReadResult:
    if not files:
        raise MadeError("Give at least one structure file or folder.")
    everything = reading.ReadResult()
    for file in files:
        found = reading.read_all(file)
        reading.report(file, found.problems, found.notes)
        folder = Path(file) if Path(file).is_dir() else Path(file).parent
        everything.labels += [str(folder / label) for label in found.labels]
        everything.crystals += found.crystals
        everything.problems += found.problems
    return everything


def _system(crystal: Crystal) -> System:
    return tuple(sorted(crystal.amounts))


def _as_solid(evaluation: oracles.Evaluation) -> oracles.Evaluation:
    """The status that an episode would give. The geometry is kept, so that `out` shows what the relaxation reached."""
    if evaluation.crystal and (reason := why_not_solid(evaluation.crystal)):
        return dataclasses.replace(evaluation, status=oracles.Status.EXPLODED, reason=reason)
    return evaluation


def _verdict(evaluation: oracles.Evaluation, known: KnownSet, tolerance: float) -> list[str]:
    relaxed = evaluation.crystal
    energy = evaluation.energy_per_atom
    if relaxed is None or energy is None or evaluation.status == oracles.Status.EXPLODED:
        return ["", "", "", evaluation.reason]
    formation = known.hull.formation_energy(relaxed, energy)
    distance = known.hull.e_above_hull(relaxed, energy)
    stability = "stable" if is_stable(distance, tolerance) else "unstable"
    verdicts = {matches(relaxed, other) for other in known.geometries}
    novelty = next((word for verdict, word in NOT_NOVEL.items() if verdict in verdicts), "novel")
    numbers = [f"{round(value, 4) + 0:.4f}" for value in (energy, formation, distance)]
    return [*numbers, implausibility(formation) or f"{stability}, {novelty}"]


def _write(path: Path, labels: Sequence[str], evaluations: Sequence[oracles.Evaluation]) -> None:
    frames = []
    for label, evaluation in zip(labels, evaluations, strict=True):
        if evaluation.crystal:
            frames.append(evaluation.crystal.atoms)
            frames[-1].info = {
                "source": label,
                "status": str(evaluation.status),
                "energy_per_atom": evaluation.energy_per_atom,
            }
    ase.io.write(text := io.StringIO(), frames, format="extxyz")
    with atomic_write(path) as file:
        file.write(text.getvalue().encode())
    notice(f"Wrote {len(frames)} relaxed structure(s) to {path}.")
