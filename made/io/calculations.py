"""Finished DFT calculations, with their energies. One that is cut short or has not converged is refused."""

import contextlib
import io
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ase import Atoms

from made._utils import decode
from made.crystals import Crystal
from made.errors import MadeError
from made.io import formats, reading
from made.io.formats import vasp

CUT = "it is cut short: the calculation is still running or was stopped"
NOT_SELF_CONSISTENT = "its last electronic cycle did not converge"
NOT_RELAXED = "its relaxation did not converge; go on from its last geometry"


class Calculation(NamedTuple):
    program: str  # VASP or pw.x; empty for extended XYZ, which does not say
    frames: list[Atoms]  # the last one has an energy
    is_relaxed: bool  # by the program's own verdict

    @property
    def crystal(self) -> Crystal:
        return Crystal.of(self.frames[-1])

    @property
    def energy(self) -> float:
        """In eV. For VASP it is that at zero smearing."""
        return float(self.frames[-1].calc.results["energy"])

    @property
    def forces_and_stress(self) -> tuple[np.ndarray, np.ndarray]:
        """In eV/Å and eV/Å³; zero where the file has none."""
        last = self.frames[-1]
        stress = last.get_stress(voigt=False) if "stress" in last.calc.results else np.zeros((3, 3))
        return last.calc.results.get("forces", np.zeros((len(last), 3))), stress


def read_calculation(path: Path) -> Calculation | None:
    """None if the file is not an output. MadeError says why one cannot be used."""
    try:
        data = reading.plain_bytes(path)
        kind = formats.items(path.name, data)[0]
    except (MadeError, OSError, EOFError) as error:
        if re.search(r"(?i)^(vasprun|outcar)|\.(pwo|extxyz)", path.name):
            raise MadeError(CUT) from error
        return None
    if kind not in _READERS:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            calculation = _READERS[kind](decode(data))
            if calculation and not np.isfinite(calculation.energy):
                raise MadeError("its energy is not a number")
    except MadeError:
        raise
    except Exception as error:
        raise MadeError(f"this {kind} is cut short or damaged; copy it again") from error
    return calculation


def first_frame(path: Path) -> Atoms | None:
    """Where a calculation started, finished or not. None if the file is not an output."""
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        data = reading.plain_bytes(path)
        return _FRAMES[formats.items(path.name, data)[0]](decode(data))[0]
    return None


def _vasprun(text: str) -> Calculation:
    if "</modeling>" not in text[-1000:]:
        raise MadeError(CUT)
    parameters = text.partition("<parameters>")[2]
    cycles, steps = (int(re.findall(rf'name="{key}"\s*>\s*(-?\d+)', parameters)[0]) for key in ("NELM", "NSW"))
    if text.rpartition("<calculation>")[2].count("<scstep>") >= cycles:
        raise MadeError(NOT_SELF_CONSISTENT)
    frames = _vasprun_frames(text)
    if 1 < steps <= len(frames):
        raise MadeError(NOT_RELAXED)
    return Calculation("VASP", frames, steps > 1)


def _outcar(text: str) -> Calculation:
    if "General timing" not in text:
        raise MadeError(CUT)
    cycles, steps = (int(re.findall(rf"(?m)^ +{key} += +(\d+)", text)[-1]) for key in ("NELM", "NSW"))
    if int(re.findall(r"Iteration +\d+\( *(\d+)\)", text)[-1]) >= cycles:
        raise MadeError(NOT_SELF_CONSISTENT)
    if steps > 1 and "reached required accuracy" not in text:
        raise MadeError(NOT_RELAXED)
    return Calculation("VASP", vasp.outcar_frames(text), steps > 1)


def _vasprun_frames(text: str) -> list[Atoms]:
    from ase.io.vasp import read_vasp_xml

    return list(read_vasp_xml(io.StringIO(text), slice(None)))


def _espresso(text: str) -> Calculation:
    if "convergence NOT achieved" in text:
        raise MadeError(NOT_SELF_CONSISTENT)
    if "JOB DONE" not in text or "Maximum CPU time exceeded" in text:
        raise MadeError(CUT)
    is_relaxed = bool(re.search("bfgs converged|Damped Dynamics: convergence achieved", text))
    if not is_relaxed and re.search("Geometry Optimization|Damped Dynamics", text):
        raise MadeError(NOT_RELAXED)
    return Calculation("pw.x", espresso_frames(text), is_relaxed)


def espresso_frames(text: str) -> list[Atoms]:
    from ase.io.espresso import read_espresso_out

    # This line leads ASE to the bands, which we do not need and which it cannot find among DFT+U's output from 7.1.
    return list(read_espresso_out(io.StringIO(text.replace("End of self-consistent calculation", "")), slice(None)))


def _extxyz_frames(text: str) -> list[Atoms]:
    from ase.io.extxyz import read_extxyz

    return list(read_extxyz(io.StringIO(text), slice(None)))


def _extxyz(text: str) -> Calculation | None:
    frames = _extxyz_frames(text)
    return Calculation("", frames, False) if frames[-1].calc and "energy" in frames[-1].calc.results else None


_READERS = {"vasprun.xml": _vasprun, "OUTCAR": _outcar, "pw.x output": _espresso, "extxyz": _extxyz}
_FRAMES = {
    "vasprun.xml": _vasprun_frames,
    "OUTCAR": vasp.outcar_frames,
    "pw.x output": espresso_frames,
    "extxyz": _extxyz_frames,
}
