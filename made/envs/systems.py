"""From an environment's arguments to the systems that it plays, each with its known set, reference and oracle."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

from made import oracles
from made._utils import SharedByCopies
from made.config import catalog
from made.crystals import Crystal, System, parse_system, system_name
from made.envs import fast_oracle
from made.episodes import DEFAULT_SYSTEM, CoreRules, Episode, Rules, require_feasible
from made.episodes.pools import ReplayPool, load_pool
from made.errors import MadeError, unknown_name
from made.io import parse_systems
from made.known import KnownLibrary, KnownSet, Reference, Selection, hidden_from, sources
from made.metrics import tracks
from made.oracles import DEFAULT_ORACLE, Oracle, evaluate_all
from made.oracles.settings import RUN_KEYS
from made.runner import known_sets
from made.runner.launchers.settings import Launcher
from made.runner.settings import Sweep

KEYS = ("system", "oracle", "known", "novel_against", "reference", "withhold", "track", *RUN_KEYS)


@dataclasses.dataclass(frozen=True, eq=False)
class PreparedSystem(SharedByCopies):
    """One system, ready to be played."""

    sweep: Sweep
    oracle: Oracle
    real_oracle: Oracle  # the same, unless that is the fast one
    found: Selection
    known: KnownSet
    library: KnownLibrary
    pool: ReplayPool | None

    @cached_property
    def reference(self) -> Reference | None:
        """It is relaxed only for a reward or a record that needs it."""
        if self.found.reference is None:
            return None
        description = f"Relaxing the {system_name(self.known.system)} reference"
        relax = partial(evaluate_all, self.real_oracle, description=description)
        return Reference.of(self.known, self.found.reference, relax, self.sweep.to_check(self.real_oracle))

    @cached_property
    def candidates(self) -> list[Crystal]:
        """A pool's; none when live."""
        return self.pool.allowed_candidates(self.known.system, self.sweep) if self.pool else []

    def new_episode(self, rules: Rules, seed: int, index: int) -> Episode:
        matching: dict[str, Any] = {"matcher": self.pool.matcher(self.known.system)} if self.pool else {}
        return Episode(self.known, rules, seed, index, library=self.library, oracle=self.oracle, **matching)


class SystemSet(SharedByCopies):
    """The settings, checked as a sweep's are. A system is prepared when it is first played, once for all copies."""

    def __init__(self, arguments: dict[str, Any], rules: type[CoreRules], own_keys: Sequence[str]) -> None:
        """`rules` has the rules that the environment takes, and `own_keys` the other arguments that it has taken."""
        if unknown := sorted(arguments.keys() - {*KEYS, *rules.model_fields, *own_keys}):
            raise unknown_name("argument", unknown[0], [*KEYS, *rules.model_fields, *own_keys])
        given = {key: value for key, value in arguments.items() if value is not None}
        of_track = tracks.load(str(given["track"])).keys if given.get("track") else {}
        self.is_fast, teacher = fast_oracle.split(given.pop("oracle", None))
        values: dict[str, Any] = {"system": of_track.get("systems"), **of_track, **given}
        values |= {"oracle": teacher} if teacher else {}
        self.rules = Rules.parse({key: value for key, value in values.items() if key in Rules.model_fields})
        self.pool = load_pool(values["pool"]) if values.get("pool") else None
        self.systems = parse_systems(values["system"] or (self.pool.systems if self.pool else DEFAULT_SYSTEM))
        require_feasible(self.rules.constraints, self.systems, self.rules.max_atoms)
        self.oracle = self._oracle(values)
        for system in self.systems:
            self.oracle.require(system)
            if self.pool:
                self.pool.require(system, self.rules)
        known = sources.at_pressure(values.get("known") or sources.DEFAULT_KNOWN, self.oracle.settings.pressure)
        self.sweep = Sweep.parse(
            {
                **dict(self.rules),
                "systems": self.systems,
                "policies": {},
                "oracle": self.oracle.settings.model_dump(),
                "known": self.pool.header["known"] if self.pool else known,
                "novel_against": sources.as_list(values.get("novel_against") or []),
                "reference": sources.as_list(values.get("reference") or []),
                "withhold": values.get("withhold"),
                "track": str(values["track"]) if of_track else None,
                "pool": str(self.pool.path) if self.pool else None,
                "launcher": Launcher(name="debug"),
                "out": ".",
            }
        )
        self.hidden_from = hidden_from(self.sweep.reference, self.sweep.withhold)
        self._path_frames = self.oracle.settings.path_frames
        if self.is_fast:
            self.oracle = fast_oracle.with_frames(self.oracle, self.systems)
        self._prepared: dict[System, PreparedSystem] = {}

    def require_open_reference(self) -> None:
        """For a reward that tells of it. That of a test track is refused, whether or not the track is named."""
        if not self.hidden_from:
            raise MadeError("reward='gap_closed' needs a reference. Give `track`, `reference` or `withhold`.")
        for name in catalog.names("track"):
            track = tracks.load(name)
            is_its_reference = (
                name == self.sweep.track or track.keys["known"] in self.sweep.known + self.sweep.reference
            )
            if is_its_reference and not name.endswith("-dev") and (tested := set(track.systems) & set(self.systems)):
                raise MadeError(
                    f"{system_name(min(tested))} is a test system of {name}, and reward='gap_closed' would give away "
                    f"its reference. Use reward='hull_gain', or train on track='{name}-dev' or on other systems."
                )

    def named(self, system: object) -> System:
        if (elements := parse_system(system)) not in self.systems:
            raise unknown_name("system", system, map(system_name, self.systems))
        return elements

    def prepared(self, system: System) -> PreparedSystem:
        if system not in self._prepared:
            found = known_sets.find(self.sweep, system)
            relax = partial(evaluate_all, self.oracle)
            known, _ = known_sets.relaxed(
                self.sweep, self.oracle, system_name(system), found._replace(reference=None), relax
            )
            answering = self.oracle
            if self.is_fast:
                answering = fast_oracle.fitted(self.oracle, known, self.rules.max_atoms, self._path_frames)
            hidden = tracks.hidden_systems(self.systems, self.sweep.track) if self.hidden_from else []
            library = KnownLibrary(
                () if self.pool else tuple(self.sweep.known), system, self.hidden_from, tuple(hidden)
            )
            self._prepared[system] = PreparedSystem(
                self.sweep, answering, self.oracle, found, known, library, self.pool
            )
        return self._prepared[system]

    def _oracle(self, values: dict[str, Any]) -> Oracle:
        changes = {key: values[key] for key in RUN_KEYS if key in values}
        if not self.pool:
            return oracles.load(values.get("oracle") or DEFAULT_ORACLE, **changes)
        if values.get("reference") or "withhold" in values or self.is_fast:
            raise MadeError("A pool takes no track, reference, withhold or fast oracle. Set pool=None.")
        if values.get("oracle") or changes:
            self.pool.oracle.require_same(values.get("oracle") or self.pool.oracle, "the environment", **changes)
        if values.get("known"):
            self.pool.require_known(sources.as_list(values["known"]))
        return self.pool.oracle
