"""Fits the prior over formulas, and measures it on systems that it has not seen.

    python benchmarks/fit_formula_prior.py MP20_FILE

Each real cell's formula is told from others of the same elements (a sampled softmax). Half of those are uniform, and
half have the counts of other real compounds. The tracks' systems are left out, and 2% of the rest are held out.
"""

import itertools
import math
import sys
from collections import Counter

import numpy as np
import torch
from ase.data import chemical_symbols

from made._utils import array_files
from made.config import catalog
from made.crystals.formulas import every_formula
from made.io import open_dataset
from made.metrics.tracks import hidden_systems
from made.models import formula_prior
from made.models.formula_prior import MAX_COUNT, SLOTS, describe

RIVALS = 47  # for each real formula
RIVALS_AT_ONCE = 15
EPOCHS = 12
BATCH = 128
HELD_OUT = 0.02  # of the systems
TOP = (10, 100)


def compounds(path):
    dataset = open_dataset(path)
    dataset = dataset.where((dataset.library.splits != "") & (dataset.counts.sum(axis=1) <= MAX_COUNT))
    counts = dataset.without_compounds_of(
        [s for name in catalog.names("track") for s in hidden_systems([], name)]
    ).counts
    counts = np.unique(counts[np.isin((counts > 0).sum(axis=1), range(2, SLOTS + 1))], axis=0)
    return [(np.flatnonzero(row), row[row > 0].astype(int)) for row in counts]


def rival_odds(examples, size):
    """Every row of counts for this many elements, the odds of drawing it, and its share of the real compounds."""
    rows = np.array([row for row in itertools.product(range(1, MAX_COUNT), repeat=size) if sum(row) <= MAX_COUNT])
    patterns = Counter(tuple(sorted(counts)) for _, counts in examples if len(counts) == size)
    orders = Counter(tuple(sorted(row)) for row in rows)
    shares = np.array([patterns[key] / orders[key] for key in map(tuple, np.sort(rows))]) / patterns.total()
    return rows, (shares + 1 / len(rows)) / 2, {row: place for place, row in enumerate(map(tuple, rows))}


def fit(examples, rivals, rng):
    features = []
    corrections = []
    for numbers, counts in examples:
        rows, odds, places = rivals[len(counts)]
        chosen = np.append(places[tuple(counts)], rng.choice(len(rows), RIVALS, p=odds))
        features.append(describe(numbers, rows[chosen]).astype(np.float16))
        corrections.append(np.where((chosen == chosen[0]) & (np.arange(len(chosen)) > 0), np.inf, np.log(odds[chosen])))
    features = torch.from_numpy(np.array(features))
    corrections = torch.tensor(np.array(corrections), dtype=torch.float32)
    torch.manual_seed(0)
    layers = [torch.nn.Linear(*sizes) for sizes in itertools.pairwise([features.shape[2], 256, 128, 1])]
    network = torch.nn.Sequential(layers[0], torch.nn.ReLU(), layers[1], torch.nn.ReLU(), layers[2])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.004, EPOCHS * math.ceil(len(examples) / BATCH))
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(examples)).split(BATCH):
            at = rows[:, None], torch.cat([torch.zeros(1, dtype=int), 1 + torch.randperm(RIVALS)[:RIVALS_AT_ONCE]])
            optimiser.zero_grad()
            scores = network(features[at].float())[..., 0] - corrections[at]
            (-scores.log_softmax(dim=1)[:, 0].mean()).backward()
            optimiser.step()
            schedule.step()
    parts = {f"{name[0]}{i}": value for i, layer in enumerate(layers) for name, value in layer.state_dict().items()}
    return {name: value.numpy().astype(np.float16) for name, value in parts.items()}


def measure(examples, rivals, rng):
    ranks = {"small cells first": [], "common counts first": [], "the prior": []}
    for numbers, counts in (example for example in examples if len(example[0]) > 2):
        space = every_formula(tuple(chemical_symbols[number] for number in numbers), MAX_COUNT)
        space = space[(space.counts > 0).all(axis=1)]
        rows, odds, places = rivals[len(counts)]
        for found, scores in zip(ranks.values(), (-rows.sum(axis=1), odds, formula_prior.log_odds(space)), strict=True):
            scores = scores + 1e-9 * rng.random(len(rows))
            found.append((scores > scores[places[tuple(counts)]]).sum())
    for name, found in ranks.items():
        shares = ", ".join(f"{np.mean(np.array(found) < top):.0%} in the first {top}" for top in TOP)
        print(f"{name}: of {len(found)} ternaries and quaternaries, {shares}; median place {np.median(found) + 1:.0f}")


def main(path):
    rng = np.random.default_rng(0)
    examples = compounds(path)
    is_held_out = {system: rng.random() < HELD_OUT for system in sorted({tuple(numbers) for numbers, _ in examples})}
    training = [example for example in examples if not is_held_out[tuple(example[0])]]
    rivals = {size: rival_odds(training, size) for size in range(2, SLOTS + 1)}
    data = f"{len(training):,} formulas of MP-20, none of a track's systems"
    array_files.write(
        formula_prior.WEIGHTS, formula_prior.FORMAT, formula_prior.VERSION, fit(training, rivals, rng), {"data": data}
    )
    print(data)
    measure([example for example in examples if is_held_out[tuple(example[0])]], rivals, rng)


if __name__ == "__main__":
    main(*sys.argv[1:])
