"""The engine's arrays for a Nequix model (Koker, Kotak and Smidt, arXiv:2508.16067), read without JAX.

A `.nqx` file is a line of JSON and then arrays in NumPy's own form, in the order in which they are read here.
"""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ase.data import chemical_symbols
from scipy.special import expit

from made._utils.torch_state import import_e3nn
from made.oracles.engine import tables
from made.oracles.engine.couplings import DEGREES, coupling

SILU_GAIN = 1.6765648  # e3nn-jax scales a gate to a mean square of 1 on a normal distribution
CHANNEL_MULTIPLE = 32  # the mixes work on this many channels at a time, so others are filled with zeros
# e3nn-jax's coefficients have a norm of 1, and for these paths the opposite sign to `coupling`.
NEGATED_PATHS = {(1, 1, 2), (2, 1, 3), (1, 2, 3), (2, 2, 2), (3, 2, 3), (2, 3, 3), (3, 3, 2)}


def export(path: Path) -> dict[str, np.ndarray]:
    """Plain arrays for `Network`. A file that is cut short or of another form raises ValueError or EOFError."""
    with path.open("rb") as file:
        config = json.loads(file.readline())
        arrays = (np.load(file, allow_pickle=False).astype(float) for _ in itertools.count())
        return _described(config, arrays)


def _described(config: dict[str, Any], arrays: Iterator[np.ndarray]) -> dict[str, np.ndarray]:
    hidden = _hidden_channels(config)
    numbers = np.sort(config["atomic_numbers"])

    def by_atomic_number(rows: np.ndarray) -> np.ndarray:
        table = np.full((len(chemical_symbols), *rows.shape[1:]), np.nan, rows.dtype)
        table[numbers] = rows
        return table

    weights = tables.basis_arrays(config["cutoff"], _spherical_harmonics) | {
        "layers": np.array(config["n_layers"]),
        "has_parity": np.array(True),
        "atomic_numbers": numbers,
        "embedding": by_atomic_number(_padded(np.eye(len(numbers), dtype=np.float32), 1)),
        "scale": by_atomic_number(np.full(len(numbers), config["scale"])),
        "shift": by_atomic_number(_take(arrays, len(numbers)) + config["shift"]),
    }
    sizes = [[len(numbers)], *[hidden] * (config["n_layers"] - 1), hidden[:1]]
    for index, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
        weights |= _layer(config, arrays, index, inputs, outputs)
    return weights | {"readout": SILU_GAIN * _linear(arrays, hidden[0], 1)[:, 0]}


def _hidden_channels(config: dict[str, Any]) -> list[int]:
    counts, kinds = zip(*(term.strip().split("x") for term in config["hidden_irreps"].split("+")), strict=True)
    channels = list(map(int, counts))
    if kinds != ("0e", "1o", "2e", "3o") or config["lmax"] != 3 or any(each % CHANNEL_MULTIPLE for each in channels):
        raise ValueError(f"its features are not multiples of {CHANNEL_MULTIPLE} of each of 0e, 1o, 2e and 3o")
    if config["index_weights"] or not config["layer_norm"] or config["cutoff"] < tables.SEAM_LENGTH + 0.1:
        raise ValueError("it has index_weights, no layer_norm, or a cutoff below 4.6 Å")
    return channels


def _layer(
    config: dict[str, Any], arrays: Iterator[np.ndarray], index: int, inputs: list[int], outputs: list[int]
) -> dict[str, np.ndarray]:
    """`inputs` and `outputs` count the channels of each degree."""
    paths = [
        (l_in, l_edge, l_out)
        for l_out, l_in, l_edge in itertools.product(range(len(outputs)), range(len(inputs)), DEGREES)
        if abs(l_in - l_edge) <= l_out <= l_in + l_edge and (l_in + l_edge + l_out) % 2 == 0
    ]
    table = _radial_table(config, arrays, sum(inputs[l_in] for l_in, _, _ in paths))
    found = {}
    first_outputs = [0] * len(outputs)
    parts = np.split(table, np.cumsum([inputs[l_in] for l_in, _, _ in paths])[:-1], axis=1)
    for path, part in zip(paths, parts, strict=True):
        l_out = path[2]
        factor = (2 * l_out + 1) ** 0.5 / np.linalg.norm(coupling(*path)) * (-1 if path in NEGATED_PATHS else 1)
        found[path] = first_outputs[l_out], _padded(factor * part, 1)
        first_outputs[l_out] += found[path][1].shape[1]

    gain = SILU_GAIN if index else 1  # the gates' constant factor goes into whatever reads their outputs
    summed = [sum(outputs), *outputs[1:]]  # degree 0 also holds the gates
    own = {}
    for degree, count in enumerate(inputs):
        own[f"mix_in.{degree}"] = _padded(gain * _linear(arrays, count, count), 0, 1)
    for degree, count in enumerate(summed):
        messages = sum(inputs[l_in] for l_in, _, l_out in paths if l_out == degree)
        own[f"mix_out.{degree}"] = _padded(_linear(arrays, messages, count), 0)
    for degree in range(min(len(inputs), len(summed))):
        own[f"skip.{degree}"] = _padded(gain * _linear(arrays, inputs[degree], summed[degree]), 0)
    for degree, count in enumerate(summed):
        own[f"norm.{degree}"] = _take(arrays, count)
    named = {f"{index}.{name}": array.astype(np.float32) for name, array in own.items()}
    return named | tables.convolution_arrays(index, found)


def _radial_table(config: dict[str, Any], arrays: Iterator[np.ndarray], channels: int) -> np.ndarray:
    cutoff = config["cutoff"]
    p = config["radial_polynomial_p"]
    sizes = [config["radial_basis_size"], *[config["radial_mlp_size"]] * config["radial_mlp_layers"], channels]
    *hidden, last = [_take(arrays, *shape) for shape in itertools.pairwise(sizes)]

    def radial(lengths: np.ndarray) -> np.ndarray:
        x = lengths[:, None] / cutoff
        envelope = 1 - (p + 1) * (p + 2) / 2 * x**p + p * (p + 2) * x ** (p + 1) - p * (p + 1) / 2 * x ** (p + 2)
        values = 2 / cutoff * np.sin(np.pi * np.arange(1, sizes[0] + 1) * x) / lengths[:, None] * envelope
        for matrix in hidden:
            values = values @ matrix
            values *= expit(values)
        return values

    # The last matrix is linear, so it can wait until the few hidden values have their splines.
    return tables.radial_table(cutoff, radial) @ last / config["avg_n_neighbors"] ** 0.5


def _spherical_harmonics(directions: np.ndarray) -> np.ndarray:
    import_e3nn()
    import torch
    from e3nn import o3

    return o3.spherical_harmonics(list(DEGREES), torch.from_numpy(directions), True, "component").numpy()


def _take(arrays: Iterator[np.ndarray], *shape: int) -> np.ndarray:
    array = next(arrays)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"an array is not of finite numbers in the shape {shape}")
    return array


def _linear(arrays: Iterator[np.ndarray], inputs: int, outputs: int) -> np.ndarray:
    return _take(arrays, inputs, outputs) / inputs**0.5


def _padded(matrix: np.ndarray, *axes: int) -> np.ndarray:
    return np.pad(matrix, [(0, -size % CHANNEL_MULTIPLE * (axis in axes)) for axis, size in enumerate(matrix.shape)])
