"""The `made/Discovery-v0` environment."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from made import oracles
from made.crystals import Crystal, System, system_name
from made.envs.base import EpisodeEnv, Observation
from made.envs.systems import SystemSet
from made.episodes.encoding import Encoding
from made.episodes.episode import Episode
from made.episodes.rounds import RoundEvaluator
from made.episodes.rules import Rules
from made.episodes.state import Query
from made.errors import MadeError, unknown_name
from made.known import sources
from made.oracles import Evaluation, Oracle


class DiscoveryEnv(EpisodeEnv):
    """Find new stable crystals in one chemical system, on a budget of oracle queries.

    Args:
        system: The elements, as in `Li-Fe-O`, or a list of systems to draw one from at each reset.
        oracle: Anything that `made.oracles.load` takes; or `fast`, a potential that is fitted to it for training.
        known: A known set's name, a structure file or folder, or a list of those.
        render_mode: `rgb_array`, for `render()` to give a picture of the hull.
        workers: Processes that share each round's relaxations, until `close()`.
        reward: `discoveries`, `hull_gain` or `gap_closed`; see Rewards.
        **arguments: These keys of a run: `track`, which supplies any argument that is not given, `reference`,
            `withhold`, `novel_against`, `budget` (50), `tolerance` (0.1 eV/atom), `protocol` (`strict` or `paper`),
            `max_atoms` (20), `batch` (1), `objectives`, `constraints`, `path_frames` and `pressure` (0 GPa).

    Examples:
        >>> env = gymnasium.make("made/Discovery-v0", system="Al-Ni", oracle="sevennet-0", known="elements")
        >>> observation, info = env.reset(seed=0)
        >>> observation, reward, terminated, truncated, info = env.step(bulk("NiAl", "cesiumchloride", a=2.9))
        >>> reward, info["status"]
        (1.0, 'ok')

    **Actions.**
    A pymatgen Structure, an ASE Atoms, text (CIF, POSCAR, or as in `NiAl Pm-3m a=2.9; Ni 1a; Al 1b`), or a member of
    `action_space`: `species` (for each of `max_atoms` slots,
    0 for no atom or 1 + an index into `state.elements`), `fractions`, and `lattice` (a, b, c from 2 to 20 Å and
    α, β, γ from 60° to 120°, each scaled to run from 0 to 1). Anything else is an `invalid` query,
    as is a cell outside the `constraints`.

    **Observations.**
    `budget_left`; `hull`, its formation energy (eV/atom) at each composition of `composition_grid`; and a row for
    each query of the budget, zero until it is spent: `counts`, `status` (1 ok, 2 unconverged, 3 invalid,
    4 collapsed, 5 exploded, 6 error), and `formation_energy`, `e_above_hull` and `discovery` on the present hull.
    `state` is the same episode with its structures.

    **Rewards.**
    The change in the number of discoveries. It is negative when a find pushes earlier ones off the hull.
    With `reward="hull_gain"` it is how far the step lowered the mean of the hull, in eV/atom, and is never negative.
    With `reward="gap_closed"` it is the step's share of the gap to the reference. A track's test systems refuse that.

    **Start and end.**
    `reset(seed=s)` starts episode 0 of seed s, `reset()` the next episode, and `options={"episode": k}` picks one.
    The system is drawn at random, unless `options` has a `system`. The episode terminates when the budget is spent.

    **Info.**
    `status`, `reason`, `energy_per_atom`, `formation_energy_per_atom` and `e_above_hull` (eV/atom; None if the query
    failed), `stable`, `novel`, `known_as`, `ordering_of`, `unique`, `discovery`, `relaxed` (a Structure or None) and
    `oracle_seconds`; with objectives,
    `properties` too, and with `path_frames`, `path`. With `batch` above 1 it has only `round`: a list of
    those, empty until the round's last step, which also brings the whole round's reward.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012

    def __init__(
        self,
        system: str | Sequence[str] | None = None,
        oracle: object = None,
        known: sources.KnownSpec | None = None,
        render_mode: str | None = None,
        *,
        workers: int = 1,
        reward: str = "discoveries",
        **arguments: Any,
    ) -> None:
        if render_mode not in {None, "rgb_array"}:
            raise unknown_name("render_mode", render_mode, ["rgb_array"])
        if not isinstance(workers, int | np.integer) or workers < 1:
            raise MadeError(f"workers={workers!r} is not valid. Give a whole number, 1 or more.")
        arguments |= {"system": system, "oracle": oracle, "known": known}
        super().__init__(systems := SystemSet(arguments, Rules, ["workers", "reward"]), reward)
        if workers > 1 and systems.oracle.identity is None:
            raise MadeError("Workers cannot share a calculator object. Name it, as in oracle='./file.py:Class'.")
        if workers > 1 and systems.is_fast:
            raise MadeError("The fast oracle takes less time than a worker would. Set workers=1.")
        self._workers = min(workers, self.rules.batch)
        self._evaluator = RoundEvaluator(systems.oracle, self.rules.objectives, self._workers)
        self._latest: dict[Crystal, Evaluation] = {}
        if len(self.systems) == 1:  # so that a fault in its known set is raised here
            systems.prepared(self.systems[0])
        self._encode(self.systems[0])
        self.action_space = self._encoding.action_space
        self.observation_space = self._encoding.observation_space
        self.render_mode = render_mode

    def render(self) -> Any:
        if self.render_mode is None:
            raise MadeError("To get a picture of the hull, make the environment with render_mode='rgb_array'.")
        from made.hull.picture import hull_picture

        state = self.state
        counter = self._started().counter
        queried = np.where(counter.discovered, "discovered", "queried")[~np.isnan(counter.distances)]
        title = f"{system_name(state.elements)}: {state.discoveries} discovered in {len(state.queries)} queries"
        return hull_picture(state.hull, np.array(["known"] * len(state.known) + list(queried)), title)

    def close(self) -> None:
        self._evaluator.close()

    @property
    def _oracle(self) -> Oracle:
        return self._evaluator.oracle

    def _begin(self, episode: Episode) -> None:
        if self._oracle is not self._system.oracle:  # each system has its own fast oracle
            self.close()
            self._evaluator = RoundEvaluator(self._system.oracle, self.rules.objectives, self._workers)
            self._latest = {}
        self._evaluator.probes = [episode.known.smallest]
        if episode.known.system != self._encoding.system:
            self._encode(episode.known.system)

    def _encode(self, system: System) -> None:
        self._encoding = Encoding(system, self.rules.budget, self.rules.max_atoms, set(map(len, self.systems)))
        self.composition_grid = self._encoding.grid

    def _structure(self, episode: Episode, action: Any) -> object:
        return self._encoding.decode(action) if isinstance(action, Mapping) else action

    def _observe(self, episode: Episode) -> Observation:
        return self._encoding.observe(episode.state)

    def _info(self, queries: Sequence[Query]) -> dict[str, Any]:
        infos = [query.scalar_info() | {"relaxed": query.structure} for query in queries]
        if self.rules.objectives:
            for info, query in zip(infos, queries, strict=True):
                info["properties"] = dict.fromkeys(self.rules.objectives) | query.properties
        if self._oracle.settings.path_frames:
            infos = [info | {"path": query.path} for info, query in zip(infos, queries, strict=True)]
        return {"round": infos} if self.rules.batch > 1 else infos[0]

    def _evaluate(self, crystals: list[Crystal]) -> list[Evaluation]:
        """Repeating the last cell gets the same answer, timing included, as Gymnasium expects of a repeated step."""
        new = [crystal for crystal in dict.fromkeys(crystals) if crystal not in self._latest]
        answers = self._latest | dict(zip(new, self._evaluator.evaluate_round(new), strict=True))
        self._latest = {c: answers[c] for c in crystals if answers[c].status != oracles.Status.ERROR}
        return [answers[crystal] for crystal in crystals]
