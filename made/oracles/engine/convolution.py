"""The equivariant convolution and its hand-derived gradient.

    message[i, m_out] = Σ_j Σ_terms coupling · feature[j, m_in] · filter[i, j, m_edge]
    filter[i, j, m_edge] = Σ_edges radial(length) · harmonic[m_edge](direction)

Channels never mix here, so the work splits into *blocks*: one (l_in, l_edge, l_out) path for 32 channels.
A block's data fits the first-level cache. Features are tuples with one array of lanes per degree l, whose
rows run over (m, atom, block of channels).
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from made.oracles.engine.graph import Graph
from made.oracles.engine.lanes import WIDTH, load, splat, store, total

MAX_DEGREE = 3
STRIDE = 2 * MAX_DEGREE + 1  # scratch rows per atom or pair

Features = tuple[np.ndarray, ...]


class Convolution(NamedTuple):
    blocks: np.ndarray  # (blocks, 7): l_in, l_edge, l_out, input block, output block, first term, end of terms
    terms: np.ndarray  # (terms, 3): m_in, m_edge, m_out of each non-zero coupling, by m_edge within a path
    couplings: np.ndarray  # (terms): Clebsch-Gordan coefficients, with the layer's normalisation folded in
    radial: np.ndarray  # (blocks, knots, WIDTH): spline coefficients of the radial network


@njit(cache=True)
def forward(layer: Convolution, graph: Graph, features: Features, messages: Features) -> None:
    """Add the convolution of `features` to `messages`."""
    atoms = len(graph.atom_links) - 1
    filters, source = _scratch(STRIDE * len(graph.pair_atoms)), _scratch(2 * STRIDE * atoms)
    for block in range(len(layer.blocks)):
        l_in, l_edge, l_out, block_in, block_out, first, end = layer.blocks[block]
        terms, couplings = layer.terms[first:end], layer.couplings[first:end]
        reversal = np.float32(1 - 2 * (l_edge % 2))  # the sign a harmonic takes when its edge is turned round
        _sum_filters(graph, layer.radial[block], l_edge, filters)
        _gather(features[l_in], l_in, block_in, atoms, np.float32(1), reversal, source)
        _contract(graph, terms, couplings, 0, filters, source, messages[l_out], l_out, block_out)


@njit(cache=True)
def backward(
    layer: Convolution,
    graph: Graph,
    features: Features,
    message_gradient: Features,
    feature_gradient: Features,
    edge_gradient: np.ndarray,
) -> None:
    """Add the energy's gradient to `edge_gradient`, and to `feature_gradient` unless that is empty."""
    atoms = len(graph.atom_links) - 1
    filters, filter_gradient = _scratch(STRIDE * len(graph.pair_atoms)), _scratch(STRIDE)
    source, upstream = _scratch(2 * STRIDE * atoms), _scratch(2 * STRIDE * atoms)
    for block in range(len(layer.blocks)):
        l_in, l_edge, l_out, block_in, block_out, first, end = layer.blocks[block]
        terms, couplings = layer.terms[first:end], layer.couplings[first:end]
        reversal = np.float32(1 - 2 * (l_edge % 2))
        _gather(features[l_in], l_in, block_in, atoms, np.float32(1), reversal, source)
        _gather(message_gradient[l_out], l_out, block_out, atoms, reversal, np.float32(1), upstream)
        radial = layer.radial[block]
        _pull_edges(graph, terms, couplings, radial, l_edge, source, upstream, filter_gradient, edge_gradient)
        if len(feature_gradient[l_in]):
            # The same contraction, run from output to input with every edge turned round.
            _sum_filters(graph, radial, l_edge, filters)
            _contract(graph, terms, couplings, 2, filters, upstream, feature_gradient[l_in], l_in, block_in)


@njit(cache=True)
def _scratch(rows: int) -> np.ndarray:
    """Rows that start on a cache line: a load across two lines costs double."""
    memory = np.empty((rows + 1) * WIDTH, np.float32)
    skip = (-np.intp(memory.ctypes.data) % 64) // 4
    return memory[skip : skip + rows * WIDTH].reshape(rows, WIDTH)


@njit(cache=True)
def _gather(
    rows: np.ndarray, degree: int, block: int, atoms: int, along: np.float32, against: np.float32, into: np.ndarray
) -> None:
    """Copy one block twice: signed for links along their edges, then for links against them."""
    blocks = len(rows) // ((2 * degree + 1) * atoms)
    for m in range(2 * degree + 1):
        for atom in range(atoms):
            value = load(rows, (m * atoms + atom) * blocks + block)
            store(into, atom * STRIDE + m, splat(along) * value)
            store(into, (atoms + atom) * STRIDE + m, splat(against) * value)


@njit(cache=True, inline="always")
def _interpolate(radial: np.ndarray, knot: int, weights: np.ndarray, edge: int, derivative: int):  # type: ignore[no-untyped-def]
    return (
        splat(weights[edge, derivative, 0]) * load(radial, knot)
        + splat(weights[edge, derivative, 1]) * load(radial, knot + 1)
        + splat(weights[edge, derivative, 2]) * load(radial, knot + 2)
        + splat(weights[edge, derivative, 3]) * load(radial, knot + 3)
    )


@njit(cache=True)
def _sum_filters(graph: Graph, radial: np.ndarray, degree: int, filters: np.ndarray) -> None:
    """One filter per pair. Small cells have many edges a pair, and this is the last step that sees them."""
    pair_edges, knot, spline, harmonics = graph.pair_edges, graph.knot, graph.spline, graph.harmonics
    for pair in range(len(pair_edges) - 1):
        for edge in range(pair_edges[pair], pair_edges[pair + 1]):
            weight = _interpolate(radial, knot[edge], spline, edge, 0)
            for m in range(2 * degree + 1):
                value = weight * splat(harmonics[edge, np.uintp(degree * degree + m), 0])
                if edge > pair_edges[pair]:
                    value += load(filters, pair * STRIDE + m)
                store(filters, pair * STRIDE + m, value)


@njit(cache=True)
def _contract(
    graph: Graph,
    terms: np.ndarray,
    couplings: np.ndarray,
    source_column: int,
    filters: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    degree: int,
    block: int,
) -> None:
    atom_links, link_pair, link_sender = graph.atom_links, graph.link_pair, graph.link_sender
    atoms = len(atom_links) - 1
    blocks = len(target) // ((2 * degree + 1) * atoms)
    for atom in range(atoms):
        for term in range(len(terms)):
            m_source, m_edge, m_target = terms[term, source_column], terms[term, 1], terms[term, 2 - source_column]
            summed = splat(0)
            for link in range(atom_links[atom], atom_links[atom + 1]):
                sent = load(source, link_sender[link] * STRIDE + m_source)
                summed += sent * load(filters, link_pair[link] * STRIDE + m_edge)
            row = (m_target * atoms + atom) * blocks + block
            store(target, row, load(target, row) + splat(couplings[term]) * summed)


@njit(cache=True)
def _pull_edges(
    graph: Graph,
    terms: np.ndarray,
    couplings: np.ndarray,
    radial: np.ndarray,
    degree: int,
    source: np.ndarray,
    upstream: np.ndarray,
    filter_gradient: np.ndarray,
    edge_gradient: np.ndarray,
) -> None:
    """The gradient of each pair's filter, passed on to the vectors of that pair's edges."""
    pair_atoms, pair_edges, knot, spline = graph.pair_atoms, graph.pair_edges, graph.knot, graph.spline
    harmonics, directions = graph.harmonics, graph.directions
    against = (len(graph.atom_links) - 1) * STRIDE
    for pair in range(len(pair_atoms)):
        first, second = pair_atoms[pair, 0] * STRIDE, pair_atoms[pair, 1] * STRIDE
        summed, m_edge = splat(0), terms[0, 1]
        for term in range(len(terms)):
            if terms[term, 1] != m_edge:
                store(filter_gradient, m_edge, summed)
                summed, m_edge = splat(0), terms[term, 1]
            m_in, m_out = terms[term, 0], terms[term, 2]
            both_ways = load(upstream, against + first + m_out) * load(source, second + m_in)
            both_ways += load(upstream, second + m_out) * load(source, first + m_in)
            summed += splat(couplings[term]) * both_ways
        store(filter_gradient, m_edge, summed)

        for edge in range(pair_edges[pair], pair_edges[pair + 1]):
            stretch = turn_x = turn_y = turn_z = splat(0)
            for m in range(2 * degree + 1):
                gradient, component = load(filter_gradient, m), np.uintp(degree * degree + m)
                stretch += gradient * splat(harmonics[edge, component, 0])
                turn_x += gradient * splat(harmonics[edge, component, 1])
                turn_y += gradient * splat(harmonics[edge, component, 2])
                turn_z += gradient * splat(harmonics[edge, component, 3])
            weight = _interpolate(radial, knot[edge], spline, edge, 0)
            stretch = stretch * _interpolate(radial, knot[edge], spline, edge, 1)
            edge_gradient[edge, 0] += total(stretch * splat(directions[edge, 0]) + weight * turn_x)
            edge_gradient[edge, 1] += total(stretch * splat(directions[edge, 1]) + weight * turn_y)
            edge_gradient[edge, 2] += total(stretch * splat(directions[edge, 2]) + weight * turn_z)
