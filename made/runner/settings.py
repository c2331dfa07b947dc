"""A sweep's settings: the defaults, then a task, then the sweep file, then the command line."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from made._utils import unknown_key
from made.config import catalog, grid
from made.config.overrides import parse_override
from made.crystals import System
from made.envs import DEFAULT_SYSTEM, Rules
from made.envs.pools import ReplayPool, load_pool
from made.errors import MadeError, unknown_name
from made.io import parse_systems
from made.known import sources
from made.llm import LlmSettings
from made.oracles import DEFAULT_ORACLE, parse_settings
from made.policies import registry
from made.runner.launchers.settings import Launcher

MAX_TASK_DEPTH = 10
DEFAULTS = {
    "systems": [DEFAULT_SYSTEM],
    "policies": ["random", "template", "template-surrogate"],
    "oracle": DEFAULT_ORACLE,
    "known": "prototypes",
    "launcher": "local",
}


class Sweep(Rules):
    systems: list[System]
    policies: dict[str, dict[str, Any]]  # by the label that results carry
    oracle: dict[str, Any]
    known: list[str]
    reference: list[str] = Field(default_factory=list)
    withhold: int | None = Field(default=None, ge=2)  # known compounds of this many elements, or more, join it
    track: str | None = None  # the one that these settings started from
    episodes: int = Field(default=5, ge=1, le=100_000)
    seed: NonNegativeInt = 0
    workers: PositiveInt | None = None  # by default, as many as there is room for
    launcher: Launcher
    surrogate: str | None = None  # the only potential that policies may load
    surrogate_budget: NonNegativeInt | None = None  # force calls in an episode
    pool: str | None = None
    llm: dict[str, Any] = Field(default_factory=dict)  # already laid under each policy's own
    out: Path

    @field_validator("out", mode="before")
    @classmethod
    def _as_folder(cls, out: object) -> Path:
        if not str(out or "").strip():
            raise MadeError("`out` is empty. Give the folder for the results.")
        return Path(str(out)).expanduser()

    @field_validator("surrogate")
    @classmethod
    def _as_model(cls, name: str | None) -> str | None:
        if name is not None and name not in catalog.names("oracle"):
            raise unknown_name("surrogate", name, catalog.names("oracle"))
        return name

    @field_validator("track")
    @classmethod
    def _as_track(cls, name: str | None) -> str | None:
        if name is not None and name not in catalog.names("track"):
            raise unknown_name("track", name, catalog.names("track"))
        return name

    @property
    def rules(self) -> Rules:
        return Rules(**self.model_dump(include=set(Rules.model_fields)))


def compose_all(name: str | None = None, overrides: Sequence[str] = ()) -> tuple[Path, list[Sweep]]:
    """The `out` folder, and a sweep for each variant of the grid, which gets a folder inside it.

    Variants of a policy are policies of one sweep, since they can be ranked together.
    """
    changes = [parse_override(argument) for argument in overrides]
    base = _with_task(_base(name), _place(name))
    axes = grid.axes_of(base.get("grid") or {})
    for keys, value in changes:
        axes.pop(tuple(keys), None)  # the command line wins
        axes |= grid.axes_of(value, tuple(keys[1:])) if keys[0] == "grid" else {}
    changes = [change for change in changes if change[0][0] != "grid"]
    grid.variants(axes)  # refuses one that is too large
    shared = {keys: values for keys, values in axes.items() if keys[0] != "policies"}
    sweeps = []
    for variant in grid.variants(shared):
        sweep = _composed(name, [*changes, *variant.changes], {k: v for k, v in axes.items() if k not in shared})
        out = sweep.out
        sweeps.append(sweep.model_copy(update={"out": out / grid.folder_name(variant.label)}))
    return out, sweeps


def compose(name: str | None = None, overrides: Sequence[str] = ()) -> Sweep:
    """From a sweep's or a task's name, or a YAML file, and `key=value` arguments. Of a grid, the first variant."""
    return compose_all(name, overrides)[1][0]


def _composed(name: str | None, changes: list[tuple[list[str], Any]], policy_axes: grid.Axes) -> Sweep:
    given = {key: value for key, value in _with_task(_base(name), _place(name)).items() if key != "grid"}
    if name in catalog.names("sweep") and any(keys[0] in {"systems", "task", "pool"} for keys, _ in changes):
        given.pop("reference", None)  # a shipped sweep's reference is for its own systems
    given |= _with_task({keys[0]: value for keys, value in changes if len(keys) == 1})
    pool = load_pool(given["pool"]) if given.get("pool") else None
    values: dict[str, Any] = DEFAULTS | {"out": f"results/{Path(name or 'run').stem}"} | _defaults_of(pool) | given
    values["policies"] = _labelled(values["policies"])
    if isinstance(values.get("llm"), str):
        values["llm"] = {"model": values["llm"]}
    for keys, value in changes:
        if len(keys) > 1:
            _check_nested(keys, values)
            values = _changed(values, keys, value)
    values["policies"] = _with_variants(values, policy_axes)
    values = _interpolated(values)
    if not values["known"] or not isinstance(values["known"], str | list):
        raise MadeError(f"`known` needs a path or one of {', '.join(sources.NAMED_SOURCES)}.")
    if not isinstance(reference := values.get("reference") or [], str | list):
        raise MadeError(f"`reference` needs a path or one of {', '.join(sources.NAMED_SOURCES)}.")
    if pool:
        if reference or values.get("withhold") is not None:
            raise MadeError("A pool would hand policies the reference's crystals. Set reference=null withhold=null.")
        pool.oracle.require_same(values["oracle"], "this sweep")
        pool.require_known(sources.as_list(values["known"]))
    llm = LlmSettings.of(values.get("llm") or {}).model_dump(exclude_unset=True)
    return Sweep.parse(
        values
        | {
            "llm": llm,
            "policies": {label: registry.with_llm(spec, llm) for label, spec in values["policies"].items()},
            "systems": parse_systems(values["systems"]),
            "oracle": parse_settings(values["oracle"]).model_dump(),
            "known": sources.as_list(values["known"]),
            "reference": sources.as_list(reference),
            "launcher": Launcher.parse(catalog.expand("launcher", values["launcher"]), "launcher."),
        }
    )


def _changed(values: dict[str, Any], keys: list[str], value: Any) -> dict[str, Any]:
    return catalog.merged(values, functools.reduce(lambda inner, key: {key: inner}, keys[::-1], value))


def _with_variants(values: dict[str, Any], axes: grid.Axes) -> dict[str, dict[str, Any]]:
    for keys in axes:
        _check_nested(list(keys), values)
    policies = {}
    for label, spec in values["policies"].items():
        for variant in grid.variants({keys[2:]: each for keys, each in axes.items() if keys[1] == label}):
            varied = functools.reduce(lambda so_far, change: _changed(so_far, *change), variant.changes, spec)
            policies[f"{label} ({variant.label})" if variant.label else label] = varied
    return policies


def _place(name: str | None) -> str:
    return f" It is in {name}." if name else ""


def _defaults_of(pool: ReplayPool | None) -> dict[str, Any]:
    if pool is None:
        return {}
    policies = ["random", {"name": "surrogate", "planner": "all", "selector": "surrogate"}]
    oracle = pool.oracle.settings.model_dump()
    return {"systems": pool.systems, "oracle": oracle, "known": pool.header["known"], "policies": policies}


def _base(name: str | None) -> dict[str, Any]:
    if name is None:
        return {}
    if name in catalog.names("task"):
        return {"task": name}
    if name in catalog.names("track"):
        return {"track": name}
    if catalog.is_yaml_path(name) or name in catalog.names("sweep"):
        return catalog.load("sweep", name)
    choices = catalog.names("sweep") + catalog.names("task") + catalog.names("track")
    raise unknown_name("sweep or task", name, choices, "A file's name must end in .yaml.")


def _with_task(layer: dict[str, Any], where: str = "") -> dict[str, Any]:
    """A task, and then a track, supplies the keys that its layer does not set."""
    for _ in range(MAX_TASK_DEPTH):
        if unknown := layer.keys() - {*Sweep.model_fields, "task", "grid"}:
            raise MadeError(f"{unknown_key(min(unknown, key=str), [*Sweep.model_fields, 'task', 'grid'])}{where}")
        if "task" not in layer:
            return catalog.load("track", layer["track"]) | layer if layer.get("track") else layer
        layer = catalog.load("task", layer["task"]) | {key: value for key, value in layer.items() if key != "task"}
    raise MadeError(f"The task {layer['task']} starts from itself. Remove its `task` key.")


def _labelled(policies: object) -> dict[str, dict[str, Any]]:
    if isinstance(policies, dict) and not policies.keys() & {"type", "name", *registry.METHODS}:
        policies = [
            {"name": label, **(s if isinstance(s, dict) else {"type": s or label})} for label, s in policies.items()
        ]
    if not policies:
        raise MadeError("`policies` is empty. Name at least one, as in [random].")
    labelled: dict[str, dict[str, Any]] = {}
    for spec in policies if isinstance(policies, list) else [policies]:
        expanded = registry.expand_policy(spec)
        source = str(spec.get("type", "pipeline") if isinstance(spec, dict) else spec)
        short = Path(source).stem if catalog.is_yaml_path(source) else source.replace(":", ".").rpartition(".")[2]
        label = str(expanded.pop("name", None) or short or source)
        if label.casefold() in map(str.casefold, labelled):
            raise MadeError(f"Two policies are called {label!r}. Tell them apart with {{type: {source}, name: OTHER}}.")
        labelled[label] = expanded
    return labelled


def _check_nested(keys: list[str], values: dict[str, Any]) -> None:
    if keys[0] not in {"oracle", "policies", "launcher", "llm", "objectives", "constraints"}:
        raise unknown_key(".".join(keys), Sweep.model_fields)
    if keys[0] == "policies" and keys[1] not in values["policies"]:
        raise unknown_name("policy in this sweep", keys[1], values["policies"])


def _interpolated(values: dict[str, Any]) -> Any:
    """Fill in `${seed}`, `${oc.env:NAME}` and the like."""
    plain = {
        key: field.default for key, field in Sweep.model_fields.items() if isinstance(field.default, int | float | str)
    }
    try:
        return OmegaConf.to_container(OmegaConf.create(plain | values, flags={"allow_objects": True}), resolve=True)
    except OmegaConfBaseException as error:
        raise MadeError(f"Cannot fill in `{error.full_key}`: {str(error).splitlines()[0]}") from None
