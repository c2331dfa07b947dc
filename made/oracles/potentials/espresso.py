"""Density-functional theory with Quantum ESPRESSO. ASE writes and reads the files, and pw.x does the relaxing."""

import contextlib
import copy
import io
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import psutil
from ase import units
from ase.data import chemical_symbols
from ase.io.espresso import write_espresso_in
from pydantic import Field, PositiveFloat

from made._utils import Settings, cache_folder, digest, existing_path, file_hash, notice_once
from made._utils.workers import kill_children
from made.crystals import Crystal, parse_element
from made.errors import MadeError
from made.io.calculations import espresso_frames
from made.oracles.evaluation import Failure, Status
from made.oracles.frames import Frame
from made.oracles.potential import Answer, Potential, PotentialCalculator, Relaxed
from made.oracles.potentials.espresso_input import Hubbard, Version, by_section, starting_magnetisation
from made.oracles.relax.frechet import force_rows
from made.oracles.settings import OracleSettings

SYSTEM_PSEUDO_DIR = "/usr/share/espresso/pseudo"
MAX_RUNS = 4  # of pw.x for one structure: each starts with the plane waves and k-points that suit its cell
SAFETY = 0.5  # pw.x bounds each component of a force, and fmax its length
LOST_SYMMETRY = "stopped in checkallsym"  # a rounding error in the cell has grown past its tolerance
POLL_SECONDS = 0.1
START_SECONDS = 120
# They start polarised, as a calculation that starts without a moment never gains one.
MAGNETIC = (
    *("Ti", "V", "Cr", "Mn", "Fe", "Co", "Ni", "Cu", "Mo", "W", "Ru", "Rh", "Re", "Os", "Ir"),
    *("Ce", "Pr", "Nd", "Pm", "Sm", "Eu", "Gd", "Tb", "Dy", "Ho", "Er", "Tm", "Yb", "U", "Np", "Pu"),
)
STARTING_MAGNETISATION = 0.3  # of the valence electrons
INSTALL = "Install Quantum ESPRESSO (`apt install quantum-espresso`), or set oracle.arguments.command."


class EspressoSettings(Settings):
    command: str = Field(default="pw.x", min_length=1)
    pseudo_dir: str | None = None
    pseudopotentials: dict[str, str] = Field(default_factory=dict)
    kspacing: PositiveFloat = 0.25  # 1/Å, the factor 2π included
    magnetisation: dict[str, float] = Field(default_factory=dict)
    auto_spin: bool = True  # whether magnetic elements that `magnetisation` leaves out start polarised
    hubbard: dict[str, PositiveFloat] = Field(default_factory=dict)  # U in eV by shell, as in Fe-3d
    hubbard_projectors: Literal["ortho-atomic", "atomic"] = "ortho-atomic"
    input_data: dict[str, Any] = Field(default_factory=dict)
    folder: str | None = None


def load(settings: OracleSettings) -> Potential:
    program = Executable(EspressoSettings.parse(settings.arguments, "oracle.arguments."))
    files = {symbol: file_hash(program.pseudo_dir / name) for symbol, name in program.files.items()}
    identity: dict[str, Any] = {"model": "espresso", "engine": program.version}
    identity["pseudopotentials_sha256"] = digest(files)
    identity |= program.settings.model_dump(include={"kspacing", "magnetisation", "input_data"})
    identity["magnetisation"] = program.magnetisation  # as written, which is what decides the result
    if program.settings.auto_spin:  # without it, the identity is that of earlier releases, whose runs then resume
        identity |= {"auto_spin": True, "pseudopotentials": program.files}
    if program.settings.hubbard:  # only then, so that runs without U keep their identity
        identity |= program.settings.model_dump(include={"hubbard", "hubbard_projectors"})
    elements = frozenset(files)
    remedy = f"Put one UPF file for it in {program.pseudo_dir}, or pick one in oracle.arguments.pseudopotentials."

    def compute_for(numbers: np.ndarray) -> Callable[[np.ndarray, np.ndarray], Answer]:
        return lambda cell, positions: program.single_point(Crystal.from_positions(numbers, cell, positions))

    calculator = partial(PotentialCalculator, compute_for, elements)
    return Potential(
        lambda crystal: compute_for(crystal.numbers), calculator, elements, identity, relax=program.relax, remedy=remedy
    )


class InputWriter:
    """Input files for one version of pw.x, which need not be installed."""

    def __init__(self, settings: EspressoSettings, version: Version) -> None:
        self._kspacing = settings.kspacing
        self._keywords = by_section(settings.input_data)
        self.magnetisation = starting_magnetisation(settings.magnetisation, version)
        self._moments = _by_element(self.magnetisation, "magnetisation")
        self._auto_spin = settings.auto_spin and self._keywords["system"].get("nspin") != 1
        self.hubbard = Hubbard(settings.hubbard, settings.hubbard_projectors, version)

    def grid(self, crystal: Crystal) -> tuple[int, ...]:
        lengths = 2 * np.pi * np.linalg.norm(np.linalg.inv(crystal.cell), axis=0)
        return tuple(np.ceil(lengths / self._kspacing).astype(int).tolist())

    def text(self, crystal: Crystal, ours: dict[str, Any], files: dict[str, str]) -> str:
        """`ours` are keywords by section, which win over the user's. `files` are the pseudopotentials."""
        keywords = copy.deepcopy(self._keywords)
        atoms = crystal.atoms
        for section, values in ours.items():
            keywords[section] = keywords.get(section, {}) | values
        keywords["control"] |= {"tprnfor": True, "tstress": True, "outdir": "scratch"}
        keywords["system"] |= self.hubbard.keywords(crystal.symbols)
        layout = {"kpts": self.grid(crystal), "additional_cards": self.hubbard.card(crystal.symbols)}
        magnetic = ("O",) if crystal.amounts.keys() == {"O"} else MAGNETIC  # O2 is a triplet
        moments = dict.fromkeys(magnetic if self._auto_spin else (), STARTING_MAGNETISATION) | self._moments
        atoms.set_initial_magnetic_moments([moments.get(symbol, 0.0) for symbol in crystal.symbols])
        write_espresso_in(file := io.StringIO(), atoms, keywords, files, crystal_coordinates=True, **layout)
        return file.getvalue()


class Executable:
    def __init__(self, settings: EspressoSettings) -> None:
        self.settings = settings
        self._command = shlex.split(settings.command) or ["pw.x"]
        if not (executable := shutil.which(Path(self._command[0]).expanduser())):
            raise MadeError(f"The program {self._command[0]} was not found. {INSTALL}")
        self._command[0] = str(Path(executable).absolute())  # it runs in another folder
        folder = settings.pseudo_dir or os.environ.get("ESPRESSO_PSEUDO") or SYSTEM_PSEUDO_DIR
        remedy = "Set oracle.arguments.pseudo_dir to a folder of UPF files."
        self.pseudo_dir = existing_path(folder, "pseudopotential folder", remedy).absolute()
        self.files = find_pseudopotentials(self.pseudo_dir, settings.pseudopotentials)
        by_section(settings.input_data)  # a wrong keyword is refused before the program is started
        self.version, number = self._ask_version()
        self._inputs = InputWriter(settings, number)
        self.magnetisation = self._inputs.magnetisation

    def _ask_version(self) -> tuple[str, tuple[int, int]]:
        """Given an empty input, pw.x says who it is and stops."""
        with tempfile.TemporaryDirectory() as folder, contextlib.suppress(subprocess.TimeoutExpired, OSError):
            done = subprocess.run(self._command, cwd=folder, input=b"", capture_output=True, timeout=START_SECONDS)
            if found := re.search(rb"Program (PWSCF \D*(\d+)\.(\d+)\S*)", done.stdout):
                return found[1].decode(), (int(found[2]), int(found[3]))
        raise MadeError(f"`{self.settings.command}` did not start pw.x. {INSTALL}")

    def single_point(self, crystal: Crystal) -> Answer:
        return self._run(crystal, self._new_folder(crystal) / "1", {"control": {"calculation": "scf"}}, lambda: None)[2]

    def relax(self, crystal: Crystal, settings: OracleSettings, check_time: Callable[[], None]) -> Relaxed:
        folder = self._new_folder(crystal)
        steps = 0
        frames = []
        for run in range(1, MAX_RUNS + 1):
            grid = self._inputs.grid(crystal)
            keywords = relaxation_keywords(crystal, settings, settings.max_steps - steps)
            crystal, taken, answer, earlier = self._run(crystal, folder / str(run), keywords, check_time)
            frames += earlier
            steps = min(steps + taken, settings.max_steps)  # pw.x prints its last geometry twice
            left = force_rows(crystal.cell, *answer[1:], settings.relax_cell, settings.pressure)
            is_settled = np.linalg.norm(left, axis=1).max() < settings.fmax and self._inputs.grid(crystal) == grid
            if is_settled or steps == settings.max_steps:
                break
        return crystal, steps, answer, frames

    def _new_folder(self, crystal: Crystal) -> Path:
        parent = Path(self.settings.folder).expanduser() if self.settings.folder else cache_folder("espresso")
        parent.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=f"{crystal.formula}-", dir=parent))

    def _run(self, crystal: Crystal, stem: Path, ours: dict[str, Any], check_time: Callable[[], None]) -> Relaxed:
        output = stem.with_suffix(".pwo")
        for symbol in crystal.amounts:
            notice_once(f"The pseudopotential of {symbol} is {self.pseudo_dir / self.files[symbol]}.")
        stem.with_suffix(".pwi").write_text(self._inputs.text(crystal, ours, self.files))
        try:
            self._execute(stem, check_time)
            return _read(output, crystal, self._inputs.hubbard.applies_to(crystal.symbols))
        except Failure as failure:
            if LOST_SYMMETRY in str(failure) and "system" not in ours:
                without = ours | {"system": {"nosym": True}}
                return self._run(crystal, stem.with_name(f"{stem.name}-nosym"), without, check_time)
            raise Failure(failure.status, f"{failure}; see {output}") from None
        finally:
            shutil.rmtree(stem.parent / "scratch", ignore_errors=True)  # wavefunctions would fill a disk

    def _execute(self, stem: Path, check_time: Callable[[], None]) -> None:
        command = [*self._command, "-in", f"{stem.name}.pwi"]
        environment = os.environ | {"ESPRESSO_PSEUDO": str(self.pseudo_dir)}
        with stem.with_suffix(".pwo").open("wb") as out, stem.with_suffix(".err").open("wb") as errors:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": errors}
            process = subprocess.Popen(command, cwd=stem.parent, env=environment, **streams)
            try:
                while process.poll() is None:
                    check_time()
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(POLL_SECONDS)
            finally:
                if process.poll() is None:
                    kill_children(psutil.Process(process.pid))  # mpirun's
                    process.kill()
                    process.wait()


def find_pseudopotentials(folder: Path, chosen: dict[str, str]) -> dict[str, str]:
    """An element with several files is covered only once one is chosen, as they may be for different functionals."""
    found: dict[str, list[str]] = {}
    for path in sorted(folder.glob("*.[uU][pP][fF]")):
        found.setdefault(re.split(r"[._-]", path.name)[0].capitalize(), []).append(path.name)
    for name in chosen.values():
        existing_path(folder / name, "pseudopotential", "Check oracle.arguments.pseudopotentials.")
    files = {symbol: names[0] for symbol, names in found.items() if len(names) == 1 and symbol in chemical_symbols}
    return files | _by_element(chosen, "pseudopotentials")


def _by_element(values: dict[str, Any], key: str) -> dict[str, Any]:
    return {parse_element(symbol, f"oracle.arguments.{key}"): value for symbol, value in values.items()}


def relaxation_keywords(crystal: Crystal, settings: OracleSettings, steps: int) -> dict[str, Any]:
    if not steps:
        return {"control": {"calculation": "scf"}}
    control = {"calculation": "vc-relax" if settings.relax_cell else "relax", "nstep": steps + 1}
    control["forc_conv_thr"] = SAFETY * settings.fmax / (units.Ry / units.Bohr)
    kilobars = SAFETY * settings.fmax / crystal.volume_per_atom / units.GPa * 10
    cell = {"press": 10 * settings.pressure} if settings.pressure else {}
    return {"control": control, "cell": cell | {"press_conv_thr": kilobars}}


def _read(output: Path, start: Crystal, has_u: bool) -> Relaxed:
    text = output.read_text(errors="replace")
    if "convergence NOT achieved" in text:
        raise Failure(Status.ERROR, "the SCF cycle did not converge")
    if found := re.search(r"Error in routine(.*?)%%%", text, re.DOTALL):
        raise Failure(Status.ERROR, f"pw.x stopped in {' '.join(found[1].split())[:200]}")
    if "JOB DONE" not in text:
        raise Failure(Status.ERROR, "pw.x ended before it had finished")
    if has_u and not re.search("Hubbard energy", text, re.IGNORECASE):
        raise Failure(Status.ERROR, "pw.x did not apply the Hubbard U")
    *earlier, last = espresso_frames(text)
    answer = last.get_potential_energy(), last.get_forces(), last.get_stress(voigt=False)
    return Crystal.of(last) if earlier else start, len(earlier), answer, list(map(Frame.of, earlier))
