"""What a run has spent on language models. Its records are the only ledger, so a cap holds across resumes."""

import json
from pathlib import Path

from made.llm.journal import Exchange, Spending
from made.runs import records


class Ledger:
    """Reads only what was appended since it last looked."""

    def __init__(self, out: Path) -> None:
        self._out, self._total = out, Spending()
        self._read_up_to: dict[Path, int] = {}

    def spent(self) -> Spending:
        for path in (path for folder in records.run_folders(self._out) for path in records.record_paths(folder)):
            start = self._read_up_to.get(path, 0)
            if path.stat().st_size > start:
                with path.open("rb") as file:
                    file.seek(start)
                    lines = [line for line in file if line.endswith(b"\n")]
                self._read_up_to[path] = start + sum(map(len, lines))
                paid = (line for line in lines if line.startswith(records.EXCHANGE_LINE))
                self._total = self._total.plus(Exchange(**json.loads(line)["exchange"]) for line in paid)
        return self._total
