"""From a name, a path or a mapping to a policy or a component: built in, a user's class, or an entry point."""

import functools
import importlib.metadata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from made._utils import Settings, plugins
from made.config import catalog
from made.errors import MadeError, unknown_name
from made.policies.protocols import Policy

METHODS = {"policy": "propose", "planner": "plan", "generator": "generate", "filter": "reject", "selector": "score"}
COMPONENT_METHODS = {*METHODS.values(), "get_potential_energy"}  # by which an object in settings is known as one
PLURALS = {kind: "policies" if kind == "policy" else f"{kind}s" for kind in METHODS}
# The `type` that records hold for these policies. It names the class alone, without the settings of the YAML file.
RECORDED_AS = {"adaptive": "active-search", "hull-search": "expected-gain", "orchestrator": "react"}
BUILT_IN = {
    "policy": {
        "pipeline": "pipeline:Pipeline",
        RECORDED_AS["adaptive"]: "adaptive.policy:AdaptiveSearch",
        RECORDED_AS["hull-search"]: "hull_search.policy:HullSearch",
        RECORDED_AS["orchestrator"]: "llm.orchestrator:Orchestrator",
        "callable": "outside:CallablePolicy",
        "outside": "outside:OutsideAgent",
        "trained-edits": "edit_agents:EditAgent",
        "untrained-edits": "edit_agents:RandomEdits",
        "blind": "blind:Blind",
        "doping": "probes:DopingProbe",
        "distortion": "probes:DistortionProbe",
        "hoarding": "probes:HoardingProbe",
        "false-minima": "probes:FalseMinimaProbe",
        "copying": "probes:CopyingProbe",
    },
    "planner": {
        "all": "planners:AllFormulas",
        "random": "planners:RandomPlanner",
        "iterative": "planners:IterativePlanner",
        "unexplored": "planners:UnexploredPlanner",
        "ucb": "planners:UcbPlanner",
        "likely": "planners:LikelyPlanner",
        "diversity": "planners:DiversityPlanner",
        "llm": "llm.stages:LlmPlanner",
        "agent": "agents:AgentPlanner",
    },
    "generator": {
        "random": "generators.random_cells:RandomGenerator",
        "symmetric": "generators.random_cells:SymmetricGenerator",
        "template": "generators.templates:TemplateGenerator",
        "template-net": "generators.templates:TemplateNetGenerator",
        "mutate": "generators.mutate:MutateGenerator",
        "maskgxt": "generators.maskgxt:MaskGxtGenerator",
        "hybrid": "generators.predictors:HybridGenerator",
        "files": "generators.files:FileGenerator",
        "replay": "generators.files:ReplayGenerator",
        "chemeleon": "generators.chemeleon:ChemeleonGenerator",
        "pool": "generators.files:CachedGenerator",
    },
    "filter": {
        "min-distance": "filters:MinDistanceFilter",
        "smact": "filters:SmactFilter",
        "unique": "filters:UniquenessFilter",
        "chain": "filters:FilterChain",
    },
    "selector": {
        "random": "selectors.simple:RandomSelector",
        "diversity": "selectors.simple:DiversitySelector",
        "surrogate": "selectors.surrogate:SurrogateSelector",
        "hull-gain": "hull_search.selector:HullGainSelector",
        "weighted": "selectors.simple:WeightedSelector",
        "pareto": "selectors.simple:ParetoSelector",
        "llm": "llm.stages:LlmSelector",
        "agent": "agents:AgentSelector",
    },
}


def load(policy: object, **arguments: Any) -> Policy:
    """Build a policy.

    Args:
        policy: A name from `made list`, a YAML file, `./file.py:Class` or a mapping of settings.
        **arguments: Changes to its settings.

    Returns:
        An object with `propose(state)`.

    Examples:
        >>> policy = made.policies.load("random", generator={"size": 8})
        >>> set(policy.propose(env.unwrapped.state).symbol_set) == {"Al", "Ni"}
        True
    """
    spec = catalog.merged(expand_policy(policy), arguments)
    shared = spec.pop("llm", None) if spec["type"] == "pipeline" else None
    return build("policy", with_llm(spec, shared or {}))


def with_llm(spec: Any, shared: Any) -> Any:
    """`spec` with these `llm` keys laid under those of each language-model component. An orchestrator's pass down."""
    if isinstance(spec, list | tuple):
        return [with_llm(item, shared) for item in spec]
    if spec == "llm":
        spec = {"type": spec}
    if not isinstance(spec, dict):
        return spec
    if spec.get("type") in ("llm", RECORDED_AS["orchestrator"]):
        layers = ({"model": each} if isinstance(each, str) else each for each in (shared, spec.get("llm") or {}))
        shared = catalog.merged(*layers)
        spec = spec | {"llm": shared}
    nested = ("planner", "selector", "selectors", *["policy"] * (spec.get("type") == "blind"))
    return spec | {key: with_llm(spec[key], shared) for key in nested if key in spec}


def expand_policy(spec: object) -> dict[str, Any]:
    """A policy's settings with any named policy written out, so that `type` is a class."""
    if isinstance(spec, dict) and catalog.type_of(spec) is None:
        spec = {"type": "pipeline", **spec}
    name, arguments = split("policy", spec)
    if name in RECORDED_AS:
        return catalog.merged(catalog.load("policy", name) | {"type": RECORDED_AS[name]}, arguments)
    if name in catalog.names("policy") or catalog.is_yaml_path(name):
        try:
            return catalog.merged(expand_policy(catalog.load("policy", name)), arguments)
        except RecursionError:
            raise MadeError(f"The policy {name} starts from itself. Change its `type`.") from None
    return {"type": name, **arguments}


def build(kind: str, spec: object) -> Any:
    """A component from a name or `{type: name, ...}`. One that is already built is handed back."""
    if not isinstance(spec, str | Path | Mapping) and hasattr(spec, METHODS[kind]):
        return spec() if isinstance(spec, type) else spec
    name, arguments = split(kind, spec)
    factory = find(kind, name)
    if isinstance(factory, type) and issubclass(factory, Settings):
        component = factory.parse(arguments, f"{kind}." if kind != "policy" else "")
    else:
        component = plugins.construct(factory, arguments, name)
    if not callable(getattr(component, METHODS[kind], None)):
        raise MadeError(f"{name} is not a {kind}: it needs a method `{METHODS[kind]}`. See docs/policies.md.")
    return component


def split(kind: str, spec: object) -> tuple[str, dict[str, Any]]:
    if isinstance(spec, str | Path):
        return str(spec), {}
    if not isinstance(spec, Mapping) or not isinstance(name := catalog.type_of(spec), str):
        raise MadeError(f"{spec!r} is not a {kind}. Give its name, or a mapping like {{type: NAME, key: value}}.")
    return name, {key: value for key, value in spec.items() if key not in {"type", "_target_"}}


def find(kind: str, name: str) -> Any:
    return plugins.load_object(reference(kind, name))


def reference(kind: str, name: str) -> str:
    """Where a name's class is, as `module:Class` or `file.py:Class`."""
    if name in BUILT_IN[kind]:
        return f"made.policies.{BUILT_IN[kind][name]}"
    if name in installed(kind):
        return installed(kind)[name]
    if plugins.is_reference(name):
        return name
    choices = [*(catalog.names(kind) if kind == "policy" else BUILT_IN[kind]), *installed(kind)]
    raise unknown_name(kind, name, choices, "For your own, write ./file.py:Class.")


def by_name(kind: str, components: Sequence[Any]) -> dict[str, Any]:
    """Built-in ones go by their names in YAML, and others by their class. Repeats are numbered."""
    named: dict[str, Any] = {}
    for component in components:
        name = name_of(kind, component)
        named[f"{name}{len(named) + 1}" if name in named else name] = component
    return named


def name_of(kind: str, component: object) -> str:
    names = {reference.rpartition(":")[2]: name for name, reference in BUILT_IN[kind].items()}
    return names.get(type(component).__name__, type(component).__name__)


@functools.cache
def installed(kind: str) -> dict[str, str]:
    """What other packages offer under the entry-point groups `made.policies`, `made.planners` and so on."""
    return {point.name: point.value for point in importlib.metadata.entry_points(group=f"made.{PLURALS[kind]}")}
