"""The callback `tensorboard`: a curve for each episode, over its queries."""

import math
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from made import records

CURVES = ("discoveries", "hull_gain", "e_above_hull", "formation_energy_per_atom", "surrogate_force_calls")
FINAL_SCORES = ("msun", "audc", "gap_closed", "recall")


class TensorBoard:
    def __init__(self, folder: str | None = None) -> None:
        """By default it writes to `tensorboard` in the run's folder."""
        self._folder = folder
        self._out = Path()
        self._writers: dict[Path, SummaryWriter] = {}
        self._steps: dict[Path, int] = {}

    def on_start(self, settings: dict[str, Any]) -> None:
        self._out = Path(settings["out"]).absolute()

    def on_query(self, query: dict[str, Any]) -> None:
        place = self._place(query)
        if place not in self._writers:
            self._writers[place] = SummaryWriter(str(place), flush_secs=5)
        self._steps[place] = query["step"]
        numbers = {name: query[name] for name in CURVES}
        self._write(place, numbers | {f"metadata/{name}": value for name, value in query["metadata"].items()})

    def on_episode(self, episode: dict[str, Any]) -> None:
        self._write(place := self._place(episode), {f"final/{name}": episode[name] for name in FINAL_SCORES})
        self._writers.pop(place).close()

    def on_end(self) -> None:
        while self._writers:
            self._writers.popitem()[1].close()

    def _write(self, place: Path, numbers: dict[str, Any]) -> None:
        for name, value in numbers.items():
            if isinstance(value, int | float) and math.isfinite(value):
                self._writers[place].add_scalar(name, value, self._steps[place])

    def _place(self, row: dict[str, Any]) -> Path:
        variant = "" if Path(row["folder"]) == self._out else Path(row["folder"]).name
        policy = records.policy_folder(Path(), row["policy"]).name
        root = Path(self._folder).expanduser() if self._folder else self._out / "tensorboard"
        return root / variant / policy / row["system"] / str(row["episode"])
