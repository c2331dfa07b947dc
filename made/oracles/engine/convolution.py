"""The equivariant convolution and its hand-derived gradient.

    message[i, m_out] = Σ_j Σ_terms coupling · feature[j, m_in] · filter[i, j, m_edge]
    filter[i, j, m_edge] = Σ_edges radial(length) · harmonic[m_edge](direction)

Channels never mix here, so the work splits into *blocks*: one (l_in, l_edge, l_out) path for WIDTH channels, whose
data fit the first-level cache. Each path is compiled to code of its own. A pair's filter never leaves the registers,
and serves both directions: turning an edge round only flips the sign of the odd harmonics.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from made.oracles.engine.couplings import PATHS, coupling
from made.oracles.engine.graph import Graph
from made.oracles.engine.simd import Code, Numbers, Rows, kernel

Features = tuple[np.ndarray, ...]
"""For each degree l, an array of shape (blocks, atoms · (2l + 1), WIDTH)."""


class Convolution(NamedTuple):
    paths: np.ndarray  # for each of PATHS: its number of blocks, and where they start in the messages and in `radial`
    radial: np.ndarray  # (blocks, knots, WIDTH): spline coefficients, with the path's normalisation folded in


@njit(cache=True)
def forward(layer: Convolution, graph: Graph, features: Features, messages: Features) -> None:
    """Set `messages` to the convolution of `features`."""
    _forward((layer, graph, features, messages))


@njit(cache=True)
def backward(
    layer: Convolution,
    graph: Graph,
    features: Features,
    d_messages: Features,
    d_features: Features,
    edge_sums: np.ndarray,
) -> None:
    """Set `d_features` to the energy's gradient, and add to the edges' `edge_sums` (see `graph.edge_gradient`)."""
    _backward((layer, graph, features, d_messages, d_features, edge_sums))


@kernel
def _forward(code: Code, layer: Any, graph: Any, features: Any, messages: Any) -> None:
    for block in _blocks(code, layer, graph):
        _clear(code, messages[block.l_out].rows(block.output), graph.distinct * (2 * block.l_out + 1))
        for pair in code.range(0, graph.pair_atoms.shape[0]):
            summed = code.registers(2 * block.l_edge + 1)
            for _, radial, spline, harmonics in block.edges(code, pair):
                weight = _interpolate(radial, spline, 0)
                for m, harmonic in enumerate(harmonics):
                    summed[m] += weight * harmonic
            matrix = block.matrix(summed)
            inputs = block.inputs(features, pair)
            outputs = block.outputs(messages, pair)
            _send(matrix, inputs[1], outputs[0], 1)
            with block.when_both_ways(code, pair):
                _send(matrix, inputs[0], outputs[1], block.reversal)


@kernel
def _backward(
    code: Code, layer: Any, graph: Any, features: Any, d_messages: Any, d_features: Any, edge_sums: Any
) -> None:
    for array in d_features:
        _clear(code, array.rows(), array.shape[0] * array.shape[1])
    for block in _blocks(code, layer, graph):
        size = 2 * block.l_edge + 1
        edge_count = graph.knot.shape[0]
        for pair in code.range(0, graph.pair_atoms.shape[0]):
            upstream = block.outputs(d_messages, pair)
            inputs = block.inputs(features, pair)
            d_filter = code.registers(size)
            block.add_filter_gradient(inputs[1], upstream[0], d_filter, 1)
            with block.when_both_ways(code, pair):
                block.add_filter_gradient(inputs[0], upstream[1], d_filter, block.reversal)
            summed = code.registers(size)
            for edge, radial, spline, harmonics in block.edges(code, pair):
                weight = _interpolate(radial, spline, 0)
                slope = _interpolate(radial, spline, 1)
                edge_sum = edge_sums.rows(edge_count * (block.l_edge * (block.l_edge + 1)) + edge * (size + 1))
                edge_sum[size] += slope * sum(d_filter[m] * harmonic for m, harmonic in enumerate(harmonics))
                for m, harmonic in enumerate(harmonics):
                    summed[m] += weight * harmonic
                    if block.l_edge:
                        edge_sum[m] += weight * d_filter[m]
            transposed = {(m_in, m_out): entry for (m_out, m_in), entry in block.matrix(summed).items()}
            d_inputs = block.inputs(d_features, pair)
            _send(transposed, upstream[0], d_inputs[1], 1)
            with block.when_both_ways(code, pair):
                _send(transposed, upstream[1], d_inputs[0], block.reversal)


def _send(matrix: dict[tuple[int, int], Any], source: Rows, target: Rows, sign: int) -> None:
    """target += sign · matrix · source."""
    columns = {column: source[column] for column in sorted({column for _, column in matrix})}
    for row in sorted({row for row, _ in matrix}):
        total = target[row]
        for (own, column), entry in matrix.items():
            if own == row:
                total = total + entry * columns[column] if sign == 1 else total - entry * columns[column]
        target[row] = total


def _clear(code: Code, rows: Rows, count: Any) -> None:
    for row in code.range(0, count):
        rows[row] = 0


def _interpolate(radial: Rows, spline: Numbers, derivative: int) -> Any:
    return sum(spline[4 * derivative + k] * radial[k] for k in range(4))


def _blocks(code: Code, layer: Any, graph: Any) -> Iterator["_Block"]:
    for index, path in enumerate(PATHS):
        count, first_output, first_radial = (layer.paths[index, column] for column in range(3))
        for block in code.range(0, count):
            yield _Block(path, layer, graph, block, first_output + block, first_radial + block)


class _Block:
    """The steps that both kernels are made of. *Ends* are the rows of a pair's first and second atom."""

    def __init__(self, path: tuple[int, int, int], layer: Any, graph: Any, index: Any, output: Any, table: Any) -> None:
        self.l_in, self.l_edge, self.l_out = path
        self.output = output
        self._radial = layer.radial
        self._graph = graph
        self._index = index
        self._table = table
        self.reversal = (-1) ** self.l_edge
        self._terms: dict[tuple[int, int], list[tuple[int, float]]] = {}
        for m_out, m_in, m_edge in np.argwhere(coupling(*path).transpose(2, 0, 1)).tolist():
            self._terms.setdefault((m_out, m_in), []).append((m_edge, coupling(*path)[m_in, m_edge, m_out].item()))

    def inputs(self, features: Any, pair: Any) -> list[Rows]:
        return self._ends(features, self.l_in, self._index, pair)

    def outputs(self, messages: Any, pair: Any) -> list[Rows]:
        return self._ends(messages, self.l_out, self.output, pair)

    def _ends(self, arrays: Any, degree: int, block: Any, pair: Any) -> list[Rows]:
        return [arrays[degree].rows(block, self._graph.pair_atoms[pair, end] * (2 * degree + 1)) for end in (0, 1)]

    def edges(self, code: Code, pair: Any) -> Iterator[tuple[Any, Rows, Numbers, list[Any]]]:
        graph = self._graph
        for edge in code.range(graph.pair_edges[pair], graph.pair_edges[pair + 1]):
            radial = self._radial.rows(self._table, graph.knot[edge])
            harmonics = graph.harmonics.numbers(edge)
            radial.prefetch(self._radial.shape[1] + 1)  # the same place in the next block's table
            of_degree = [harmonics[self.l_edge**2 + m] for m in range(2 * self.l_edge + 1)]
            yield edge, radial, graph.spline.numbers(edge), of_degree

    def matrix(self, filters: Rows) -> dict[tuple[int, int], Any]:
        """The filter as a sparse matrix from m_in to m_out."""
        return {place: sum(filters[m] * factor for m, factor in terms) for place, terms in self._terms.items()}

    def when_both_ways(self, code: Code, pair: Any) -> Any:
        return code.when_less(self._graph.pair_atoms[pair, 1], self._graph.distinct)

    def add_filter_gradient(self, features: Rows, upstream: Rows, gradient: Rows, sign: int) -> None:
        for (m_out, m_in), terms in self._terms.items():
            product = upstream[m_out] * features[m_in]
            for m_edge, factor in terms:
                gradient[m_edge] += product * (sign * factor)
