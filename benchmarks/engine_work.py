"""How much arithmetic the engine does, and how much one core could do."""

import numpy as np
from common import timed
from numba import njit

from made.crystals import geometry
from made.oracles.engine.couplings import PATHS, coupling
from made.oracles.engine.simd import WIDTH, aligned_zeros, kernel

CHAINS = 12


@kernel
def _multiply_add(code, memory, turns):
    rows = memory.rows()
    sums = code.registers(CHAINS)
    for chain in range(CHAINS):
        sums[chain] = rows[chain]
    for _ in code.range(0, turns):
        for chain in range(CHAINS):
            sums[chain] = sums[chain] * rows[0] + rows[1]
    for chain in range(CHAINS):
        rows[chain] = sums[chain]


def peak_flops():
    """Of a loop that does nothing but fused multiply-adds."""
    run = njit(lambda *arguments: _multiply_add(arguments))
    turns = 20_000_000
    return 2 * WIDTH * CHAINS * turns / min(timed(run, aligned_zeros(CHAINS), turns)[1] for _ in range(4))


def flops(network, crystal, orbits):
    """Of one call's mixes and convolutions, forwards and backwards. A multiply-add is two, and a factor of ±1 is none.

    Work that symmetry spares is not counted.
    """
    edges = geometry.neighbours(crystal.cell, crystal.positions[orbits.order], network.cutoff, orbits.distinct)[0]
    pairs = np.unique(edges, axis=0)
    directions = len(pairs) + (pairs[:, 1] < orbits.distinct).sum()
    total = 0
    for index, layer in enumerate(network.layers):
        for mix in (layer.mix_in, layer.mix_out, layer.skip):
            passes = 2 if index or mix is layer.mix_out else 1
            weights = sum(w.size * (2 * degree + 1) for degree, w in enumerate(mix.forward))
            total += 2 * passes * orbits.distinct * weights
        for path, blocks in zip(PATHS, layer.convolution.paths[:, 0], strict=True):
            factors = abs(coupling(*path))
            size = 2 * path[1] + 1
            terms = (factors > 0).sum()
            entries = factors.any(axis=1).sum()
            scaled = (factors[factors > 0] != 1).sum()
            for_a_pair = 2 * (terms - entries + scaled)
            for_a_direction = 5 * entries + terms + scaled
            for_an_edge = 3 * 7 + 6 * size + 1 + (2 * size if path[1] else 0)
            total += (
                WIDTH * blocks * (len(pairs) * for_a_pair + directions * for_a_direction + len(edges) * for_an_edge)
            )
    return total
