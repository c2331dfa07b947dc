"""Which atoms of a crystal are rotated copies of others, and need not be computed.

SevenNet does not tell vectors from pseudovectors, so there a mirror image has other features and only proper rotations
count. Forces keep the symmetry that the model has, so what holds at the start holds through a relaxation.
"""

from collections.abc import Sequence

import numpy as np

from made.crystals import Crystal, symmetry
from made.oracles.engine.couplings import DEGREES
from made.oracles.engine.graph import Basis, harmonics

SYMPREC = 1e-5  # Å: so tight that treating the symmetry as exact changes no answer beyond rounding
MAX_ATOMS = 100  # the search grows with the cube of this

_PROBES = np.random.default_rng(0).normal(size=(32, 3))
_PROBES /= np.linalg.norm(_PROBES, axis=1, keepdims=True)


class Orbits:
    """The engine works on the atoms in `order`, whose first `distinct` stand for `multiplicities` each."""

    def __init__(self, numbers: np.ndarray, rotations: np.ndarray, images: np.ndarray, basis: Basis) -> None:
        """Operation g has the Cartesian matrix `rotations[g]`, and takes atom i to atom `images[g, i]`."""
        originals = images.min(axis=0)
        firsts, self.multiplicities = np.unique(originals, return_counts=True)
        copies = np.flatnonzero(originals != np.arange(len(originals)))
        self.order = np.concatenate([firsts, copies])
        self.numbers = numbers[self.order]
        self.distinct = len(firsts)
        self.sources = np.searchsorted(firsts, originals[copies])  # for each copy
        if len(copies):
            operations = (images[:, originals[copies]] == copies).argmax(axis=0)
            self.matrices = _wigner_matrices(rotations[operations], basis)
            self._force_projector = np.zeros((len(originals), 3, len(originals), 3))
            for rotation, image in zip(rotations, images, strict=True):
                self._force_projector[image[self.order], :, np.arange(len(image))] += rotation / len(images)
            self._stress_projector = np.einsum("gik,gjl->ijkl", rotations, rotations).reshape(9, 9) / len(images)

    @classmethod
    def of(cls, crystal: Crystal, basis: Basis, mirrors: bool) -> "Orbits":
        found = symmetry.operations(crystal, SYMPREC, mirrors) if 1 < len(crystal) <= MAX_ATOMS else None
        return cls(crystal.numbers, *found, basis) if found else cls.none(crystal.numbers, basis)

    @classmethod
    def none(cls, numbers: np.ndarray, basis: Basis) -> "Orbits":
        return cls(numbers, np.eye(3)[None], np.arange(len(numbers))[None], basis)

    def restored(self, forces: np.ndarray, stress: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The crystal's, in its own order. The distinct atoms' energy has the right gradient along symmetric moves."""
        if not len(self.sources):
            return forces, stress
        projected = self._force_projector.reshape(forces.size, -1) @ forces.ravel()
        return projected.reshape(-1, 3), (self._stress_projector @ stress.ravel()).reshape(3, 3)


class Layout:
    """The atoms of several cells in one list: the distinct atoms of them all, and then the copies."""

    def __init__(self, cells: Sequence[Orbits]) -> None:
        self.cells = cells
        sizes = [len(each.numbers) for each in cells]
        is_copy = np.concatenate([np.arange(len(each.numbers)) >= each.distinct for each in cells])
        order = is_copy.argsort(kind="stable")
        self.places = np.split(order.argsort(), np.cumsum(sizes)[:-1])  # of each cell's atoms in the list
        self.numbers = np.concatenate([each.numbers for each in cells])[order]
        self.cell_of_atom = np.repeat(np.arange(len(cells)), sizes)[order]
        self.multiplicities = np.concatenate([each.multiplicities for each in cells])
        self.distinct = len(self.multiplicities)
        self.copies = np.arange(self.distinct, len(order))
        self.sources = np.concatenate([own[each.sources] for own, each in zip(self.places, cells, strict=True)])
        self.matrices = tuple(map(np.concatenate, zip(*(c.matrices for c in cells if len(c.sources)), strict=True)))
        self.transposes = tuple(matrices.swapaxes(1, 2).copy() for matrices in self.matrices)


def _wigner_matrices(rotations: np.ndarray, basis: Basis) -> tuple[np.ndarray, ...]:
    """For each degree, how its features turn: as the spherical harmonics of some directions do."""
    before = harmonics(basis, _PROBES).astype(float)
    after = harmonics(basis, (_PROBES @ rotations.swapaxes(1, 2)).reshape(-1, 3)).reshape(len(rotations), *before.shape)
    matrices = after.swapaxes(1, 2) @ np.linalg.solve(before.T @ before, before.T).T
    parts = (slice(degree**2, (degree + 1) ** 2) for degree in DEGREES)
    return tuple(np.ascontiguousarray(matrices[:, part, part], np.float32) for part in parts)
