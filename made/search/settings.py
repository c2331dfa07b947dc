"""The keys of a campaign's file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from made._utils import Settings
from made.config import catalog
from made.errors import MadeError
from made.llm import LlmSettings
from made.runner.launchers.settings import Launcher


class Stage(Settings):
    nodes: NonNegativeInt = 20  # not counting the one that it starts from
    minutes: PositiveFloat = 10  # for each process of a candidate
    task: dict[str, Any] = Field(default_factory=dict)  # changes to the campaign's task


class CampaignSettings(Settings):
    task: dict[str, Any]
    start: str | None = None  # a program, in place of the task's own
    stages: list[Stage] = Field(default=[Stage()], min_length=1)
    repeats: int = Field(default=3, ge=2, le=100)  # runs of a stage's first node, and of each would-be leader
    seed: NonNegativeInt = 0
    smoke_minutes: PositiveFloat = 2
    memory_gb: PositiveFloat = 4
    output_mb: PositiveFloat = 200

    # These move no score, so they may change from one command to the next.
    llm: LlmSettings | None = None  # without a model, nodes come from `made search add` alone
    slots: PositiveInt = 1
    launcher: Launcher = Launcher()
    allow_unsandboxed_code: bool = False
    out: Path

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "CampaignSettings":
        values = dict(values)
        if isinstance(values.get("task"), str):
            values["task"] = {"type": values["task"]}
        if isinstance(stages := values.get("stages"), list) and all(isinstance(each, Mapping) for each in stages):
            values["stages"] = [Stage.parse(each, "stages.") for each in stages]
        if values.get("llm"):
            values["llm"] = LlmSettings.of(values["llm"])
        values["launcher"] = Launcher.parse(catalog.expand("launcher", values.get("launcher") or "local"), "launcher.")
        settings = cls.parse(values)
        if not isinstance(settings.task.get("type"), str):
            raise MadeError("`task` needs a type: policy, structure-prediction or ./file.py:Class.")
        if any("type" in stage.task for stage in settings.stages):
            raise MadeError("A stage cannot change the task's type. Start another campaign for that.")
        return settings

    def task_of(self, stage: int) -> dict[str, Any]:
        """Stages count from 1."""
        return catalog.merged(self.task, self.stages[stage - 1].task)

    def deciding(self, stages: int) -> dict[str, Any]:
        """All that the scores of the first stages depend on."""
        values = self.model_dump(include={"task", "repeats", "seed", "smoke_minutes", "memory_gb", "output_mb"})
        begun = {str(number): stage.model_dump(exclude={"nodes"}) for number, stage in enumerate(self.stages, 1)}
        return values | {"stages": dict(list(begun.items())[:stages])}
