"""Trains the shipped `edit-agent` in made/Edit-v0.

    python benchmarks/tracks/edit_agent.py FOLDER OUT

FOLDER is as `entries.py` describes it. The same command resumes. The systems are drawn at random, and share no ternary
with each other or with any track. As on `frontier-v2`, elements and binaries are known and the rest is hidden.

Few queries lower the hull, so a policy gradient learns slowly. Here a network is fitted to the value of each submitted
draft, and the next round's actions are drawn by that value.
"""

import random
import sys
from collections import Counter
from pathlib import Path

import ase.io
import gymnasium
import numpy as np
import torch
from choose_systems import EACH_KIND, ELEMENTS, LEFT_OUT, MAX_NON_METALS, METALS, bonding, subsystems
from entries import NEAR_HULL, SMALL, fields, near_hull, within
from torch import nn

import made
from made._utils import tracked
from made.config import catalog
from made.io import open_library
from made.known import embedded, listed
from made.metrics import tracks
from made.policies import parts
from made.policies.agents import AGENT_FILE, COLUMNS, Agent

SIZES = [3] * 16 + [4] * 16  # elements of each system
MAX_KNOWN_ATOMS = 32
MIN_ON_HULL = 3  # hidden compounds, so that there is a gap
ENV = {"oracle": {"type": "sevennet-0", "optimiser": "bfgs"}, "withhold": 3, "reward": "gap_closed"}
ROUNDS = 4  # of one episode on each system
QUERIES = 100
BLUR = 0.03  # eV/atom: a result is valued as if its energy were this unsure, so that near misses count
WIDTH = 32
EPOCHS = 30
TEMPERATURE = 0.4


def stable_compounds(folder):
    """How many small ones each set of elements has on the published hull."""
    library = open_library(folder / SMALL)
    names = enumerate(map(listed.material_id, library.labels))
    rows = (row for row, name in names if float(fields(folder / SMALL)[name].get("e_above_hull", "inf")) <= 0)
    return Counter(tuple(sorted(library[row].crystal.amounts)) for row in rows)


def chosen(compounds):
    """Each kind of bonding in turn."""
    rng = random.Random(0)
    of_tracks = (system for name in catalog.names("track") for system in tracks.load(name).systems)
    taken = {part for system in of_tracks for part in subsystems(system)}
    starts = sorted(each for each in compounds if len(each) == 3 and LEFT_OUT.isdisjoint(each))
    systems = []
    while len(systems) < len(SIZES):
        size = SIZES[len(systems)]
        system = tuple(sorted({*rng.choice(starts), *rng.sample(ELEMENTS, size - 3)}))
        on_hull = sum(compounds[part] for part in subsystems(system))
        is_wanted = len(system) == size and bonding(system) == EACH_KIND[len(systems) % len(EACH_KIND)]
        is_allowed = len(set(system) - METALS) <= MAX_NON_METALS and taken.isdisjoint(subsystems(system))
        if is_wanted and is_allowed and on_hull >= MIN_ON_HULL:
            taken.update(subsystems(system))
            systems.append(system)
    return systems


def prepared(folder, out):
    """The systems' names, and the file of their crystals."""
    names = out / "training.txt"
    if not (known := out / "known.extxyz").exists():
        out.mkdir(parents=True, exist_ok=True)
        systems = chosen(stable_compounds(folder))
        names.write_text("\n".join(map("-".join, systems)))
        oracle = made.oracles.load(ENV["oracle"]).without_relaxing
        crystals = {}
        for system in systems:
            listings = [each for each in within(folder, system) if len(each.crystal) <= MAX_KNOWN_ATOMS]
            listings += embedded.elements(system)
            crystals |= {each.label: each.crystal for each, _ in near_hull(system, listings, oracle, NEAR_HULL)}
        ase.io.write(known, [crystal.atoms for crystal in crystals.values()])
    return names.read_text().split(), str(known)


def played(env, system, seed, scores):
    """For each query: the draft's row with the episode's, its value in eV/atom of hull gain, and the reward."""
    observation, _ = env.reset(seed=seed, options={"system": system})
    rows, values, rewards = [], [], []
    while env.state.budget_left:
        action = np.where(env.action_masks(), scores(observation), -np.inf).argmax()
        row, hull = np.r_[observation["actions"][0], observation["episode"]], env.state.hull
        observation, reward, _, _, info = env.step(action)
        if info:
            rows.append(row)
            values.append(value_of(env.state.queries[-1], hull))
            rewards.append(reward)
    return np.array(rows), np.array(values), np.array(rewards)


def value_of(query, hull):
    if not query.eligible or len(query.relaxed.amounts) < ENV["withhold"]:
        return 0.0
    fractions = query.relaxed.counts(hull.elements)[None] / len(query.relaxed)
    distance = hull.e_above_hull(fractions, np.array([query.energy_per_atom]))
    return parts.expected_gains(hull, fractions, distance, np.array([BLUR]))[0]


def fitted(rounds):
    """The logarithm of the mean of the root of a draft's value, against its system's mean. A few values are huge."""
    rows, values = (np.concatenate([each[name] for each in rounds], axis=1) for name in ("rows", "values"))
    roots = np.sqrt(values)
    targets = torch.tensor(roots / np.maximum(roots.mean(axis=1, keepdims=True), roots.mean() / 3)).float().flatten()
    rows = torch.tensor(rows).flatten(0, 1)
    rows[:, COLUMNS["edit"].index("submits")] = 0  # an edit is worth what its child is
    torch.manual_seed(0)
    layers = [nn.Linear(rows.shape[1], WIDTH), nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 1)]
    layers[0].weight.data[:, rows.std(dim=0) == 0] = 0
    network = nn.Sequential(layers[0], nn.Tanh(), layers[1], nn.Tanh(), layers[2])
    optimiser = torch.optim.AdamW(network.parameters(), lr=0.003, weight_decay=0.1)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(rows)).split(256):
            optimiser.zero_grad()
            nn.functional.poisson_nll_loss(network(rows[batch])[:, 0], targets[batch]).backward()
            optimiser.step()
    return Agent([(layer.weight.detach().numpy(), layer.bias.detach().numpy()) for layer in layers], "edit", None)


def main(folder, out):
    systems, known = prepared(folder, out)
    env = gymnasium.make("made/Edit-v0", system=systems, known=known, budget=QUERIES, **ENV).unwrapped
    rounds, agent = [], None
    for seed in tracked("Rounds", range(ROUNDS)):
        if not (path := out / f"round-{seed}.npz").exists():
            rng = np.random.default_rng(seed)

            def drawn(observation, agent=agent, rng=rng):
                return (agent.logits(observation) / TEMPERATURE if agent else 0) + rng.gumbel(size=env.action_space.n)

            rows, values, rewards = zip(*(played(env, system, seed, drawn) for system in systems), strict=True)
            np.savez(path, rows=rows, values=values, rewards=rewards)
        rounds.append(np.load(path))
        print(f"Round {seed}: gap closed {rounds[-1]['rewards'].sum(axis=1).mean():.2f}", flush=True)
        agent = fitted(rounds)
    agent.save(out / AGENT_FILE, {"systems": systems, "queries": ROUNDS * QUERIES * len(systems), **ENV})


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
