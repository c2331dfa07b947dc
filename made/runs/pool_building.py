"""Making a replay pool. Each relaxation is cached as it ends, which is what lets the same command resume."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeInt, PositiveInt

import made
from made import optional, oracles
from made.crystals import identity
from made.crystals.crystal import Crystal
from made.crystals.formulas import formula_space
from made.crystals.systems import System, system_name
from made.envs.episode import Episode
from made.envs.rules import Rules
from made.errors import MadeError
from made.known import sources
from made.known.system_lists import parse_systems
from made.launchers.crew import Crew, crew_of, local_workers
from made.launchers.settings import Launcher, default_workers
from made.launchers.worker import Call
from made.oracles.oracle import DEFAULT_ORACLE, obstacles
from made.policies import registry
from made.policies.component import Component, parts
from made.policies.description import full_settings
from made.policies.pipeline import as_crystals, narrowed
from made.policies.seeding import seed_globals
from made.pools import file, load_pool
from made.progress import notice
from made.runs import records
from made.runs.relaxing import relax_all
from made.settings import Settings, differences, without_secrets

MAX_ROUNDS = 64  # through the formulas, for a generator that keeps repeating itself


class PoolSettings(Settings):
    systems: Any
    generator: Any = "template"
    size: int = Field(default=1024, ge=1, le=100_000)  # candidates for each system
    max_atoms: int = Field(default=20, ge=2, le=200)
    oracle: Any = DEFAULT_ORACLE
    surrogate: Any = "sevennet-0"
    known: str | list[str] = "prototypes"
    seed: NonNegativeInt = 0
    workers: PositiveInt = Field(default_factory=default_workers)
    out: Path


def build_pool(settings: PoolSettings) -> None:
    systems, generator = parse_systems(settings.systems), registry.build("generator", settings.generator)
    components = [part for part in parts(generator) if isinstance(part, Component)]
    missing = obstacles(settings.oracle) + obstacles(settings.surrogate) + sources.check(settings.known, systems)
    optional.raise_if_any(missing + [problem for component in components for problem in component.obstacles()])
    oracle, surrogate = oracles.load(settings.oracle), oracles.load(settings.surrogate)
    if oracle.identity == surrogate.identity:
        raise MadeError("The surrogate is the oracle, so agents would see the answers. Try surrogate.max_steps=0.")
    for system, require in itertools.product(
        systems, [oracle.require, surrogate.require, *(c.require for c in components)]
    ):
        require(system)
    header = _header(settings, systems, generator, oracle, surrogate)
    if settings.out.exists():
        stored = {key: value for key, value in load_pool(settings.out).header.items() if key in header}
        if changes := list(differences(stored, header)):
            raise MadeError(f"{settings.out} is another pool. Changed: {'; '.join(changes[:6])}. Choose another `out`.")
        return notice(f"{settings.out} is already complete.")
    settings.out.parent.mkdir(parents=True, exist_ok=True)
    with crew_of(local_workers(Launcher(), settings.workers)) as crew:
        stocks = [_stock(system, settings, generator, oracle, surrogate, crew) for system in systems]
    return file.write(settings.out, header | {"made": made.__version__}, stocks)


def _header(
    settings: PoolSettings, systems: list[System], generator: Any, oracle: oracles.Oracle, surrogate: oracles.Oracle
) -> dict[str, Any]:
    header = settings.model_dump(include={"size", "max_atoms", "seed"}) | {"matcher": identity.TOLERANCES}
    header["systems"] = list(map(system_name, systems))
    header["known"] = [Path(name).name for name in sources.as_list(settings.known)]
    header["generator"] = full_settings("generator", settings.generator, generator)
    for role, each in {"oracle": oracle, "surrogate": surrogate}.items():
        header[role] = {"name": each.name, "settings": without_secrets(dict(each.settings)), "identity": each.identity}
    return records.as_stored(header)


def _stock(
    system: System,
    settings: PoolSettings,
    generator: Any,
    oracle: oracles.Oracle,
    surrogate: oracles.Oracle,
    crew: Crew,
) -> file.Stock:
    name, listings, rules = (
        system_name(system),
        sources.find(settings.known, system).listings,
        Rules(max_atoms=settings.max_atoms),
    )

    def answered(by: oracles.Oracle, crystals: Sequence[Crystal], what: str) -> dict[Crystal, oracles.Evaluation]:
        return dict(zip(crystals, relax_all(by, crystals, crew, f"{name}: {what}"), strict=True))

    answers = answered(oracle, [listing.crystal for listing in listings], "relaxing the known phases")
    known = rules.known_set(system, listings, lambda crystals: [answers[crystal] for crystal in crystals])
    candidates = _generated(generator, Episode(known, rules, settings.seed, 0), settings.size)
    answers |= answered(oracle, candidates, "relaxing the candidates")
    results = [result for candidate in candidates if (result := answers[candidate].crystal)]
    estimates = answered(surrogate, [*known.geometries, *candidates, *results], "estimating")
    estimates = {c: dataclasses.replace(each, crystal=each.crystal and c) for c, each in estimates.items()}

    groups: defaultdict[str, tuple[list[Crystal], list[Crystal]]] = defaultdict(lambda: ([], []))
    for side, crystals in enumerate([results, [*known.geometries, *results]]):
        for crystal in crystals:
            groups[crystal.reduced_formula][side].append(crystal)
    found: list[tuple[file.Pair, bool | None]] = []
    crew.run_all(_verdicts, list(groups.values()), f"{name}: matching", lambda _, more: found.extend(more))
    verdicts = dict(sorted(found, key=lambda item: [crystal.key for crystal in item[0]]))
    notice(f"{name}: {len(candidates):,} candidates, of which {len(results):,} have an energy.")
    return file.Stock(system, listings, candidates, answers, estimates, verdicts)


def _generated(generator: Any, episode: Episode, size: int) -> list[Crystal]:
    """One for each of random formulas, going round them again until there are enough."""
    state = episode.state
    seed_globals(episode.seed_sequence(0))
    space = narrowed(generator, state, formula_space(state.elements, state.max_atoms))
    found: dict[Crystal, None] = {}
    for _ in range(MAX_ROUNDS):
        if wanted := [space[index] for index in state.rng.permutation(len(space))[: size - len(found)]]:
            found |= dict.fromkeys(as_crystals(generator.generate(state, wanted, 1), state)[: size - len(found)])
    if not found:
        raise MadeError(f"The generator made no {system_name(state.elements)} candidate. Choose another.")
    return list(found)


def _verdicts(group: tuple[list[Crystal], list[Crystal]], call: Call) -> list[tuple[file.Pair, bool | None]]:
    verdicts = [(pair, identity.matches(*pair)) for pair in itertools.product(*group)]
    return [(pair, verdict) for pair, verdict in verdicts if verdict is not False]
