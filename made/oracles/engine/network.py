"""A model's arrays, laid out for this processor. Each layer is gate(norm(mix_out(convolve(mix_in(x))) + skip(x)))."""

from collections.abc import Mapping

import numpy as np

from made.oracles.engine import convolution, graph
from made.oracles.engine.couplings import DEGREES
from made.oracles.engine.simd import WIDTH, in_blocks


class Network:
    """From the arrays that `from_sevennet` or `from_nequix` gives."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self.cutoff = float(weights["cutoff"])
        self.basis = graph.Basis.of(weights)
        self.has_parity = "has_parity" in weights  # whether a mirror image has the mirrored features
        self.embedding = weights["embedding"]
        self.readout = weights["readout"]
        self.scale = weights["scale"]
        self.shift = weights["shift"]
        self.layers = [Layer(weights, index) for index in range(int(weights["layers"]))]
        self.atomic_numbers = frozenset(weights["atomic_numbers"].tolist())


class Layer:
    def __init__(self, weights: Mapping[str, np.ndarray], index: int) -> None:
        self.mix_in = Mix(by_degree(weights, f"{index}.mix_in"))
        self.mix_out = Mix(by_degree(weights, f"{index}.mix_out"))
        self.skip = Mix(by_degree(weights, f"{index}.skip"))
        self.convolution = convolution.Convolution(
            weights[f"{index}.paths"] // WIDTH, in_blocks(weights[f"{index}.radial"])
        )
        gains = by_degree(weights, f"{index}.norm")
        self.norm_degrees = len(gains)  # 0 for a layer with no norm
        gains += [np.zeros(0)] * (len(DEGREES) - len(gains))
        self.norm_gains = tuple(in_blocks(each[None]) for each in gains)
        # Degree 0 holds the scalars that go on, then one gate for each channel of each higher degree.
        scalars, *gated = self.mix_out.outputs
        self.outputs = (scalars - sum(gated), *gated)


class Mix:
    """One matrix for each degree."""

    def __init__(self, matrices: list[np.ndarray]) -> None:
        self.inputs, self.outputs = zip(*(matrix.shape for matrix in matrices), strict=True)
        self.forward = list(map(in_blocks, matrices))
        self.backward = [in_blocks(matrix.T) for matrix in matrices]


def by_degree(weights: Mapping[str, np.ndarray], name: str) -> list[np.ndarray]:
    return [weights[key] for degree in DEGREES if (key := f"{name}.{degree}") in weights]
