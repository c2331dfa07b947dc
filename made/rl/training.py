"""Masked PPO in a folder: a checkpoint after every update, a learning curve, and resuming.

stable-baselines3's own files are pickles, so they are neither written nor read.
"""

import copy
import io
import time
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import pandas as pd
import torch
from gymnasium.wrappers import TransformReward
from matplotlib.figure import Figure
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

from made._utils import (
    array_files,
    as_csv,
    differences,
    locked_folder,
    notice,
    progress,
    require_writable,
    without_secrets,
    write_files,
)
from made._utils.torch_state import TorchState, optimiser_tensors, restore_optimiser
from made.crystals import system_name
from made.crystals.validity import are_metals
from made.envs import fast_oracle
from made.episodes import CoreRules
from made.errors import MadeError
from made.known import sources
from made.metrics import tracks
from made.oracles import DEFAULT_ORACLE, parse_settings, settings_of
from made.policies.agents import AGENT_FILE, Agent
from made.rl.network import RowPolicy
from made.rl.settings import AgentTraining

STATE_FORMAT = "made-agent-state"
STATE_VERSION = 1
STATE_FILE = "state.safetensors"
FREE_TO_CHANGE = {"steps", "minutes", "out"}
CURVE_EVERY_SECONDS = 30.0
# PPO's critic learns best from rewards of about 1.
REWARD_UNITS = {"discoveries": 1.0, "hull_gain": 0.01, "gap_closed": 0.1}
REWARD_LABELS = {"discoveries": "Discoveries", "hull_gain": "Hull gain (eV/atom)", "gap_closed": "Gap closed"}

Curve = list[dict[str, float]]


def train(settings: AgentTraining) -> Curve:
    """Train until `steps` or `minutes` is reached, going on from whatever `settings.out` holds."""
    require_writable(settings.out)
    first: Any = gymnasium.make(settings.env_id, **settings.env_arguments).unwrapped
    steps = first.rules.budget * (1 + first.arguments.get("max_edits", 0))
    rollout_steps = (
        settings.rollout_steps if "rollout_steps" in settings.model_fields_set else max(steps, settings.rollout_steps)
    )
    if settings.envs * rollout_steps < settings.batch_size or rollout_steps < steps:
        raise MadeError(
            f"rollout_steps must be at least an episode's {steps}, and envs times that at least batch_size. Raise it."
        )
    rules = {key: getattr(first.rules, key) for key in CoreRules.model_fields}
    settings = settings.model_copy(update=rules | {"rollout_steps": rollout_steps})
    envs = [copy.deepcopy(first) for _ in range(settings.envs)]  # copies share their known sets and fast oracles
    with locked_folder(settings.out), TorchState.for_precision("float32").applied():
        run = _AgentRun(settings, envs)
        run.finish()
    return run.curve


class _AgentRun:
    def __init__(self, settings: AgentTraining, envs: list[Any]) -> None:
        self.settings = settings
        self.env = envs[0]
        self.recipe = without_secrets(settings.model_dump(mode="json", exclude=FREE_TO_CHANGE))
        if not self.env.pool:
            of_track = tracks.load(settings.track).keys if settings.track else {}
            is_fast, oracle = fast_oracle.split(settings.oracle)
            oracle = without_secrets(parse_settings(oracle or of_track.get("oracle", DEFAULT_ORACLE)).model_dump())
            self.recipe["oracle"] = {"type": fast_oracle.NAME, "of": oracle} if is_fast else oracle
            self.recipe["known"] = settings.known or of_track.get("known", sources.DEFAULT_KNOWN)
        self.recipe["pool"] = self.env.pool and f"sha256 {self.env.pool.content_hash}"
        self.recipe["systems"] = list(map(system_name, self.env.systems))
        self.unit = unit = REWARD_UNITS[settings.reward]
        scaled = [partial(TransformReward, env, lambda reward: float(reward) / unit) for env in envs]
        self.model = MaskablePPO(
            RowPolicy,
            VecMonitor(DummyVecEnv([*scaled]), info_keywords=("discoveries",)),
            learning_rate=settings.learning_rate,
            n_steps=settings.rollout_steps,
            batch_size=settings.batch_size,
            n_epochs=settings.epochs,
            gamma=settings.discount,
            ent_coef=settings.entropy,
            policy_kwargs={"width": settings.width},
            stats_window_size=settings.envs * settings.rollout_steps,
            seed=settings.seed,
            device="cpu",
        )
        self.curve: Curve = self._resumed()

    def finish(self) -> None:
        settings = self.settings
        drawn = time.monotonic()
        with progress("Steps", settings.steps) as update:
            while self._total("steps") < settings.steps and self._total("minutes") < (settings.minutes or np.inf):
                self._update()
                self._save()
                update(min(int(self._total("steps")), settings.steps))
                if time.monotonic() - drawn > CURVE_EVERY_SECONDS:
                    notice(f"{self._total('steps'):,} steps. {self._label}: {self._total(settings.reward):.3g}")
                    self._draw()
                    drawn = time.monotonic()
        self._draw()

    def _update(self) -> None:
        """Each rollout starts new episodes from its own seed, so a resumed run repeats an unbroken one."""
        began = time.monotonic()
        steps = self.settings.envs * self.settings.rollout_steps
        self.model.set_random_seed(int(np.random.default_rng([self.settings.seed, len(self.curve)]).integers(2**31)))
        self.model.learn(steps, log_interval=None)
        self.curve.append(
            {
                "steps": int(self._total("steps")) + steps,
                "minutes": self._total("minutes") + (time.monotonic() - began) / 60,
                "discoveries": float(np.mean([episode["discoveries"] for episode in self.model.ep_info_buffer])),
            }
        )
        if self.settings.reward != "discoveries":
            returns = [episode["r"] for episode in self.model.ep_info_buffer]
            self.curve[-1][self.settings.reward] = self.unit * float(np.mean(returns))

    @property
    def _label(self) -> str:
        return f"{REWARD_LABELS[self.settings.reward]} in {self.settings.budget} queries"

    def _total(self, name: str) -> float:
        return self.curve[-1][name] if self.curve else 0

    def _save(self) -> None:
        scorer = self.model.policy.features_extractor
        surrogate = (
            without_secrets(self.env.surrogate.settings.model_dump()) if self.settings.env == "selection" else None
        )
        agent = Agent(scorer.actor_layers(), self.settings.env, surrogate)
        agent.save(self.settings.out / AGENT_FILE, self.recipe | self.curve[-1])
        tensors = scorer.state_dict() | optimiser_tensors(self.model.policy.optimizer)
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
        description = {"recipe": self.recipe, "curve": self.curve}
        array_files.write(self.settings.out / STATE_FILE, STATE_FORMAT, STATE_VERSION, arrays, description)

    def _resumed(self) -> Curve:
        out = self.settings.out
        remedy = "Choose another `out`."
        if not (out / STATE_FILE).exists():
            if (out / AGENT_FILE).exists():
                raise MadeError(f"{out} holds an agent, but no {STATE_FILE} to resume from. {remedy}")
            return []
        arrays, description = array_files.read(out / STATE_FILE, STATE_FORMAT, STATE_VERSION, remedy)
        defaults = AgentTraining().model_dump(mode="json", exclude=FREE_TO_CHANGE)  # for keys newer than the file
        if not all(map(are_metals, self.env.systems)):
            defaults["mixed_valence"] = False
        before = defaults | description["recipe"]
        if not before["pool"]:  # earlier releases stored these as they were given, and had other defaults
            before["known"] = before["known"] or "prototypes"
            before["reject_artefacts"] = description["recipe"].get("reject_artefacts", False)
            if not fast_oracle.split(before["oracle"])[0]:
                before["oracle"] = settings_of(before["oracle"] or DEFAULT_ORACLE, None).model_dump()
        if changes := list(differences(before, self.recipe)):
            raise MadeError(f"{out} was trained with other settings. Changed: {'; '.join(changes)}. {remedy}")
        policy = self.model.policy
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        policy.features_extractor.load_state_dict({name: t for name, t in tensors.items() if "/" not in name})
        restore_optimiser(policy.optimizer, {name: t for name, t in tensors.items() if "/" in name})
        notice(f"Going on from step {description['curve'][-1]['steps']:,} in {out}.")
        return description["curve"]

    def _draw(self) -> None:
        table = pd.DataFrame(self.curve)
        figure = Figure(figsize=(6, 3.5), layout="constrained")
        axes = figure.add_subplot(xlabel="Steps", ylabel=self._label)
        axes.plot(table["steps"], table[self.settings.reward])
        axes.set_ylim(bottom=0)
        figure.savefig(picture := io.BytesIO(), format="png", dpi=150)
        write_files(self.settings.out, {"curve.csv": as_csv(table), "curve.png": picture.getvalue()})
