"""The record of an episode: one JSON object a line, only ever appended to. docs/records.md gives the format."""

import contextlib
import functools
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from made._utils import atomic_write, digest, notice_once
from made.crystals import Crystal, parse_system
from made.episodes import Query, Rules
from made.errors import MadeError, describe
from made.known import KnownSet, Reference
from made.llm import Exchange
from made.oracles.corrections import with_earlier_corrections_renamed

FORMAT = "made-episode"
VERSION = 4
# Settings that later versions added, each with the value that a record without it was played under.
EARLIER_DEFAULTS: dict[str, Any] = {"batch": 1, "objectives": {}, "reject_artefacts": False, "mixed_valence": False}
KINDS = ("query", "exchange", "request", "reply", "measures", "failure")  # of the lines after the first two


@dataclass(frozen=True)
class Header:
    policy: str
    system: str
    episode: int
    settings: dict[str, Any]  # all that decides the results
    provenance: dict[str, Any]  # the resolved config, package versions, known sources and start time

    def __str__(self) -> str:
        return f"{self.policy} on {self.system}, episode {self.episode}"

    @property
    def compared_with(self) -> list[str]:
        """What a novel result is not in: the known sources, and those of `novel_against`, without their folders."""
        given = self.settings | self.provenance.get("config", {})
        return list(dict.fromkeys(Path(name).name for name in (*given["known"], *given.get("novel_against", ()))))

    @property
    def rules(self) -> Rules:
        settings: dict[str, Any] = {"constraints": {}} | self.settings  # they are stored only if there are any
        return Rules(**{key: settings[key] for key in Rules.model_fields})


@dataclass(frozen=True)
class Cost:
    """What one step took, beside the oracle's own time."""

    policy_seconds: float
    environment_seconds: float
    surrogate_calls: int
    surrogate_seconds: float
    notes: dict[str, int]
    surrogate_force_calls: int | None = None  # versions 1 and 2 did not count them
    estimated_formation_energy: float | None = None  # eV/atom, by the policy's surrogate
    policy_cpu_seconds: float | None = None  # on a track; of the reference machine, with child processes


@dataclass
class Record:
    path: Path
    header: Header
    known: KnownSet
    queries: list[Query] = field(default_factory=list)
    costs: list[Cost] = field(default_factory=list)
    exchanges: list[Exchange] = field(default_factory=list)  # those of a query that was cut short are here too
    measures: dict[str, Any] | None = None  # slow to work out, so done once by the worker; see metrics.measures
    failure: str = ""  # why the last attempt stopped early, if it is known
    reference: Reference | None = None
    requests: list[dict[str, Any]] = field(default_factory=list)  # an outside agent's, or a round that is waited for

    @property
    def energies(self) -> list[tuple[Crystal, float]]:
        """Relaxed crystals with the oracle's energies, in eV/atom. The paper's protocol keeps known cells as given."""
        known = self.known.entries if self.header.settings["protocol"] == "strict" else ()
        pairs = [(each.evaluation.crystal, each.evaluation.energy_per_atom) for each in self.queries]
        pairs += [(each.crystal, each.energy_per_atom) for each in known]
        return [(crystal, energy) for crystal, energy in pairs if crystal and energy is not None]

    @property
    def is_finished(self) -> bool:
        return len(self.queries) >= self.header.settings["budget"]


def policy_folder(out: Path, policy: str) -> Path:
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", policy)[:60]
    return out / "episodes" / (safe if safe == policy else f"{safe}-{digest(policy)[:6]}")


def record_path(out: Path, policy: str, system: str, episode: int) -> Path:
    return policy_folder(out, policy) / system / f"{episode:03d}.jsonl"


def record_paths(out: Path) -> list[Path]:
    """One file for each episode. A copy, of a file or of a whole folder, is named once and left out."""
    found: dict[Path, list[Path]] = {}
    for path in sorted(out.glob("episodes/*/*/[0-9]*.jsonl")):
        found.setdefault(out / _own_place(path, path.stat().st_ino), []).append(path)
    kept = {place: place if place in paths else paths[0] for place, paths in found.items()}
    for place, paths in found.items():
        for copy in set(paths) - {kept[place]}:
            notice_once(f"{copy} holds the same episode as {kept[place]}, and is left out.")
    return sorted(kept.values())


def run_folders(out: Path) -> list[Path]:
    """The folder itself if it has records, and those of its grid's variants."""
    return [folder for folder in (out, *sorted(out.glob("*/"))) if record_paths(folder)]


def create(path: Path, header: Header, known: KnownSet, reference: Reference | None = None) -> None:
    """It replaces a record that has no query yet, and keeps that one's exchanges, as they were paid for.

    Its requests are kept too, unless the settings have changed.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [line + b"\n" for _, line in _numbered_lines(path)] if path.exists() else []
    is_same = bool(lines) and _parsed(lines[0]).get("settings") == header.settings
    kept = {"exchange", "request", "reply"} if is_same else {"exchange"}
    paid = [line for line in lines if line_kind(line) in kept]
    with atomic_write(path) as file:
        file.writelines([_header_line(header), _crystals_line(known.to_json(), reference), *paid])


def change_settings(path: Path, header: Header) -> None:
    """Every query is kept. Measures are not, as they are of the episode's end."""
    lines = [line + b"\n" for _, line in _numbered_lines(path)][1:]
    with atomic_write(path) as file:
        file.write(_header_line(header))
        file.writelines([lines[0], *(line for line in lines[1:] if line_kind(line) != "measures")])


def set_reference(path: Path, header: Header, reference: Reference | None) -> None:
    """Put it in, or take it out. The header is replaced too, as it can name the reference's formulas."""
    _, crystals, *rest = (line + b"\n" for _, line in _numbered_lines(path))
    known = {key: value for key, value in json.loads(crystals).items() if key != "reference"}
    with atomic_write(path) as file:
        file.writelines([_header_line(header), _crystals_line(known, reference), *rest])


def write_whole(path: Path, header: Header, known: KnownSet, queries: Iterable[Query]) -> None:
    """For an episode that was played elsewhere, at a cost that is not known."""
    path.parent.mkdir(parents=True, exist_ok=True)
    steps = ({"query": query.to_json(), "cost": asdict(Cost(0.0, 0.0, 0, 0.0, {}))} for query in queries)
    with atomic_write(path) as file:
        file.writelines([_header_line(header), _line(known.to_json()), *map(_line, steps)])


def append(path: Path, **data: Any) -> None:
    """One line, whose first key is one of KINDS."""
    with path.open("rb+") as file:
        file.seek(-1, os.SEEK_END)
        if file.read(1) != b"\n":
            file.seek(0)
            whole, _, last = file.read().rpartition(b"\n")
            if _parsed(last):  # an editor has dropped the last newline
                file.write(b"\n")
            else:  # a kill or a full disk tore the line, which therefore never counted
                file.seek(file.truncate(len(whole) + 1))
        file.write(_line(data))
        file.flush()
        os.fsync(file.fileno())


def read(path: Path, with_texts: bool = False) -> Record:
    """Prompts and replies, which can be most of a record, are dropped unless they are asked for."""
    lines = _numbered_lines(path)
    header = _header(path, next(lines, (1, b""))[1])
    number, entry = next(lines, (2, b""))
    try:
        known, reference = _known_and_reference(header.system, entry)
        record = Record(path, header, known, reference=reference)
        for number, entry in lines:  # noqa: B007 (the handler names the line)
            data = json.loads(entry)
            record.failure = data.get("failure", "")
            if "exchange" in data:
                texts = {} if with_texts else {"messages": [], "reply": ""}
                record.exchanges.append(Exchange(**data["exchange"] | texts))
            elif "request" in data:
                record.requests.append(data["request"])
            elif "reply" in data:
                record.requests[-1] |= data if with_texts else {}
            elif "measures" in data:
                record.measures = data["measures"]
            elif "failure" not in data:
                record.queries.append(Query.from_json(data["query"]))
                record.costs.append(Cost(**data["cost"]))
                if record.queries[-1].step != len(record.queries):
                    raise MadeError(f"it holds step {record.queries[-1].step} in place of {len(record.queries)}")
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise _damaged(path, number, error) from error
    return record


def peek(path: Path) -> tuple[Header, int]:
    """The header and the number of queries, without parsing the rest."""
    lines = [line for _, line in _numbered_lines(path)]
    return _header(path, b"".join(lines[:1])), sum(line_kind(line) == "query" for line in lines[2:])


def last_failure(path: Path) -> str:
    """Why the last attempt stopped, if nothing has been added since."""
    lines = [line for _, line in _numbered_lines(path)]
    return json.loads(lines[-1])["failure"] if lines and line_kind(lines[-1]) == "failure" else ""


def line_kind(line: bytes) -> str:
    """One of KINDS, or empty. Our own lines start with it, but another JSON writer may have sorted the keys."""
    if (start := re.match(rb'\{\s*"(\w+)"', line)) and start[1].decode() in KINDS:
        return start[1].decode()
    return next((kind for kind in KINDS if kind in _parsed(line)), "")


def as_stored(value: Any) -> Any:
    """Settings as they will read back from a record, so that the two compare equal."""
    return json.loads(json.dumps(value, default=str), parse_constant=str)


def _line(data: dict[str, Any]) -> bytes:
    return json.dumps(data, allow_nan=False, separators=(",", ":")).encode() + b"\n"


def _header_line(header: Header) -> bytes:
    return _line({"format": FORMAT, "version": VERSION, **asdict(header)})


def _crystals_line(known: dict[str, Any], reference: Reference | None) -> bytes:
    return _line(known | ({"reference": reference.to_json()} if reference else {}))


def _numbered_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Without blank ones, and without a last one that was torn."""
    *lines, last = path.read_bytes().split(b"\n")
    numbered = enumerate([*lines, last] if _parsed(last) else lines, start=1)
    return ((number, line) for number, line in numbered if line and not line.isspace())


def _parsed(line: bytes) -> dict[str, Any]:
    """Empty unless the line is a whole JSON object."""
    with contextlib.suppress(ValueError, TypeError):
        return dict(json.loads(line))
    return {}


@functools.lru_cache(maxsize=200_000)
def _own_place(path: Path, inode: int) -> Path:
    """Where in its run's folder a record belongs, by its header. One that is damaged is named when it is read."""
    with path.open("rb") as file:
        header = _parsed(next((line for line in file if line.strip()), b""))
    with contextlib.suppress(KeyError, TypeError, ValueError):
        return record_path(Path(), header["policy"], header["system"], header["episode"])
    return Path(*path.parts[-4:])


def _header(path: Path, line: bytes) -> Header:
    try:
        data = json.loads(line, object_hook=with_earlier_corrections_renamed)
        if data.pop("format") != FORMAT:
            raise MadeError("it is not an episode record")
        if (version := data.pop("version")) <= VERSION:
            return Header(**data | {"settings": EARLIER_DEFAULTS | data["settings"]})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise _damaged(path, 1, error) from error
    raise MadeError(f"{path} has format version {version}, and this MADE reads up to {VERSION}. Upgrade MADE.")


@functools.lru_cache(maxsize=64)
def _known_and_reference(system: str, line: bytes) -> tuple[KnownSet, Reference | None]:
    """Episodes on one system repeat this line, and can share its hulls."""
    data = json.loads(line)
    known = KnownSet.from_json(parse_system(system), data)
    return known, Reference.from_json(known, data["reference"]) if "reference" in data else None


def _damaged(path: Path, line: int, error: Exception) -> MadeError:
    return MadeError(
        f"{path} is damaged at line {line} ({describe(error)}). Move it away, and that episode runs again."
    )
