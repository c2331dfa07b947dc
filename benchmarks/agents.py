"""Agents against random actions and simple rules, on systems that they never saw.

    python benchmarks/agents.py TRAINING_POOL TEST_POOL OUT [selection | composition]

Three agents are trained into OUT, which resumes. Every player then gets the same episodes of the test pool.
"""

import sys
from pathlib import Path

import gymnasium
import numpy as np
from common import print_hardware
from scipy import stats

import made
from made.policies.agents import load_agent
from made.rl.settings import AgentTraining
from made.rl.training import train

RULES = {"budget": 25, "max_atoms": 12}
SEEDS = (0, 1, 2)
STEPS = 100_000
EPISODES = 40
HEURISTICS = {  # the weight of each column; the highest sum is taken
    "random": {},
    "lowest surrogate distance": {"surrogate distance": -1},
    "lowest surrogate distance, no known ratio": {"surrogate distance": -1, "known at ratio": -10},
    "nearest to past successes": {"success nearby": 1},
    "nearest to past successes, no known ratio": {"success nearby": 1, "known at ratio": -10},
    "least tried region": {"attempts nearby": -1},
    "deepest hull": {"hull height": -1},
    "shallowest hull": {"hull height": 1},
    "largest cell": {"atoms": 1},
}


def discoveries(env, score):
    """The mean for each system."""
    rng = np.random.default_rng(0)
    means = []
    for system in env.pool.systems:
        found = []
        for episode in range(EPISODES):
            observation, _ = env.reset(seed=episode, options={"system": system})
            for _ in range(RULES["budget"]):
                scores = score(observation["actions"], observation["episode"]) + 1e-6 * rng.random(env.action_space.n)
                observation, *_, info = env.step(np.where(env.action_masks(), scores, -np.inf).argmax())
            found.append(info["discoveries"])
        means.append(np.mean(found))
    return np.array(means)


def main(training_pool, test_pool, out, kind="selection"):
    print_hardware()
    assert not set(made.load_pool(training_pool).systems) & set(made.load_pool(test_pool).systems)
    env = gymnasium.make(f"made/{kind.capitalize()}-v0", pool=test_pool, **RULES).unwrapped
    found = {}
    for name, weights in HEURISTICS.items():
        if weights.keys() <= set(env.columns):
            vector = np.array([weights.get(column, 0) for column in env.columns])
            found[name] = discoveries(env, lambda rows, _, vector=vector: rows @ vector)
    for seed in SEEDS:
        settings = AgentTraining(
            env=kind, pool=training_pool, steps=STEPS, seed=seed, out=Path(out, str(seed)), **RULES
        )
        print(f"Seed {seed} trained for {train(settings)[-1]['minutes']:.1f} minutes.")
        found[f"agent {seed}"] = discoveries(env, load_agent(settings.out, kind).logits)
    print(f"{'':45}", *env.pool.systems)
    for name, means in found.items():
        print(
            f"{name:45}",
            *(f"{x:8.2f}" for x in means),
            f"mean {means.mean():.2f}, {means.sum() / found['random'].sum():.2f}x",
        )
    ratios = [found[f"agent {seed}"].sum() / found["random"].sum() for seed in SEEDS]
    low, high = stats.t.interval(0.95, len(SEEDS) - 1, np.mean(ratios), stats.sem(ratios))
    print(f"Agents: {np.mean(ratios):.2f} times random, 95% t interval over training seeds [{low:.2f}, {high:.2f}]")


if __name__ == "__main__":
    main(*sys.argv[1:])
