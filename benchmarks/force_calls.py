"""Force calls on one core, both through ASE's interface: MADE's engine against SevenNet's calculator.

    python benchmarks/force_calls.py STRUCTURES

The cells are a seeded sample of the file's with 2 to 20 atoms. They are rattled, so symmetry is of no help.
"""

import sys
from collections import Counter
from unittest import mock

import numpy as np
from common import print_hardware, timed
from numba import njit
from threadpoolctl import threadpool_limits

from made import oracles
from made.crystals import geometry
from made.io.datasets import open_dataset
from made.oracles.engine import convolution, network
from made.oracles.engine.couplings import PATHS, coupling
from made.oracles.engine.simd import WIDTH, aligned_zeros, kernel
from made.oracles.potentials import sevennet

CELLS = 40
CALLS = 3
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


def flops(model, atoms):
    """Of the mixes and the convolutions, forwards and backwards. A multiply-add is two, and a factor of ±1 is none."""
    edges = geometry.neighbours(atoms.cell[:], atoms.positions, model.cutoff)[0]
    pairs = len(np.unique(edges, axis=0))
    total = 0
    for index, layer in enumerate(model.layers):
        for mix in (layer.mix_in, layer.mix_out, layer.skip):
            passes = 2 if index or mix is layer.mix_out else 1
            total += 2 * passes * len(atoms) * sum(w.size * (2 * degree + 1) for degree, w in enumerate(mix.forward))
        for path, blocks in zip(PATHS, layer.convolution.paths[:, 0], strict=True):
            factors = abs(coupling(*path))
            size = 2 * path[1] + 1
            terms = (factors > 0).sum()
            entries = factors.any(axis=1).sum()
            scaled = (factors[factors > 0] != 1).sum()
            for_a_pair = 2 * (terms - entries + scaled + 4 * entries) + (3 * entries + terms - size + scaled)
            for_an_edge = 3 * 7 + 6 * size + 1 + (2 * size if path[1] else 0)
            total += WIDTH * blocks * (pairs * for_a_pair + len(edges) * for_an_edge)
    return total


def seconds_a_call(calculator, atoms):
    calculator.calculate(atoms)
    return np.median([timed(calculator.calculate, atoms)[1] for _ in range(CALLS)])


def shares(calculator, cells):
    spent = Counter()

    def watched(owner, name):
        work = getattr(owner, name)
        return mock.patch.object(owner, name, lambda *arguments: spent.update({name: timed(work, *arguments)[1]}))

    def returning(arguments, work=network.Evaluator.__call__):
        answer, seconds = timed(work, *arguments)
        spent["whole"] += seconds
        return answer

    with (
        watched(convolution, "forward"),
        watched(convolution, "backward"),
        watched(network, "_mix_all"),
        mock.patch.object(network.Evaluator, "__call__", lambda *arguments: returning(arguments)),
    ):
        for atoms in cells:
            for _ in range(10):
                calculator.calculate(atoms)
    return ", ".join(f"{name} {spent[name] / spent['whole']:.0%}" for name in ("forward", "backward", "_mix_all"))


def main(source):
    print_hardware()
    dataset = open_dataset(source)
    sizes = dataset.counts.sum(axis=1)
    cells = [crystal.atoms for crystal in dataset.where((sizes >= 2) & (sizes <= 20)).sample(CELLS, 0).crystals]
    for seed, atoms in enumerate(cells):
        atoms.rattle(0.05, seed)
    peak = peak_flops()
    print(f"{CELLS} cells of {np.mean(list(map(len, cells))):.1f} atoms. The core's peak is {peak / 1e9:.0f} GFLOP/s.")
    for model in sevennet.CHECKPOINTS:
        twins = sevennet.stock_calculator(model), oracles.load(model).calculator()
        with threadpool_limits(1):
            stock, fast = np.mean([[seconds_a_call(twin, atoms) for twin in twins] for atoms in cells], axis=0)
            work = np.mean([flops(sevennet._network(model), atoms) for atoms in cells])
            print(
                f"{model}: stock {1000 * stock:.1f} ms, MADE {1000 * fast:.2f} ms, {stock / fast:.1f}x; "
                f"{work / 1e6:.0f} MFLOP, {work / fast / peak:.0%} of peak; {shares(twins[1], cells)}",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
