"""Whether a record's known set and reference are those that its sources and its track give."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from made import oracles
from made._utils import notice_once
from made.config import catalog
from made.errors import MadeError
from made.hull import Hull
from made.io import Listing
from made.known import KnownEntry, Reference, fingerprint, listed, sources, strict_known_set
from made.metrics import tracks
from made.oracles import Evaluation, Oracle, Status
from made.records import Header, Record
from made.runner import known_sets
from made.runner.settings import Sweep
from made.tracks.query_checks import ENERGY_TOLERANCE, other_energy

NEAR_HULL = 0.1  # eV/atom, or the tolerance if that is larger; nothing further above is scored or shown


def check_stored_crystals(record: Record, oracle: Oracle) -> Iterator[str]:
    hidden = record.reference.entries if record.reference else ()
    is_paper = record.header.settings["protocol"] == "paper"  # it keeps the given cells, with their relaxed energies
    entries = [*(() if is_paper else record.known.entries), *hidden]
    for entry, answer in zip(entries, oracle.without_relaxing.evaluate_many(e.crystal for e in entries), strict=True):
        if problem := other_energy(entry.energy_per_atom, answer):
            yield f"the entry {entry.label} {problem}"
    for entry in (*record.known.entries, *hidden):
        is_given = is_paper and entry not in hidden
        if entry.crystal != entry.given if is_given else entry.crystal.reduced_formula != entry.given.reduced_formula:
            yield f"the entry {entry.label} is not the crystal that was given"
    if record.reference:
        answers = [Evaluation(Status.OK, crystal=each.crystal, energy_per_atom=each.energy_per_atom) for each in hidden]
        again = Reference.of(record.known, listings_of(hidden), lambda _: answers)
        if again.target_indices != record.reference.target_indices:
            yield "its targets are not those of its reference"


def check_known_set(record: Record, oracle: Oracle) -> Iterator[str]:
    """Built again. A crystal that is left out, left unrelaxed or passed off as failed would raise every score."""
    header = record.header
    rules = header.rules
    sweep = sweep_of(header)
    known = listings_of([*record.known.entries, *record.known.failed])
    hidden = listings_of([*record.reference.entries, *record.reference.failed]) if record.reference else None
    is_built_in = all(name in sources.NAMED_SOURCES and not name.startswith("mp") for name in _sources(sweep))
    if id_list := listed.list_of(sweep.track):
        yield from _listed_entries(record, id_list, known, hidden or [])
    source = known_sets.find(sweep, record.known.system) if _has_sources(sweep) and not id_list else None
    if source and source.content == header.settings["known_content"]:
        known, hidden = source.known, source.reference
    elif source and is_built_in:
        yield f"its known set is not that of {', '.join(_sources(sweep))}"
    elif not id_list:
        source = None
        notice_once(f"{', '.join(_sources(sweep))} is not read again, so a known crystal that is left out is not seen.")

    relax = partial(oracles.evaluate_all, oracle, description=f"Relaxing the known {header.system} phases")
    checking = None if sweep.pool else oracle
    recorded = record.known.entries
    if source or rules.protocol == "strict":
        again = rules.known_set(record.known.system, known, relax, checking)
        entries = again.entries
    else:  # the paper's selection, and its one energy for each element, need the source's own energies
        again = strict_known_set(record.known.system, known, relax)
        entries, recorded = (tuple(e for e in each if len(e.given.amounts) > 1) for each in (again.entries, recorded))
    if fingerprints_of([*again.entries, *again.failed]) != fingerprints_of(
        [*record.known.entries, *record.known.failed]
    ):
        yield f"its known set is not that of {track_of(header) or ', '.join(sweep.known)}"
    is_exact = bool(track_of(header)) or rules.protocol == "paper"
    within = math.inf if is_exact else max(rules.tolerance, NEAR_HULL)
    yield from _other_entries(recorded, entries, record.known.hull, within)
    if record.reference and hidden is not None:
        entries = Reference.of(record.known, hidden, relax, rules.to_check(checking)).entries
        if problems := list(_other_entries(record.reference.entries, entries, record.reference.hull, within)):
            yield f"its reference is not that of {track_of(header) or 'its sources'}: {problems[0]}"
    if bool(record.reference) != bool(sweep.reference or sweep.withhold):
        yield "it has a reference and its config has none, or the reverse"


def sweep_of(header: Header) -> Sweep:
    """Not validated, as the config may be an earlier release's."""
    config = header.provenance["config"] | dict(header.rules)
    if catalog.is_yaml_path(track := tracks.claimed(header)) and not all(map(is_here, config["known"])):
        config["known"] = sources.as_list(tracks.load(str(track)).keys["known"])  # the run came from another computer
    return Sweep.model_construct(**config)


def track_of(header: Header) -> str | None:
    """The track that the episode was started from, if its settings are the track's."""
    name = tracks.claimed(header)
    return name if name and not tracks.load(name).departures(header.settings, tracks.load(name).episodes) else None


def _sources(sweep: Sweep) -> list[str]:
    return [sweep.pool] if sweep.pool else [*sweep.known, *sweep.reference, *sweep.novel_against]


def _has_sources(sweep: Sweep) -> bool:
    """Whether they can be read here, with no download."""
    return not sweep.pool and all(map(is_here, _sources(sweep))) and not {"mp", "mp-snapshot"} & {*_sources(sweep)}


def is_here(source: str) -> bool:
    return source in sources.NAMED_SOURCES or Path(source).expanduser().exists()


def _listed_entries(record: Record, id_list: str, known: list[Listing], hidden: list[Listing]) -> Iterator[str]:
    withhold = record.header.settings.get("withhold") or math.inf
    try:
        picked = listed.picked(known + hidden, listed.read_list(id_list, record.known.system), "it")
    except MadeError:
        picked = []
    is_split = all((each in hidden) == (len(each.crystal.amounts) >= withhold) for each in known + hidden)
    if track_of(record.header) and not (is_split and len(picked) == len(known + hidden)):
        yield f"its known set or its reference is not that of {id_list}"


def _other_entries(
    recorded: Sequence[KnownEntry], again: Sequence[KnownEntry], hull: Hull, within: float
) -> Iterator[str]:
    """Another processor may relax a crystal to another minimum. That passes if `within` is finite and `hull` stands."""
    before, after = (dict(zip(map(fingerprint_of, each), each, strict=True)) for each in (recorded, again))
    for key, entry in (before | after).items():
        distance = hull.e_above_hull(entry.crystal, entry.energy_per_atom)
        if key not in before or key not in after:
            if distance <= within:
                yield f"the entry {entry.label} {'is left off' if key in after else 'does not belong on'} the hull"
        elif within == math.inf or distance < -ENERGY_TOLERANCE:
            answer = Evaluation(Status.OK, energy_per_atom=entry.energy_per_atom)
            if problem := other_energy(before[key].energy_per_atom, answer):
                yield f"the entry {entry.label} {problem} when it is relaxed again"


def listings_of(entries: Sequence[Any]) -> list[Listing]:
    return [Listing(each.label, each.given) for each in entries]


def fingerprint_of(entry: Any) -> str:
    return fingerprint(listings_of([entry]))


def fingerprints_of(entries: Sequence[Any]) -> list[str]:
    return sorted(map(fingerprint_of, entries))
