"""The fitted potential as an oracle: fitting, refitting, its uncertainty, and its file."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.units import GPa

from made._utils import array_files, file_hash, optional
from made.crystals import Crystal
from made.errors import MadeError
from made.hull import Hull
from made.oracles import meter
from made.oracles.corrections import correction_per_atom
from made.oracles.frames import Frame
from made.oracles.learned import MAX_FRAME_ATOMS, require_size
from made.oracles.learned.evaluator import FitEvaluator
from made.oracles.learned.regression import LeastSquares
from made.oracles.oracle import Oracle, load, one_blas_thread, parse_settings
from made.oracles.potentials.loading import missing_for
from made.oracles.settings import OracleSettings

FORMAT = "made-potential"
VERSION = 1  # the file holds sums over the basis, so raise it when that changes
NO_ELEMENT = 100.0  # eV/atom: a corner of the frames' hull, where they have no pure element


class LearnedPotential(Oracle):
    """An oracle that was fitted to frames of one chemical system. Get one from `made.oracles.fit`.

    Attributes:
        elements: Those that it covers.
        base: The oracle to whose energy it adds its own, or None.

    Examples:
        >>> frames = made.oracles.load("emt", path_frames=10).evaluate(bulk("Cu", a=4.0)).path
        >>> potential = made.oracles.fit(frames)
        >>> seen, unseen = potential.uncertainty([bulk("Cu"), bulk("Cu", "sc", a=2.4)])
        >>> bool(seen < unseen)
        True
    """

    def __init__(self, regression: LeastSquares, hull: Hull, base: Oracle | None, settings: OracleSettings) -> None:
        self.elements = regression.elements
        self.base = base
        self._regression = regression
        self._hull = hull  # of the frames, which weigh less the further above it they are
        potential = FitEvaluator(regression, base).as_potential()
        super().__init__(base.name if base else meter.LEARNED, settings, potential)

    def refit(self, frames: Iterable[Atoms]) -> "LearnedPotential":
        """Fit again with more frames. The time does not grow with the number of earlier ones.

        Args:
            frames: As for `fit`.

        Returns:
            A new potential. This one is not changed.
        """
        checked = [_checked(atoms, number) for number, atoms in enumerate(frames, 1)]
        if not checked:
            return self
        self.require(symbol for crystal, _ in checked for symbol in crystal.amounts)
        crystals = [crystal for crystal, _ in checked]
        work = self.settings.pressure * GPa  # eV for each Å³
        enthalpies = [frame.energy / len(crystal) + work * crystal.volume_per_atom for crystal, frame in checked]
        corners, heights = self._hull.vertices
        hull = Hull.of(self.elements, [*corners, *crystals], [*heights, *enthalpies])
        examples = [
            (crystal.numbers, self._less_base(crystal, frame), height)
            for (crystal, frame), height in zip(checked, hull.distances[len(heights) :], strict=True)
        ]
        with one_blas_thread():
            return _named(self.name, self._regression.with_examples(examples), hull, self.base, self.settings)

    def uncertainty(self, structures: Iterable[object]) -> np.ndarray:
        """Estimate how wrong its energies are.

        Args:
            structures: pymatgen Structures, ASE Atoms or Crystals. They are taken as they are, and not relaxed.

        Returns:
            One standard deviation for each, in eV/atom.
        """
        return self.deviations(self.terms([Crystal.of(each) for each in structures]))

    def save(self, path: str | Path) -> None:
        """Write a safetensors file, which `made.oracles.load("learned", weights=path)` reads.

        Args:
            path: The file. It has all that `refit` needs, but not the frames.
        """
        if self.base and (self.base.settings.model in {None, "learned"} or self.base.settings.weights):
            raise MadeError(
                "A file cannot name a base that is your own calculator, weights or fit. Fit without `base`."
            )
        arrays = {name: each for name, each in vars(self._regression).items() if name in _STORED}
        arrays |= dict(zip(("fractions", "energies"), self._hull.vertices, strict=True))
        base = self.base and self.base.settings.model_dump(include={"model", "corrections"})
        array_files.write(Path(path).expanduser(), FORMAT, VERSION, arrays, {"elements": self.elements, "base": base})

    def terms(self, crystals: Sequence[Crystal]) -> np.ndarray:
        """A row for each, for `energies` and `deviations`. It holds for every refit."""
        basis = self._regression.basis
        rows = np.zeros((len(crystals), basis.size))
        for row, crystal in zip(rows, crystals, strict=True):
            self.require(crystal.amounts)
            values = basis.rows(crystal.numbers, crystal.cell, crystal.positions, gradient=False)[0]
            row[basis.columns(crystal.numbers)] = values / len(crystal)
        return rows

    def energies(self, terms: np.ndarray) -> np.ndarray:
        """The fitted part alone, in eV/atom: without the base, the repulsive core and the pressure."""
        with one_blas_thread():
            return terms @ self._regression.coefficients

    def deviations(self, terms: np.ndarray) -> np.ndarray:
        with one_blas_thread():
            return self._regression.deviations(terms)

    def with_settings(self, **settings: Any) -> Oracle:
        if self.identity is not None:  # it is from a file, and must keep its identity and be metered
            return super().with_settings(**settings)
        changed = OracleSettings.parse(self.settings.model_dump() | settings, "oracle.")
        return _named(self.name, self._regression, self._hull, self.base, changed)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.identity is not None:
            return super().__reduce__()
        return _named, (self.name, self._regression, self._hull, self.base, self.settings)

    def _less_base(self, crystal: Crystal, frame: Frame) -> Frame:
        if not self.base:
            return frame
        atoms = crystal.atoms
        atoms.calc = self.base.calculator()
        stress = atoms.get_stress(voigt=False)
        energy = atoms.get_potential_energy() + correction_per_atom(crystal, self.settings) * len(crystal)
        return frame._replace(
            energy=frame.energy - energy, forces=frame.forces - atoms.get_forces(), stress=frame.stress - stress
        )


def _named(name: str, *arguments: Any) -> LearnedPotential:
    """The name decides whether its calls are metered, so whatever began as a file keeps that."""
    potential = LearnedPotential(*arguments)
    potential.name = name
    return potential


_STORED = [field.name for field in dataclasses.fields(LeastSquares) if field.name != "elements"]


def fit(frames: Iterable[Atoms], base: object = None, **settings: Any) -> LearnedPotential:
    """Fit a small potential to the frames of one chemical system.

    Args:
        frames: ASE Atoms with an energy, and with forces and stress where there are any, such as a query's `path`.
        base: An oracle, as for `load`. The fit is then of what that one gets wrong, and each call is one of its.
        **settings: Those of its relaxations, as for `load`; or `elements`, to cover more than the frames have.

    Returns:
        An oracle, which also has `uncertainty`, `refit` and `save`.

    Examples:
        >>> teacher = made.oracles.load("emt", path_frames=10)
        >>> frames = [frame for a in (3.3, 4.0) for frame in teacher.evaluate(bulk("Cu", a=a)).path]
        >>> round(made.oracles.fit(frames).evaluate(bulk("Cu", a=3.7)).energy_per_atom, 2)
        -0.01
    """
    frames = list(frames)
    symbols = {symbol for number, atoms in enumerate(frames, 1) for symbol in _checked(atoms, number)[0].amounts}
    elements = tuple(sorted({*symbols, *settings.pop("elements", ())}))
    if not frames:
        raise MadeError("There is no frame to fit. A query has a `path` only in a run with path_frames, such as 10.")
    require_size(elements)
    hull = Hull.of(elements, elements, [NO_ELEMENT] * len(elements))
    return _with_base(LeastSquares.empty(elements), hull, base, parse_settings("learned", **settings)).refit(frames)


def read(settings: OracleSettings) -> LearnedPotential:
    """From the file `settings.weights`."""
    optional.raise_if_any(missing_for(settings))
    path = Path(str(settings.weights)).expanduser()
    arrays, header = array_files.read(path, FORMAT, VERSION, "Give a file that a learned potential's `save` wrote.")
    elements = tuple(header["elements"])
    regression = LeastSquares(elements, *(arrays[name] for name in _STORED))
    hull = Hull.of(elements, list(arrays["fractions"]), list(arrays["energies"]))
    base = header["base"] and {key: header["base"][key] for key in ("model", "corrections")}
    potential = _with_base(regression, hull, base, settings)
    identity = {"model": "learned", "weights_sha256": file_hash(path)}
    potential._potential = dataclasses.replace(potential._potential, identity=identity)
    potential.name = "learned"  # it was trained beforehand, so it is metered like any other
    return potential


def _with_base(regression: LeastSquares, hull: Hull, base: object, settings: OracleSettings) -> LearnedPotential:
    if base is None:
        return LearnedPotential(regression, hull, None, settings)
    loaded = load(base, pressure=settings.pressure)
    loaded.require(regression.elements)
    return LearnedPotential(
        regression, hull, loaded, settings.model_copy(update={"corrections": loaded.settings.corrections})
    )


def _checked(atoms: object, number: int) -> tuple[Crystal, Frame]:
    if not isinstance(atoms, Atoms) or not np.isfinite(getattr(atoms.calc, "results", {}).get("energy", np.nan)):
        raise MadeError(f"Frame {number} is not an ASE Atoms that holds an energy. Read it with ase.io.read.")
    if len(atoms) > MAX_FRAME_ATOMS:
        raise MadeError(f"Frame {number} has {len(atoms)} atoms, and the limit is {MAX_FRAME_ATOMS}. Leave it out.")
    try:
        return Crystal.of(atoms), Frame.of(atoms)
    except MadeError as error:
        raise MadeError(f"Frame {number} cannot be used: {error}.") from None
