"""The `made/Discovery-v0` environment."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from made import oracles
from made.crystals.crystal import Crystal, InvalidStructure
from made.crystals.systems import parse_system, system_name
from made.envs.assay import Assay
from made.envs.encoding import Encoding
from made.envs.episode import Episode
from made.envs.rules import Rules
from made.envs.state import Query, State
from made.errors import MadeError, unknown_name
from made.known import sources
from made.oracles.cache import evaluate_all
from made.oracles.evaluation import Evaluation
from made.oracles.oracle import DEFAULT_ORACLE

DEFAULT_SYSTEM = "Mg-Sn-Sr"


class DiscoveryEnv(gymnasium.Env[dict[str, np.ndarray], Any]):
    """Find new stable crystals in one chemical system, on a budget of oracle queries.

    ## Arguments
    `system`, `oracle` and `known` as in a sweep, and the rules: `budget` (50), `tolerance` (0.1 eV/atom),
    `protocol` ("strict" or "paper"), `max_atoms` (20), `batch` (1) and `objectives` (none). `workers` (1)
    processes share each round's relaxations, until `close()`.

    ## Actions
    A pymatgen Structure, an ASE Atoms, or a member of `action_space`: `species` (for each of `max_atoms` slots,
    0 for no atom or 1 + an index into `state.elements`), `fractions`, and `lattice` (a, b, c from 2 to 20 Å and
    α, β, γ from 60° to 120°, each scaled to run from 0 to 1). Anything else is an `invalid` query.

    ## Observations
    `budget_left`; `hull`, its formation energy (eV/atom) at each composition of `composition_grid`; and a row for
    each query of the budget, zero until it is spent: `counts`, `status` (1 ok, 2 unconverged, 3 invalid,
    4 collapsed, 5 exploded, 6 error), and `formation_energy`, `e_above_hull` and `discovery` on the present hull.
    `state` is the same episode with its structures.

    ## Rewards
    The change in the number of discoveries. It is negative when a find pushes earlier ones off the hull.

    ## Start and end
    `reset(seed=s)` starts episode 0 of seed s, `reset()` the next episode, and `options={"episode": k}` picks one.
    The episode terminates when the budget is spent; it is never truncated.

    ## Info
    `status`, `reason`, `energy_per_atom`, `formation_energy_per_atom` and `e_above_hull` (eV/atom; None if the query
    failed), `stable`, `novel`, `unique`, `discovery`, `relaxed` (a Structure or None) and `oracle_seconds`; with
    objectives, `properties` too. With `batch` above 1 it has only `round`: a list of those, empty until the round's
    last step, which also brings the whole round's reward.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012

    def __init__(
        self,
        system: str | Sequence[str] = DEFAULT_SYSTEM,
        oracle: object = DEFAULT_ORACLE,
        known: sources.KnownSpec = "prototypes",
        render_mode: str | None = None,
        *,
        workers: int = 1,
        **rules: Any,
    ) -> None:
        if render_mode not in {None, "rgb_array"}:
            raise unknown_name("render_mode", render_mode, ["rgb_array"])
        if unknown := sorted(rules.keys() - Rules.model_fields.keys()):
            raise unknown_name("argument", unknown[0], [*Rules.model_fields, "system", "oracle", "known", "workers"])
        if not isinstance(workers, int | np.integer) or workers < 1:
            raise MadeError(f"workers={workers!r} is not valid. Give a whole number, 1 or more.")
        elements, self._rules, self._oracle = parse_system(system), Rules.parse(rules), oracles.load(oracle)
        self._oracle.require(elements)
        if workers > 1 and self._oracle.identity is None:
            raise MadeError("Workers cannot share a calculator object. Name it, as in oracle='./file.py:Class'.")
        self._assay = Assay(self._oracle, self._rules.objectives, min(workers, self._rules.batch))
        self._known = self._rules.known_set(
            elements,
            sources.find(known, elements).listings,
            lambda crystals: evaluate_all(self._oracle, crystals, f"Relaxing the known {system_name(elements)} phases"),
        )
        self._encoding = Encoding(elements, self._rules)
        self.action_space, self.observation_space = self._encoding.action_space, self._encoding.observation_space
        self.composition_grid, self.render_mode = self._encoding.grid, render_mode
        self._seed, self._index = 0, -1
        self._episode: Episode | None = None
        self._latest: dict[Crystal, Evaluation] = {}

    @property
    def state(self) -> State:
        """The frozen view that policies are given."""
        return self._started().state

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._seed, self._index = seed, -1
        elif self._episode is None:
            self._seed = int(self.np_random.integers(2**63))
        self._index = (options or {}).get("episode", self._index + 1)
        self._episode = Episode(self._known, self._rules, self._seed, self._index)
        return self._encoding.observe(self._episode), {}

    def step(self, action: Any) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        episode = self._started()
        if not episode.state.budget_left:
            raise gymnasium.error.ResetNeeded("The budget is spent. Call reset() to start another episode.")
        before = episode.state.discoveries
        try:
            episode.hold(self._encoding.decode(action) if isinstance(action, Mapping) else action)
        except InvalidStructure as error:
            episode.hold_refused(str(error))
        try:
            infos = [] if episode.round_left else list(map(self._info, episode.settle(self._evaluate_round)))
        except BaseException:
            episode.withdraw()  # a user's function failed, or Ctrl-C came: the step can be taken again
            self._assay.close()  # or its helpers would go on with the round
            raise
        reward = float(episode.state.discoveries - before)
        info = {"round": infos} if self._rules.batch > 1 else infos[0]
        return self._encoding.observe(episode), reward, not episode.state.budget_left, False, info

    def render(self) -> Any:
        if self.render_mode is None:
            raise MadeError("To get a picture of the hull, make the environment with render_mode='rgb_array'.")
        from made.hull.picture import hull_picture

        state, tally = self.state, self._started().tally
        queried = np.where(tally.discovered, "discovered", "queried")[~np.isnan(tally.distances)]
        title = f"{system_name(state.elements)}: {state.discoveries} discovered in {len(state.queries)} queries"
        return hull_picture(state.hull, np.array(["known"] * len(state.known) + list(queried)), title)

    def close(self) -> None:
        self._assay.close()

    def _info(self, query: Query) -> dict[str, Any]:
        properties = {"properties": dict.fromkeys(self._rules.objectives) | query.properties}
        return query.scalar_info() | {"relaxed": query.structure} | (properties if self._rules.objectives else {})

    def _evaluate_round(self, crystals: list[Crystal]) -> list[Evaluation]:
        """Repeating the last cell gets the same answer, timing included, as Gymnasium expects of a repeated step."""
        new = [crystal for crystal in dict.fromkeys(crystals) if crystal not in self._latest]
        answers = self._latest | dict(zip(new, self._assay.evaluate_round(new), strict=True))
        self._latest = {c: answers[c] for c in crystals if answers[c].status != oracles.Status.ERROR}
        return [answers[crystal] for crystal in crystals]

    def _started(self) -> Episode:
        if self._episode is None:
            raise gymnasium.error.ResetNeeded("Call reset() first.")
        return self._episode
