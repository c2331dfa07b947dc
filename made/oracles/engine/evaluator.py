"""Force calls on one cell or several. No sum runs over two cells, so none changes the answer of another."""

import functools
from collections.abc import Sequence

import numpy as np
from numba import njit

from made.crystals import Crystal, geometry
from made.oracles.engine import graph
from made.oracles.engine.network import Network
from made.oracles.engine.orbits import Layout, Orbits
from made.oracles.engine.passes import Memory, Pass
from made.oracles.engine.simd import WIDTH, aligned_zeros, in_blocks
from made.oracles.potential import Answer, Compute, Geometry


def for_atoms(network: Network, numbers: np.ndarray) -> Compute:
    """For any geometry of these atoms."""
    return _alone(network, Orbits.none(numbers, network.basis))


def for_relaxing(network: Network, crystal: Crystal) -> Compute:
    """For geometries that keep this crystal's symmetry."""
    return _alone(network, _orbits(network, crystal))


@functools.lru_cache(maxsize=256)
def _orbits(network: Network, crystal: Crystal) -> Orbits:
    """Kept, as finding them costs about a force call, and a paused relaxation asks again."""
    return Orbits.of(crystal, network.basis, network.has_parity)


def _alone(network: Network, orbits: Orbits) -> Compute:
    evaluator = Evaluator(network)
    evaluator.prepare([orbits])
    return lambda cell, positions: evaluator([(cell, positions)])[0]


class BatchCall:
    """Force calls on the relaxations that are running, which change as they finish."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._evaluator = Evaluator(network)
        self._starts: list[Crystal] = []
        self._orbits: dict[Crystal, Orbits] = {}

    def __call__(self, geometries: Sequence[Geometry]) -> list[Answer]:
        network = self._network
        starts = [each.start for each in geometries]
        if starts != self._starts:
            self._starts = []  # in case this is interrupted
            self._orbits = {c: self._orbits.get(c) or _orbits(network, c) for c in starts}
            self._evaluator.prepare([self._orbits[crystal] for crystal in starts])
            self._starts = starts
        return self._evaluator([(each.cell, each.positions) for each in geometries])


class Evaluator:
    """`prepare` it for some cells, and then call it with their lattices and positions (Å)."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._memory = Memory()
        self._edge_sums = aligned_zeros(0)

    def prepare(self, cells: Sequence[Orbits]) -> None:
        network = self._network
        memory = self._memory
        layout = Layout(cells)
        self._layout = layout
        memory.start(len(layout.numbers))
        distinct = layout.numbers[: layout.distinct]
        inputs = memory.new([network.embedding.shape[1]])
        inputs[0][:, : layout.distinct] = in_blocks(network.embedding[distinct])
        self._passes: list[Pass] = []
        for layer in network.layers:
            self._passes.append(Pass(layer, layout, memory, inputs, is_first=not self._passes))
            inputs = self._passes[-1].outputs
        weights = network.scale[distinct] * layout.multiplicities.astype(float)
        self._readout = memory.new([len(network.readout)])  # the energy is linear, so this is also its gradient
        self._readout[0][:, : layout.distinct] = in_blocks(np.outer(weights, network.readout))
        self._shifts = np.array([network.shift[each.numbers].sum() for each in cells], float)

    def __call__(self, geometries: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[Answer]:
        layout = self._layout
        basis = self._network.basis
        found = []
        for orbits, places, (cell, positions) in zip(layout.cells, layout.places, geometries, strict=True):
            atoms, *rest = geometry.neighbours(cell, positions[orbits.order], self._network.cutoff, orbits.distinct)
            found.append((places[atoms], *rest))
        atoms, vectors, lengths = map(np.concatenate, zip(*found, strict=True))
        edges = graph.build_graph(basis, atoms, vectors, lengths, layout.distinct)
        for each in self._passes:
            each.forward(edges)
        energies = self._shifts.copy()
        _add_energies(self._passes[-1].outputs[0], self._readout[0], layout.cell_of_atom[: layout.distinct], energies)

        gradient = self._readout
        edge_sums = self._cleared_edge_sums(edges)
        for each in reversed(self._passes):
            gradient = each.backward(edges, gradient, edge_sums)
        by_edge = graph.edge_gradient(basis, vectors, lengths, edge_sums)
        forces, virials = graph.forces_and_virials(atoms, vectors, by_edge, layout.cell_of_atom, len(geometries))
        answers = []
        for index, (cell, _) in enumerate(geometries):
            restored = layout.cells[index].restored(
                forces[layout.places[index]], virials[index] / geometry.volume(cell)
            )
            answers.append((float(energies[index]), *restored))
        return answers

    def _cleared_edge_sums(self, edges: graph.Graph) -> np.ndarray:
        count, components = edges.harmonics.shape
        rows = count * (components + round(components**0.5))
        if rows > len(self._edge_sums):
            self._edge_sums = aligned_zeros(rows + rows // 4)
        self._edge_sums[:rows] = 0
        return self._edge_sums


@njit(cache=True)
def _add_energies(outputs: np.ndarray, readout: np.ndarray, cell_of_atom: np.ndarray, energies: np.ndarray) -> None:
    for atom, cell in enumerate(cell_of_atom):
        total = 0.0
        for block in range(len(outputs)):
            for lane in range(WIDTH):
                total += np.float64(outputs[block, atom, lane]) * readout[block, atom, lane]
        energies[cell] += total
