"""The input and the output of Quantum ESPRESSO's pw.x, through ASE. Of the output, the last structure is read."""

import io
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from ase.units import Bohr

from made.crystals import Crystal, InvalidStructure
from made.io.formats.items import note


def read_output(text: str) -> Crystal:
    from ase.io.espresso import read_espresso_out

    if "JOB DONE" not in text:
        note("the calculation had not finished, so its last whole step was read")
    return Crystal.of(list(read_espresso_out(io.StringIO(text), slice(None), results_required=False))[-1])


def read_input(text: str) -> Crystal:
    from ase.io.espresso import read_espresso_in, read_fortran_namelist

    namelists, cards = read_fortran_namelist(io.StringIO(text))
    system = namelists["system"]
    if system.get("space_group") or re.search(r"(?i)crystal_sg", text):
        raise InvalidStructure("it gives its atoms by space_group; read the output of pw.x instead")
    if missing := [key for key in ("ibrav", "nat", "ntyp") if key not in system]:
        raise InvalidStructure(f"its &SYSTEM has no {missing[0]}")
    alat = system["celldm(1)"] * Bohr if "celldm(1)" in system else system.get("a")
    if system["ibrav"]:  # ASE takes only a cell that is written out
        if not alat:
            raise InvalidStructure(f"ibrav = {system['ibrav']} needs celldm(1) or A")
        cards += ["CELL_PARAMETERS alat", *(" ".join(map(str, row)) for row in _lattice(system))]
    keys = [
        "ibrav = 0",
        f"nat = {system['nat']}",
        f"ntyp = {system['ntyp']}",
        f"celldm(1) = {alat / Bohr}" if alat else "",
    ]
    return Crystal.of(read_espresso_in(io.StringIO("\n".join(["&SYSTEM", *keys, "/", *cards]))))


def _lattice(system: Mapping[str, Any]) -> np.ndarray:
    """The vectors in units of alat, as pw.x's manual defines them for each ibrav."""
    ibrav = system["ibrav"]
    b, c, first, second, third = (system.get(f"celldm({index})", 0.0) for index in range(2, 7))
    if "celldm(1)" not in system:
        b, c = (system.get(key, 0.0) / system["a"] for key in "bc")
        first, second, third = (system.get(key, 0.0) for key in ("cosbc" if ibrav == 14 else "cosab", "cosac", "cosab"))
    with np.errstate(all="ignore"):  # a cosine that another ibrav uses may be out of range
        tx, ty, tz = np.sqrt([(1 - first) / 2, (1 - first) / 6, (1 + 2 * first) / 3])
        sine, second_sine, third_sine = np.sqrt(1 - np.square([first, second, third]))
        height = np.sqrt(1 + 2 * first * second * third - first**2 - second**2 - third**2) / third_sine
    u = (tz - 2 * np.sqrt(2) * ty) / np.sqrt(3)
    v = (tz + np.sqrt(2) * ty) / np.sqrt(3)
    lattices = {
        1: [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
        2: [[-0.5, 0, 0.5], [0, 0.5, 0.5], [-0.5, 0.5, 0]],
        3: [[0.5, 0.5, 0.5], [-0.5, 0.5, 0.5], [-0.5, -0.5, 0.5]],
        -3: [[-0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0.5, 0.5, -0.5]],
        4: [[1, 0, 0], [-0.5, np.sqrt(3) / 2, 0], [0, 0, c]],
        5: [[tx, -ty, tz], [0, 2 * ty, tz], [-tx, -ty, tz]],
        -5: [[u, v, v], [v, u, v], [v, v, u]],
        6: [[1, 0, 0], [0, 1, 0], [0, 0, c]],
        7: [[0.5, -0.5, c / 2], [0.5, 0.5, c / 2], [-0.5, -0.5, c / 2]],
        8: [[1, 0, 0], [0, b, 0], [0, 0, c]],
        9: [[0.5, b / 2, 0], [-0.5, b / 2, 0], [0, 0, c]],
        -9: [[0.5, -b / 2, 0], [0.5, b / 2, 0], [0, 0, c]],
        91: [[1, 0, 0], [0, b / 2, -c / 2], [0, b / 2, c / 2]],
        10: [[0.5, 0, c / 2], [0.5, b / 2, 0], [0, b / 2, c / 2]],
        11: [[0.5, b / 2, c / 2], [-0.5, b / 2, c / 2], [-0.5, -b / 2, c / 2]],
        12: [[1, 0, 0], [b * first, b * sine, 0], [0, 0, c]],
        -12: [[1, 0, 0], [0, b, 0], [c * second, 0, c * second_sine]],
        13: [[0.5, 0, -c / 2], [b * first, b * sine, 0], [0.5, 0, c / 2]],
        -13: [[0.5, b / 2, 0], [-0.5, b / 2, 0], [c * second, 0, c * second_sine]],
        14: [
            [1, 0, 0],
            [b * third, b * third_sine, 0],
            [c * second, c * (first - second * third) / third_sine, c * height],
        ],
    }
    if ibrav not in lattices:
        raise InvalidStructure(f"ibrav = {ibrav} is not one of pw.x's lattices")
    return np.array(lattices[ibrav], float)
