"""New records for the episodes that a user's own loop plays."""

import dataclasses
import multiprocessing
from collections import deque
from pathlib import Path

from filelock import FileLock

from made import records
from made._utils import differences, require_writable
from made.crystals import system_name
from made.envs.systems import PreparedSystem
from made.episodes import Episode
from made.errors import MadeError, plain_file_errors
from made.runner import headers, record_writing
from made.runner.session import Send

POLICY_TYPE = "own loop"


class EpisodeRecorder:
    """It gives each episode of an environment a new record, and writes down what the episode's session reports."""

    def __init__(self, out: Path | str, policy: str) -> None:
        if not str(out).strip() or not isinstance(policy, str) or not policy.strip():
            raise MadeError("RecordEpisodes needs a folder, and a name as `policy`.")
        self._out = Path(out).expanduser().absolute()
        require_writable(self._out)
        self._policy = policy
        self._headers: dict[str, records.Header] = {}  # by system; episodes differ only in their numbers
        self._reports: deque[object] = deque()

    @property
    def is_beside_agent(self) -> bool:
        """The environments of an async vector are in processes of their own, and cannot see the agent's force calls."""
        return not multiprocessing.current_process().daemon

    @plain_file_errors()
    def begin(self, episode: Episode, origin: PreparedSystem, reset: dict[str, int]) -> Send:
        system = system_name(episode.known.system)
        if system not in self._headers:
            self._headers[system] = self._checked(self._header(episode, origin))
        self._episode = episode
        self._reference = origin.reference
        self._reset = reset
        self._path: Path | None = None  # until the first answer, as a vector resets once more than it plays
        self._reports = deque()
        return self._reports.append

    @plain_file_errors()
    def write_reports(self) -> None:
        """Apart from the step, so that after a full disk the same step can be taken again."""
        while self._reports:
            self._path = self._path or self._new_record(self._episode)
            record_writing.write(self._path, self._reports[0])
            self._reports.popleft()

    def _header(self, episode: Episode, origin: PreparedSystem) -> records.Header:
        oracle = origin.oracle
        policies = {self._policy: {"type": POLICY_TYPE}}
        sweep = origin.sweep.model_copy(
            update={"systems": [episode.known.system], "policies": policies, "out": self._out}
        )
        # The loop seeds each reset as it likes, so the seed is in each record's provenance.
        own = {"seed": None, "known_content": origin.found.content, "policy": {"type": POLICY_TYPE}}
        own |= {"oracle": records.as_stored(oracle.identity or {"calculator": oracle.name})}
        provenance = headers.provenance(sweep) | {
            "trained_on": [{"component": POLICY_TYPE, "data": "unknown", "seen": None}]
        }
        if hidden := origin.library.hidden_systems:
            provenance["hidden_systems"] = list(map(system_name, hidden))
        settings = headers.shared_settings(sweep, oracle) | own
        return records.Header(self._policy, system_name(episode.known.system), 0, settings, provenance)

    def _checked(self, header: records.Header) -> records.Header:
        folder = records.policy_folder(self._out, self._policy)
        for path in filter(None, (min(each.glob("*.jsonl"), default=None) for each in folder.glob("*/"))):
            stored = records.peek(path)[0]
            ignored = {"known_content": header.settings["known_content"]} if stored.system != header.system else {}
            if changes := list(differences(stored.settings | ignored, header.settings)):
                raise MadeError(
                    f"{folder} was played with other settings ({changes[0]}). Choose another folder or `policy`."
                )
        return header

    def _new_record(self, episode: Episode) -> Path:
        header = self._headers[system_name(episode.known.system)]
        folder = records.record_path(self._out, header.policy, header.system, 0).parent
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):  # other processes of a vector number their episodes here too
            number = 1 + max((int(each.stem) for each in folder.glob("*.jsonl") if each.stem.isdecimal()), default=-1)
            config = header.provenance["config"] | {"episodes": number + 1}
            provenance = header.provenance | {"config": config, "reset": records.as_stored(self._reset)}
            path = records.record_path(self._out, header.policy, header.system, number)
            numbered = dataclasses.replace(header, episode=number, provenance=provenance)
            records.create(path, numbered, episode.known, self._reference)
        return path
