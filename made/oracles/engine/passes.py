"""One layer's way forwards and backwards over a fixed set of atoms, and the memory for its features."""

from collections.abc import Sequence

import numpy as np

from made.oracles.engine import atomwise, convolution, graph, norm
from made.oracles.engine.convolution import Features
from made.oracles.engine.couplings import DEGREES
from made.oracles.engine.network import Layer
from made.oracles.engine.orbits import Layout
from made.oracles.engine.simd import WIDTH, aligned_zeros

_MixCall = tuple[np.ndarray, np.ndarray, np.ndarray, int, int]


class Memory:
    """Zeroed features. The cells of a call change often, and fresh pages would cost more than zeroing old ones."""

    def __init__(self) -> None:
        self._rows = aligned_zeros(0)
        self._used = 0
        self._atoms = 0
        self._shared: dict[tuple[object, ...], Features] = {}

    def start(self, atoms: int) -> None:
        """Take back all that was given out."""
        if self._used > len(self._rows):
            self._rows = aligned_zeros(self._used + self._used // 4)
        self._rows[: self._used] = 0
        self._used = 0
        self._atoms = atoms
        self._shared = {}

    def new(self, channels: Sequence[int]) -> Features:
        padded = [*channels, *[0] * (len(DEGREES) - len(channels))]  # one length, so that kernels compile once
        return tuple(self._take(count // WIDTH, self._atoms * (2 * l + 1)) for l, count in enumerate(padded))  # noqa: E741

    def shared(self, role: str, channels: Sequence[int]) -> Features:
        """Features that are needed for a moment share memory between layers, which keeps it in the cache."""
        if (key := (role, *channels)) not in self._shared:
            self._shared[key] = self.new(channels)
        return self._shared[key]

    def _take(self, blocks: int, rows: int) -> np.ndarray:
        first = self._used
        self._used += blocks * rows
        if self._used > len(self._rows):
            return aligned_zeros(blocks, rows)
        return self._rows[first : self._used].reshape(blocks, rows, WIDTH)


class Pass:
    """It keeps from `forward` what `backward` needs."""

    def __init__(self, layer: Layer, layout: Layout, memory: Memory, inputs: Features, is_first: bool) -> None:
        self._layer = layer
        self._layout = layout
        self._is_first = is_first
        self._mixed = memory.new(layer.mix_in.outputs)
        self._summed = memory.new(layer.mix_out.outputs)
        self._normed = memory.new(layer.mix_out.outputs) if layer.norm_degrees else self._summed
        self._scales = memory.new([WIDTH])[0] if layer.norm_degrees else self._summed[0]
        self._tanh = memory.new(layer.mix_out.outputs[:1])[0]
        self.outputs = memory.shared("outputs", layer.outputs)
        self._messages = memory.shared("messages", layer.mix_out.inputs)  # and, backwards, their gradient
        self._d_summed = memory.shared("d_summed", layer.mix_out.outputs)
        self._d_mixed = memory.shared("d_mixed", layer.mix_in.outputs)
        self._d_inputs = memory.shared("d_inputs", layer.mix_in.inputs)

        def mixes(sources: Features, matrices: list[np.ndarray], targets: Features, keep: int = 0) -> list[_MixCall]:
            return [(sources[l], m, targets[l], layout.distinct * (2 * l + 1), keep) for l, m in enumerate(matrices)]  # noqa: E741

        self._before = mixes(inputs, layer.mix_in.forward, self._mixed)
        self._after = mixes(self._messages, layer.mix_out.forward, self._summed)
        self._after += mixes(inputs, layer.skip.forward, self._summed, keep=1)
        self._d_after = mixes(self._d_summed, layer.mix_out.backward, self._messages)
        self._d_before = mixes(self._d_mixed, layer.mix_in.backward, self._d_inputs)
        self._d_before += mixes(self._d_summed, layer.skip.backward, self._d_inputs, keep=1)

    def forward(self, edges: graph.Graph) -> None:
        layer = self._layer
        layout = self._layout
        _mix_all(self._before)
        if len(layout.copies):
            atomwise.rotate(self._mixed, layout.sources, layout.copies, layout.matrices, 0)
        convolution.forward(layer.convolution, edges, self._mixed, self._messages)
        _mix_all(self._after)
        if layer.norm_degrees:
            norm.forward(
                self._summed, layer.norm_gains, self._normed, self._scales, layout.distinct, layer.norm_degrees
            )
        tanh = self._tanh[:, : layout.distinct]
        np.multiply(self._normed[0][:, : layout.distinct], 0.5, out=tanh)
        np.tanh(tanh, out=tanh)
        atomwise.gate(self._normed, self._tanh, self.outputs, layout.distinct)

    def backward(self, edges: graph.Graph, d_outputs: Features, edge_sums: np.ndarray) -> Features:
        layer = self._layer
        layout = self._layout
        atomwise.gate_backward(self._normed, self._tanh, d_outputs, self._d_summed, layout.distinct)
        if layer.norm_degrees:
            norm.backward(
                self._summed, layer.norm_gains, self._d_summed, self._scales, layout.distinct, layer.norm_degrees
            )
        _mix_all(self._d_after)
        convolution.backward(layer.convolution, edges, self._mixed, self._messages, self._d_mixed, edge_sums)
        if not self._is_first:  # its input is the elements alone, which have no gradient
            if len(layout.copies):
                atomwise.rotate(self._d_mixed, layout.copies, layout.sources, layout.transposes, 1)
            _mix_all(self._d_before)
        return self._d_inputs


def _mix_all(calls: list[_MixCall]) -> None:
    for arguments in calls:
        atomwise.mix(*arguments)
