"""The kernels that treat each atom on its own: mixes of channels, gates, and copies to symmetry-equivalent atoms.

Only the first `distinct` atoms are computed. The arrays are `Features`, or one degree of them.
"""

from typing import Any

import numpy as np
from numba import njit

from made.oracles.engine.convolution import Features
from made.oracles.engine.couplings import DEGREES
from made.oracles.engine.simd import WIDTH, Code, kernel

TILE_ROWS = 6
TILE_BLOCKS = 2  # twelve sums and their operands fit sixteen registers


@njit(cache=True)
def mix(source: np.ndarray, weights: np.ndarray, target: np.ndarray, rows: int, keep: int) -> None:
    """target = source @ weights, plus what it held if `keep` is 1. BLAS would spend longer repacking the weights."""
    _mix((source, weights, target, rows, keep))


@njit(cache=True)
def gate(summed: Features, tanh: np.ndarray, outputs: Features, distinct: int) -> None:
    """SiLU of degree 0, whose later blocks scale the higher degrees. `tanh` is that of half of degree 0."""
    _gate((summed, tanh, outputs, distinct))


@njit(cache=True)
def gate_backward(summed: Features, tanh: np.ndarray, d_outputs: Features, d_summed: Features, distinct: int) -> None:
    _gate_backward((summed, tanh, d_outputs, d_summed, distinct))


@njit(cache=True)
def rotate(features: Features, sources: np.ndarray, targets: np.ndarray, matrices: Features, keep: int) -> None:
    """Set each of the atoms `targets` to its rotated source, plus what it held if `keep` is 1."""
    _rotate((features, sources, targets, matrices, keep))


@kernel
def _mix(code: Code, source: Any, weights: Any, target: Any, rows: Any, keep: Any) -> None:
    def tile(first_row: Any, height: int, first_block: Any) -> None:
        sums = code.registers(height * TILE_BLOCKS)
        places = list(np.ndindex(height, TILE_BLOCKS))
        targets = [target.rows(first_block + k, first_row) for k in range(TILE_BLOCKS)]
        with code.when_equal(keep, 1):
            for place, (row, k) in enumerate(places):
                sums[place] = targets[k][row]
        for block in code.range(0, source.shape[0]):
            numbers = source.numbers(block, first_row)
            columns = [weights.rows(first_block + k, block * WIDTH) for k in range(TILE_BLOCKS)]
            for step in code.range(0, WIDTH // 2):  # unrolled any further, it runs out of registers
                for lane in (2 * step, 2 * step + 1):
                    for weight in columns:
                        weight.prefetch(lane + weights.shape[1] * TILE_BLOCKS)  # for the next column of tiles
                    for place, (row, k) in enumerate(places):
                        sums[place] += numbers[lane + row * WIDTH] * columns[k][lane]
        for place, (row, k) in enumerate(places):
            targets[k][row] = sums[place]

    whole_tiles = rows // TILE_ROWS
    for column in code.range(0, target.shape[0] // TILE_BLOCKS):
        for index in code.range(0, whole_tiles):
            tile(index * TILE_ROWS, TILE_ROWS, column * TILE_BLOCKS)
        for height in range(1, TILE_ROWS):
            with code.when_equal(rows - whole_tiles * TILE_ROWS, height):
                tile(whole_tiles * TILE_ROWS, height, column * TILE_BLOCKS)


def _gated(code: Code, summed: Any, tanh: Any, outputs: Any, distinct: Any) -> Any:
    """Each block of each atom's outputs, with the place of its gate, and that gate's sigmoid and SiLU."""
    first_gate: Any = 0
    for degree in DEGREES:
        for block in code.range(0, outputs[degree].shape[0]):
            for atom in code.range(0, distinct):
                place = (block, atom * (2 * degree + 1))
                gate_place = (first_gate + block, atom)
                sigmoid = 0.5 * tanh.rows(*gate_place)[0] + 0.5
                yield degree, place, gate_place, sigmoid, sigmoid * summed[0].rows(*gate_place)[0]
        first_gate += outputs[degree].shape[0]


@kernel
def _gate(code: Code, summed: Any, tanh: Any, outputs: Any, distinct: Any) -> None:
    for degree, place, _, _, silu in _gated(code, summed, tanh, outputs, distinct):
        for m in range(2 * degree + 1):
            outputs[degree].rows(*place)[m] = silu * summed[degree].rows(*place)[m] if degree else silu


@kernel
def _gate_backward(code: Code, summed: Any, tanh: Any, d_outputs: Any, d_summed: Any, distinct: Any) -> None:
    for degree, place, gate_place, sigmoid, silu in _gated(code, summed, tanh, d_outputs, distinct):
        upstream = d_outputs[degree].rows(*place)
        components = range(2 * degree + 1)
        d_silu = sum(upstream[m] * summed[degree].rows(*place)[m] for m in components) if degree else upstream[0]
        d_summed[0].rows(*gate_place)[0] = d_silu * (sigmoid + silu - silu * sigmoid)
        if degree:
            for m in components:
                d_summed[degree].rows(*place)[m] = upstream[m] * silu


@kernel
def _rotate(code: Code, features: Any, sources: Any, targets: Any, matrices: Any, keep: Any) -> None:
    for degree in DEGREES:
        size = 2 * degree + 1
        array = features[degree]
        for block in code.range(0, array.shape[0]):
            for copy in code.range(0, sources.shape[0]):
                source, target = (array.rows(block, atoms[copy] * size) for atoms in (sources, targets))
                matrix = matrices[degree].numbers(copy)
                rotated = code.registers(size)
                with code.when_equal(keep, 1):
                    for m in range(size):
                        rotated[m] = target[m]
                for m, k in np.ndindex(size, size):
                    rotated[m] += matrix[m * size + k] * source[k]
                for m in range(size):
                    target[m] = rotated[m]
