"""The network: five layers of gate(mix_out(convolve(mix_in(x))) + skip(x)), forwards and backwards."""

from collections.abc import Mapping, Sequence

import numpy as np

from made.crystals import Crystal, geometry
from made.oracles.engine import atomwise, convolution, graph
from made.oracles.engine.convolution import Features
from made.oracles.engine.couplings import DEGREES
from made.oracles.engine.orbits import Orbits
from made.oracles.engine.simd import WIDTH, aligned_zeros, in_blocks

_MixCall = tuple[np.ndarray, np.ndarray, np.ndarray, int, int]


class Network:
    """The arrays that `export` takes out of a checkpoint, laid out for this processor."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self.cutoff = float(weights["cutoff"])
        self.basis = graph.Basis(
            float(weights["spacing"]), int(weights["seam"]), weights["powers"], weights["coefficients"]
        )
        self.embedding = weights["embedding"]
        self.readout = weights["readout"]
        self.scale = weights["scale"]
        self.shift = weights["shift"]
        self.layers = [_Layer(weights, index) for index in range(int(weights["layers"]))]
        self.atomic_numbers = frozenset(weights["atomic_numbers"].tolist())

    def for_atoms(self, numbers: np.ndarray) -> "Evaluator":
        """For any geometry of these atoms."""
        return Evaluator(self, numbers, Orbits.none(len(numbers), self.basis))

    def for_relaxing(self, crystal: Crystal) -> "Evaluator":
        """For geometries that keep this crystal's symmetry."""
        return Evaluator(self, crystal.numbers, Orbits.of(crystal, self.basis))


class Evaluator:
    """Force calls on one set of atoms, with the memory for their features allocated once."""

    def __init__(self, network: Network, numbers: np.ndarray, orbits: Orbits) -> None:
        self._network = network
        self.orbits = orbits
        shared = _Shared(len(numbers))
        numbers = numbers[orbits.order]
        inputs = shared.new([network.embedding.shape[1]])
        inputs[0][:] = in_blocks(network.embedding[numbers])
        self._passes: list[_Pass] = []
        for layer in network.layers:
            self._passes.append(_Pass(layer, orbits, shared, inputs, is_first=not self._passes))
            inputs = self._passes[-1].outputs

        distinct = numbers[: orbits.distinct]
        weights = np.zeros(len(numbers))
        weights[: orbits.distinct] = network.scale[distinct] * orbits.multiplicities
        self._readout = shared.new([len(network.readout)])  # the energy is linear, so this is also its gradient
        self._readout[0][:] = in_blocks(np.outer(weights, network.readout))
        self._readout_exactly = self._readout[0].astype(float).ravel()
        self._shift = network.shift[numbers].sum()
        self._edge_sums = aligned_zeros(0)

    def __call__(self, cell: np.ndarray, positions: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Energy (eV), forces (eV/Å) and the 3 x 3 stress (eV/Å³)."""
        orbits = self.orbits
        atoms, vectors, lengths = geometry.neighbours(
            cell, positions[orbits.order], self._network.cutoff, first=orbits.distinct
        )
        edges = graph.build_graph(self._network.basis, atoms, vectors, lengths)
        for each in self._passes:
            each.forward(edges)
        energy = self._passes[-1].outputs[0].ravel() @ self._readout_exactly + self._shift

        gradient = self._readout
        edge_sums = self._cleared_edge_sums(edges)
        for each in reversed(self._passes):
            gradient = each.backward(edges, gradient, edge_sums)
        by_edge = graph.edge_gradient(self._network.basis, vectors, lengths, edge_sums)
        stress = vectors.T @ by_edge / geometry.volume(cell)
        return float(energy), *orbits.restored(graph.forces(atoms, by_edge, len(positions)), (stress + stress.T) / 2)

    def _cleared_edge_sums(self, edges: graph.Graph) -> np.ndarray:
        count, components = edges.harmonics.shape
        rows = count * (components + round(components**0.5))
        if rows > len(self._edge_sums):
            self._edge_sums = aligned_zeros(rows + rows // 4)
        self._edge_sums[:rows] = 0
        return self._edge_sums


class _Mix:
    """One matrix for each degree."""

    def __init__(self, weights: Mapping[str, np.ndarray], name: str) -> None:
        matrices = [weights[key] for degree in DEGREES if (key := f"{name}.{degree}") in weights]
        self.inputs, self.outputs = zip(*(matrix.shape for matrix in matrices), strict=True)
        self.forward = list(map(in_blocks, matrices))
        self.backward = [in_blocks(matrix.T) for matrix in matrices]


class _Layer:
    def __init__(self, weights: Mapping[str, np.ndarray], index: int) -> None:
        self.mix_in, self.mix_out, self.skip = (_Mix(weights, f"{index}.{n}") for n in ("mix_in", "mix_out", "skip"))
        self.convolution = convolution.Convolution(
            weights[f"{index}.paths"] // WIDTH, in_blocks(weights[f"{index}.radial"])
        )
        # Degree 0 holds the scalars that go on, then one gate for each channel of each higher degree.
        scalars, *gated = self.mix_out.outputs
        self.outputs = [scalars - sum(gated), *gated]


class _Shared:
    """Features that are needed for a moment share memory between layers, which keeps it in the cache."""

    def __init__(self, atoms: int) -> None:
        self._atoms = atoms
        self._arrays: dict[tuple[object, ...], Features] = {}

    def new(self, channels: Sequence[int]) -> Features:
        padded = [*channels, *[0] * (len(DEGREES) - len(channels))]  # one length, so that kernels compile once
        return tuple(aligned_zeros(count // WIDTH, self._atoms * (2 * l + 1)) for l, count in enumerate(padded))  # noqa: E741

    def get(self, role: str, channels: Sequence[int]) -> Features:
        if (key := (role, *channels)) not in self._arrays:
            self._arrays[key] = self.new(channels)
        return self._arrays[key]


class _Pass:
    """One layer on one set of atoms. It keeps what its gradient needs."""

    def __init__(self, layer: _Layer, orbits: Orbits, shared: _Shared, inputs: Features, is_first: bool) -> None:
        self._convolution = layer.convolution
        self._orbits = orbits
        self._is_first = is_first
        self._mixed = shared.new(layer.mix_in.outputs)
        self._summed = shared.new(layer.mix_out.outputs)
        self._tanh = shared.new(layer.mix_out.outputs[:1])[0]
        self.outputs = shared.get("outputs", layer.outputs)
        self._messages = shared.get("messages", layer.mix_out.inputs)
        # The convolution writes messages for copies too, whose gradient must stay zero.
        self._d_messages = shared.get("d_messages", layer.mix_out.inputs) if len(orbits.copies) else self._messages
        self._d_summed = shared.get("d_summed", layer.mix_out.outputs)
        self._d_mixed = shared.get("d_mixed", layer.mix_in.outputs)
        self._d_inputs = shared.get("d_inputs", layer.mix_in.inputs)

        def mixes(sources: Features, matrices: list[np.ndarray], targets: Features, keep: int = 0) -> list[_MixCall]:
            return [(sources[l], m, targets[l], orbits.distinct * (2 * l + 1), keep) for l, m in enumerate(matrices)]  # noqa: E741

        self._before = mixes(inputs, layer.mix_in.forward, self._mixed)
        self._after = mixes(self._messages, layer.mix_out.forward, self._summed)
        self._after += mixes(inputs, layer.skip.forward, self._summed, keep=1)
        self._d_after = mixes(self._d_summed, layer.mix_out.backward, self._d_messages)
        self._d_before = mixes(self._d_mixed, layer.mix_in.backward, self._d_inputs)
        self._d_before += mixes(self._d_summed, layer.skip.backward, self._d_inputs, keep=1)

    def forward(self, edges: graph.Graph) -> None:
        orbits = self._orbits
        _mix_all(self._before)
        if len(orbits.copies):
            atomwise.rotate(self._mixed, orbits.sources, orbits.copies, orbits.matrices, 0)
        convolution.forward(self._convolution, edges, self._mixed, self._messages)
        _mix_all(self._after)
        np.tanh(np.multiply(self._summed[0], 0.5, out=self._tanh), out=self._tanh)
        atomwise.gate(self._summed, self._tanh, self.outputs, orbits.distinct)

    def backward(self, edges: graph.Graph, d_outputs: Features, edge_sums: np.ndarray) -> Features:
        orbits = self._orbits
        atomwise.gate_backward(self._summed, self._tanh, d_outputs, self._d_summed, orbits.distinct)
        _mix_all(self._d_after)
        convolution.backward(self._convolution, edges, self._mixed, self._d_messages, self._d_mixed, edge_sums)
        if not self._is_first:  # its input is the elements alone, which have no gradient
            if len(orbits.copies):
                atomwise.rotate(self._d_mixed, orbits.copies, orbits.sources, orbits.transposes, 1)
            _mix_all(self._d_before)
        return self._d_inputs


def _mix_all(calls: list[_MixCall]) -> None:
    for arguments in calls:
        atomwise.mix(*arguments)
