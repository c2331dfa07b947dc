"""The network around the convolutions: per-atom matrix products and gates, forwards and backwards.

Features are lists with one float32 matrix per degree l, of shape ((2l + 1) · atoms, channels).
"""

from collections.abc import Callable, Mapping

import numpy as np
from numba import njit

from made.oracles.engine import convolution
from made.oracles.engine.graph import Graph, build_graph
from made.oracles.engine.lanes import WIDTH

Features = list[np.ndarray]
Backward = Callable[[Features, np.ndarray], Features]

_NO_ROWS = np.empty((0, WIDTH), np.float32)


class Network:
    """Energy, forces and stress from the arrays that `export` takes out of a checkpoint."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self._cutoff, self._intervals = float(weights["cutoff"]), int(weights["intervals"])
        self._polynomials = weights["polynomials"]
        self._embedding, self._readout = weights["embedding"], weights["readout"]
        self._scale, self._shift = weights["scale"], weights["shift"]
        self._layers = [_Layer(weights, index) for index in range(int(weights["layers"]))]
        self.atomic_numbers = frozenset(weights["atomic_numbers"].tolist())

    def __call__(
        self, numbers: np.ndarray, cell: np.ndarray, positions: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Energy (eV), forces (eV/Å) and the 3 x 3 stress (eV/Å³)."""
        graph = build_graph(cell, positions, self._cutoff, self._intervals, self._polynomials)
        features, tape = [self._embedding[numbers]], []
        for layer in self._layers:
            features, backward = layer.forward(graph, features)
            tape.append(backward)
        scale = self._scale[numbers]
        energy = (features[0] @ self._readout) @ scale + self._shift[numbers].sum()

        gradient = [np.outer(scale, self._readout).astype(np.float32)]
        edge_gradient = np.zeros_like(graph.vectors)
        for backward in reversed(tape):
            gradient = backward(gradient, edge_gradient)
        stress = graph.vectors.T @ edge_gradient / abs(np.linalg.det(cell))
        return float(energy), _forces(graph, edge_gradient), (stress + stress.T) / 2


class _Layer:
    """gate(mix_out(convolve(mix_in(x))) + skip(x))"""

    def __init__(self, weights: Mapping[str, np.ndarray], index: int) -> None:
        def by_degree(name: str) -> list[np.ndarray]:
            keys = (f"{index}.{name}.{degree}" for degree in range(convolution.MAX_DEGREE + 1))
            return [weights[key] for key in keys if key in weights]

        self._mix_in, self._mix_out, self._skip = by_degree("mix_in"), by_degree("mix_out"), by_degree("skip")
        # BLAS is quicker on these small matrices when it need not transpose them.
        self._transposes = [[w.T.copy() for w in ws] for ws in (self._mix_in, self._mix_out, self._skip)]
        self._convolution = convolution.Convolution(
            *(weights[f"{index}.{field}"] for field in convolution.Convolution._fields)
        )
        self._gain = np.float32(weights["activation_gain"])
        self._is_first = index == 0  # its input is the elements alone, which have no gradient
        # Degree 0 holds the scalars that go on, then one gate for each channel of each higher degree.
        gate_counts = [w.shape[1] for w in self._mix_out[1:]]
        ends = np.cumsum([self._mix_out[0].shape[1] - sum(gate_counts), *gate_counts]).tolist()
        self._scalars, *self._gates = map(slice, [0, *ends], ends)

    def forward(self, graph: Graph, inputs: Features) -> tuple[Features, Backward]:
        """The layer's output, and the function that carries a gradient back through it."""
        atoms = len(inputs[0])
        mixed = [x @ w for x, w in zip(inputs, self._mix_in, strict=True)]
        messages = [np.zeros(((2 * l + 1) * atoms, len(w)), np.float32) for l, w in enumerate(self._mix_out)]  # noqa: E741
        convolution.forward(self._convolution, graph, _as_lanes(mixed), _as_lanes(messages))
        summed = [x @ w for x, w in zip(messages, self._mix_out, strict=True)]
        for total, x, w in zip(summed, inputs, self._skip, strict=False):
            total += x @ w

        sigmoid = 0.5 + 0.5 * np.tanh(0.5 * summed[0])
        activated = self._gain * summed[0] * sigmoid
        gated = [(y.reshape(-1, atoms, y.shape[1]), gate) for y, gate in zip(summed[1:], self._gates, strict=True)]
        outputs = [
            activated[:, self._scalars],
            *((y * activated[:, gate]).reshape(-1, y.shape[2]) for y, gate in gated),
        ]

        def backward(gradient: Features, edge_gradient: np.ndarray) -> Features:
            mix_in, mix_out, skip = self._transposes
            d_summed = [np.empty_like(activated)]
            d_summed[0][:, self._scalars] = gradient[0]
            for d_output, (y, gate) in zip(gradient[1:], gated, strict=True):
                d_summed[0][:, gate] = (d_output.reshape(y.shape) * y).sum(axis=0)
                d_summed.append((d_output.reshape(y.shape) * activated[:, gate]).reshape(d_output.shape))
            d_summed[0] *= self._gain * sigmoid + activated * (1 - sigmoid)

            d_messages = [d @ w for d, w in zip(d_summed, mix_out, strict=True)]
            d_mixed = [] if self._is_first else [np.zeros(x.shape, np.float32) for x in mixed]
            convolution.backward(
                self._convolution, graph, _as_lanes(mixed), _as_lanes(d_messages), _as_lanes(d_mixed), edge_gradient
            )
            d_inputs = [d @ w for d, w in zip(d_mixed, mix_in, strict=False)]
            for total, d, w in zip(d_inputs, d_summed, skip, strict=False):
                total += d @ w
            return d_inputs

        return outputs, backward


def _as_lanes(features: Features) -> convolution.Features:
    """Views for the kernels, padded to one length so that they compile once."""
    padding = [_NO_ROWS] * (convolution.MAX_DEGREE + 1 - len(features))
    return (*[x.reshape(-1, WIDTH) for x in features], *padding)


@njit(cache=True)
def _forces(graph: Graph, edge_gradient: np.ndarray) -> np.ndarray:
    forces = np.zeros((len(graph.atom_links) - 1, 3))
    for pair in range(len(graph.pair_atoms)):
        for edge in range(graph.pair_edges[pair], graph.pair_edges[pair + 1]):
            for axis in range(3):
                forces[graph.pair_atoms[pair, 0], axis] += edge_gradient[edge, axis]
                forces[graph.pair_atoms[pair, 1], axis] -= edge_gradient[edge, axis]
    return forces
