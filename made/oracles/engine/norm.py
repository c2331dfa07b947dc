"""Nequix's layer norm: an atom's features over their root mean square, times a gain for each channel.

The square is the sum over channels and m of x² / (2l + 1)², averaged over the layer's degrees.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import njit

from made.oracles.engine.convolution import Features
from made.oracles.engine.couplings import DEGREES
from made.oracles.engine.simd import WIDTH, Code, kernel

EPSILON = 1e-12


@njit(cache=True)
def forward(raw: Features, gains: Features, normed: Features, scales: np.ndarray, distinct: int, degrees: int) -> None:
    """`scales` is set to each atom's inverse root mean square."""
    _forward((raw, gains, normed, scales, distinct, np.full(1, 1 / degrees, np.float32)))


@njit(cache=True)
def backward(
    raw: Features, gains: Features, gradient: Features, scales: np.ndarray, distinct: int, degrees: int
) -> None:
    """Turn the gradient by the normed features into that by the raw ones. `scales` is overwritten."""
    _backward((raw, gains, gradient, scales, distinct, np.full(1, 1 / degrees, np.float32)))


@kernel
def _forward(code: Code, raw: Any, gains: Any, normed: Any, scales: Any, distinct: Any, share: Any) -> None:
    for atom in code.range(0, distinct):
        squares = code.registers(1)
        for weight, x, _, _ in _components(code, raw, gains, normed, atom):
            squares[0] += x[0] * x[0] * weight
        scale = (_sum_of_lanes(squares[0], scales, atom) * share.numbers(0)[0] + EPSILON).inverse_root()
        scales.rows(0, atom)[0] = scale
        for _, x, gain, result in _components(code, raw, gains, normed, atom):
            result[0] = x[0] * gain * scale


@kernel
def _backward(code: Code, raw: Any, gains: Any, gradient: Any, scales: Any, distinct: Any, share: Any) -> None:
    for atom in code.range(0, distinct):
        scale = scales.rows(0, atom)[0]
        products = code.registers(1)
        for _, x, gain, upstream in _components(code, raw, gains, gradient, atom):
            products[0] += upstream[0] * gain * x[0]
        through_scale = _sum_of_lanes(products[0], scales, atom) * scale * scale * share.numbers(0)[0]
        for weight, x, gain, upstream in _components(code, raw, gains, gradient, atom):
            upstream[0] = (upstream[0] * gain - x[0] * through_scale * weight) * scale


def _components(code: Code, raw: Any, gains: Any, other: Any, atom: Any) -> Iterator[tuple[float, Any, Any, Any]]:
    """For each block and m of one atom: its weight in the square, its raw row, its gain and its row of `other`."""
    for degree in DEGREES:
        size = 2 * degree + 1
        for block in code.range(0, raw[degree].shape[0]):
            gain = gains[degree].rows(block)[0]
            for row in code.range(atom * size, (atom + 1) * size):
                yield 1 / size**2, raw[degree].rows(block, row), gain, other[degree].rows(block, row)


def _sum_of_lanes(value: Any, scratch: Any, atom: Any) -> Any:
    scratch.rows(0, atom)[0] = value
    return sum(scratch.numbers(0, atom)[lane] for lane in range(WIDTH))
