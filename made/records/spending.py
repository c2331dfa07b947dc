"""What a run has spent on language models. Its records are the only ledger, so a cap holds across resumes."""

import json
import threading
from pathlib import Path

from made.llm import Exchange, Spending
from made.records import episodes


class SpendingReader:
    """Reads only what was appended since it last looked."""

    def __init__(self, out: Path) -> None:
        self._out = out
        self._total = Spending()
        self._read_up_to: dict[Path, int] = {}
        self._lock = threading.Lock()

    def spent(self) -> Spending:
        with self._lock:
            for path in (path for folder in episodes.run_folders(self._out) for path in episodes.record_paths(folder)):
                start = self._read_up_to.get(path, 0)
                if path.stat().st_size > start:
                    with path.open("rb") as file:
                        file.seek(start)
                        lines = [line for line in file if line.endswith(b"\n")]
                    self._read_up_to[path] = start + sum(map(len, lines))
                    paid = (line for line in lines if episodes.line_kind(line) == "exchange")
                    self._total = self._total.plus(Exchange(**json.loads(line)["exchange"]) for line in paid)
            return self._total
