"""The surrogate ranks 1,024 template candidates on one core, with an empty cache, under each optimiser.

What counts is how the best 50 fare at the default oracle, so that is shown too.
"""

import os
import tempfile
from unittest import mock

import numpy as np
from common import print_hardware, stock_seconds, timed
from engine_work import flops, peak_flops
from scipy.stats import spearmanr

from made import oracles
from made.crystals.formulas import formula_space
from made.envs import DiscoveryEnv
from made.oracles import cache
from made.oracles.engine.orbits import Orbits
from made.oracles.potentials.sevennet import _network, stock_calculator
from made.policies.generators.pool import Pool
from made.policies.selectors.surrogate import SurrogateSelector

SYSTEM = "Mg-Sn-Sr"
CANDIDATES = 1024
BEST = 50
STOCK_SAMPLE = 32


def work_done(answers):
    """In FLOP, taking each step to cost what the last one does."""
    network = _network("sevennet-0")
    done = [(each.crystal, each.steps + 1) for each in answers if each.crystal]
    return sum(calls * flops(network, crystal, Orbits.of(crystal, network.basis, False)) for crystal, calls in done)


def main():
    print_hardware()
    env = DiscoveryEnv(SYSTEM)
    env.reset(seed=0)
    state = env.state
    pool = Pool(generator="template", size=CANDIDATES)
    candidates = []
    space = pool.narrow(state, formula_space(state.elements, state.max_atoms))
    while len(candidates) < CANDIDATES:
        formulas = [space[index] for index in state.rng.choice(len(space), CANDIDATES - len(candidates))]
        candidates = list(dict.fromkeys(candidates + pool.generator.generate(state, formulas, 1)))
    print(f"{len(candidates):,} distinct candidates of {np.mean(list(map(len, candidates))):.1f} atoms")

    scores = {}
    for optimiser in ("fire", "bfgs"):
        surrogate = oracles.load("sevennet-0", optimiser=optimiser)
        selector = SurrogateSelector(oracle=surrogate)
        selector.score(state, [state.known[0].crystal])  # the known set is not timed
        with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, MADE_CACHE=empty):
            scores[optimiser], seconds = timed(selector.score, state, candidates)
            answers = cache.evaluate_all(surrogate, candidates, "Reading")
        best = [candidates[index] for index in np.argsort(-scores[optimiser])[:BEST]]
        energies = [each.energy_per_atom for each in cache.evaluate_all(oracles.load(), best, "Asking the oracle")]
        heights = np.array([state.hull.e_above_hull(c, e or np.inf) for c, e in zip(best, energies, strict=True)])
        print(
            f"{optimiser}: {seconds:.1f} s, {np.mean([each.steps for each in answers]):.0f} steps; of the best {BEST}, "
            f"{(heights <= 0.1).sum()} are within 0.1 eV/atom at the oracle and {(heights <= 0.01).sum()} within 0.01",
            flush=True,
        )
        if optimiser == "fire":
            print(f"{work_done(answers) / seconds / peak_flops():.0%} of the core's peak")
            stock = stock_seconds(stock_calculator("sevennet-0"), answers[:STOCK_SAMPLE]) * CANDIDATES / STOCK_SAMPLE
            print(f"SevenNet's calculator, estimated from {STOCK_SAMPLE} of them: {stock:.0f} s")
    print(f"Rank correlation: {spearmanr(*scores.values()).statistic:.3f}")


if __name__ == "__main__":
    main()
