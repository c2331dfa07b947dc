"""Take the engine's arrays out of a SevenNet model. This is the only part of the engine that needs torch.

Layers are probed with inputs instead of read, so no e3nn normalisation or ordering convention is repeated here.
"""

import copy
import itertools
from typing import Any

import numpy as np
import torch
from ase.data import chemical_symbols
from e3nn import o3
from scipy.interpolate import make_lsq_spline

from made.oracles.engine.couplings import PATHS, coupling

SEAM = 350  # the knot at SEAM_LENGTH
SEAM_LENGTH = 4.5  # Å; SevenNet-0 starts to fade an edge out here
SPACING = SEAM_LENGTH**0.5 / SEAM
NEGLIGIBLE = 1e-6


@torch.no_grad()
def export(model: Any) -> dict[str, np.ndarray]:
    """Plain arrays for `Network`, from the model inside a `SevenNetCalculator`."""
    modules = dict(copy.deepcopy(model).double().named_children())
    edges = modules["edge_embedding"]
    rescale = modules["rescale_atomic_energy"]
    layers = sum(name.endswith("_convolution") for name in modules)

    def by_atomic_number(rows: np.ndarray) -> np.ndarray:
        table = np.full((len(chemical_symbols), *rows.shape[1:]), np.nan, rows.dtype)
        table[list(model.type_map)] = rows[list(model.type_map.values())]
        return table

    (hidden,) = _matrices(modules["reduce_input_to_hidden"])
    (final,) = _matrices(modules["reduce_hidden_to_energy"])
    # The gates' constant factor goes into whatever reads their outputs.
    gain = float(modules["0_equivariant_gate"].gate.act_scalars.acts[0].cst)
    polynomials = _polynomials(edges.spherical)
    weights = {
        "cutoff": np.array(model.cutoff),
        "spacing": np.array(SPACING),
        "seam": np.array(SEAM),
        "layers": np.array(layers),
        "atomic_numbers": np.array(list(model.type_map)),
        "powers": polynomials[:, :4].astype(np.uint8),
        "coefficients": polynomials[:, 4].copy(),
        "embedding": by_atomic_number(_matrices(modules["onehot_to_feature_x"])[0]),
        "readout": gain * (hidden @ final)[:, 0],
        "scale": by_atomic_number(rescale.scale.detach().numpy()),
        "shift": by_atomic_number(rescale.shift.detach().numpy()),
    }
    roles = {"mix_in": "self_interaction_1", "mix_out": "self_interaction_2", "skip": "self_connection_intro"}
    for index in range(layers):
        for role, name in roles.items():
            for degree, matrix in enumerate(_matrices(modules[f"{index}_{name}"])):
                weights[f"{index}.{role}.{degree}"] = matrix * (gain if index and role != "mix_out" else 1)
        for field, array in _convolution(modules[f"{index}_convolution"], edges, model.cutoff).items():
            weights[f"{index}.{field}"] = array
    return weights


def _first_components(irreps: Any, degree: int) -> list[int]:
    """Where e3nn keeps the first m of each channel of one degree."""
    parts = zip(irreps, irreps.slices(), strict=True)
    return [i for (_, irrep), part in parts if irrep.l == degree for i in range(part.start, part.stop, irrep.dim)]


def _matrices(module: Any) -> list[np.ndarray]:
    """An equivariant linear layer as one (channels in, channels out) matrix per degree."""
    linear = module.linear
    matrices = []
    for degree in range(min(linear.irreps_in.lmax, linear.irreps_out.lmax) + 1):
        rows = torch.tensor(_first_components(linear.irreps_in, degree))
        response = linear(torch.nn.functional.one_hot(rows, linear.irreps_in.dim).double())
        matrices.append(np.ascontiguousarray(response[:, _first_components(linear.irreps_out, degree)], np.float32))
    return matrices


def _polynomials(spherical: Any) -> np.ndarray:
    """The spherical harmonics as terms (component, power of x, of y, of z, coefficient). The fit is exact."""
    directions = np.random.default_rng(0).normal(size=(200, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    terms: list[tuple[float, ...]] = []
    for component, values in enumerate(spherical(torch.from_numpy(directions)).numpy().T):
        degree = int(np.sqrt(component))
        powers = [p for p in itertools.product(range(degree + 1), repeat=3) if sum(p) == degree]
        fit = np.linalg.lstsq(np.prod(directions[:, None] ** np.array(powers), axis=2), values)[0]
        terms += [(component, *p, c) for p, c in zip(powers, fit, strict=True) if abs(c) > NEGLIGIBLE]
    return np.array(terms)


def _convolution(module: Any, edges: Any, cutoff: float) -> dict[str, np.ndarray]:
    """The fields of a `Convolution`, counted in channels instead of blocks."""
    product = module.convolution
    found = {}
    first_weight = 0
    table = _radial_table(module, edges, cutoff) / float(module.denominator)
    for path in product.instructions:
        channels, irrep_in = product.irreps_in1[path.i_in1]
        degrees = irrep_in.l, product.irreps_in2[path.i_in2].ir.l, product.irreps_out[path.i_out].ir.l
        first_output = sum(mul for mul, irrep in product.irreps_out[: path.i_out] if irrep.l == degrees[2])
        own = _coupling(product, path, degrees)
        compiled = coupling(*degrees)
        factor = np.vdot(own, compiled) / np.vdot(compiled, compiled)
        assert abs(own - factor * compiled).max() < NEGLIGIBLE
        found[degrees] = first_output, factor * table[:, first_weight : first_weight + channels]
        first_weight += channels

    first_outputs, parts = zip(*(found.get(degrees, (0, table[:, :0])) for degrees in PATHS), strict=True)
    counts = np.array([part.shape[1] for part in parts], np.int64)
    return {
        "paths": np.column_stack([counts, first_outputs, counts.cumsum() - counts]),
        "radial": np.hstack(parts, dtype=np.float32),
    }


def _radial_table(module: Any, edges: Any, cutoff: float) -> np.ndarray:
    """B-spline coefficients by (knot, channel): of one spline up to the seam, and then of another."""
    pieces = []
    for first, last in ((0, SEAM), (SEAM, cutoff**0.5 / SPACING)):
        places = torch.linspace(first + 1e-3, last - 1e-6, 8 * int(last - first), dtype=torch.float64)
        lengths = (places * SPACING) ** 2
        radial = module.weight_nn(edges.basis_function(lengths) * edges.cutoff_function(lengths)[:, None])
        pieces.append(make_lsq_spline(places.numpy(), radial.numpy(), np.arange(first - 3.0, np.ceil(last) + 4)).c)
    return np.vstack(pieces)


def _coupling(product: Any, path: Any, degrees: tuple[int, int, int]) -> np.ndarray:
    """One path's Clebsch-Gordan tensor. Old checkpoints carry their own, which can differ in sign from e3nn's."""
    stored = getattr(product._compiled_main_left_right, "_w3j_{}_{}_{}".format(*degrees), None)
    wigner = o3.wigner_3j(*degrees, dtype=torch.float64) if stored is None else stored
    return path.path_weight * wigner.numpy()
