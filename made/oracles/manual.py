"""`oracle=manual`: MADE writes each calculation's inputs, and reads the outputs that the user puts beside them."""

import dataclasses
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ase.io
import numpy as np
from filelock import FileLock
from pydantic import Field

from made._utils import Settings, existing_path, warn, write_files
from made.crystals import Crystal
from made.crystals.matching import matches
from made.errors import NO_OUTPUT, MadeError, WaitingForResults
from made.io import reading
from made.io.calculations import Calculation, first_frame, read_calculation
from made.oracles.evaluation import Evaluation, Status
from made.oracles.oracle import Oracle
from made.oracles.potentials import dft_inputs
from made.oracles.potentials.loading import POTENTIAL_KEYS
from made.oracles.relax.frechet import Coordinates
from made.oracles.relax.relaxation import Relaxation
from made.oracles.settings import OracleSettings

INPUT_FILE = "input.extxyz"
FAILED_FILE = "FAILED"
PROGRAM_FILE = "program.txt"
NAME_KEY = "made_id"
SAME_ENERGY = 0.001  # eV/atom, between two outputs in one folder
SAME_PLACE = 0.001  # Å


class ManualSettings(Settings):
    folder: str  # it holds `pending` and `done`; a sweep gives its `out`
    finished: str | None = None
    espresso: dict[str, Any] = Field(default_factory=dict)


class ManualOracle(Oracle):
    is_live = False

    def __init__(self, settings: OracleSettings) -> None:
        self.name = "manual"
        self.settings = settings
        self.identity = {"model": "manual"} | settings.model_dump(exclude=POTENTIAL_KEYS)
        self._own = ManualSettings.parse(settings.arguments, "oracle.arguments.")
        self._folder = Path(self._own.folder).expanduser()
        try:
            self._espresso = dft_inputs.EspressoInputs(self._own.espresso)
        except MadeError as error:
            raise MadeError(str(error).replace("espresso.", "oracle.arguments.espresso.", 1)) from None
        self._finished = _finished_calculations(self._own.finished) if self._own.finished else []

    def require(self, elements: Any) -> None:
        """The user's program decides what it covers."""

    def calculator(self) -> Any:
        raise MadeError("oracle=manual has no calculator. Load a potential for one.")

    def evaluate(self, structure: object) -> Evaluation:
        return self.evaluate_many([structure])[0]

    def evaluate_many(self, structures: Any) -> list[Evaluation]:
        """All the answers, or else WaitingForResults once every input is written."""
        crystals = list(map(Crystal.of, structures))
        (self._folder / "done").mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder / "done/.lock"):  # two episodes may ask for one crystal
            answers = {crystal: self._answer(crystal) for crystal in dict.fromkeys(crystals)}
        waiting = {self._pending(crystal): answer for crystal, answer in answers.items() if isinstance(answer, str)}
        if waiting:
            raise WaitingForResults({str(folder): reason for folder, reason in waiting.items()})
        return [answer for crystal in crystals if isinstance(answer := answers[crystal], Evaluation)]

    def _pending(self, crystal: Crystal) -> Path:
        return self._folder / "pending" / f"{crystal.formula}-{crystal.key[:10]}"

    def _answer(self, crystal: Crystal) -> Evaluation | str:
        """The answer, or what is still wanted."""
        pending = self._pending(crystal)
        done = self._folder / "done" / pending.name
        refusal = Relaxation(crystal, self.settings)
        with refusal.catching_failures():
            refusal.begin()
        if refusal.result:  # atoms on top of each other are not worth anyone's computer
            return refusal.result
        try:
            if not done.exists() and not (pending / INPUT_FILE).exists():
                if brought := self._brought(crystal):
                    return brought
                self._write_inputs(crystal, pending)
            answer = self._read(crystal, done if done.exists() else pending)
        except MadeError as error:
            return str(error) + (f" (in {done})" if done.exists() else "")
        if not done.exists():
            pending.rename(done)  # so that a loop over `pending` never runs it again
        return answer

    def _brought(self, crystal: Crystal) -> Evaluation | None:
        """From the finished calculations, if one ends at this very geometry."""
        for calculation in self._finished:
            try:
                if _is_same(calculation.crystal, crystal):
                    return self._evaluation(crystal, calculation)
            except MadeError as error:
                warn(f"The finished calculation of {crystal.formula} cannot be used, as {error}.")
        return None

    def _write_inputs(self, crystal: Crystal, folder: Path) -> None:
        atoms = crystal.atoms
        atoms.info[NAME_KEY] = folder.name
        ase.io.write(text := io.StringIO(), atoms, format="extxyz")
        files = dft_inputs.vasp_inputs(crystal) | self._espresso(crystal)
        write_files(folder, {name: content.encode() for name, content in files.items()})
        write_files(folder, {INPUT_FILE: text.getvalue().encode()})  # last, as it says that the rest are there

    def _read(self, crystal: Crystal, folder: Path) -> Evaluation:
        if (folder / FAILED_FILE).exists():
            return Evaluation(Status.ERROR, "its calculation was marked as failed")
        outputs = {}
        for path in reading.files_under(folder):
            if path.parent == folder and (calculation := _named_errors(path)):
                outputs[path.name] = calculation
        if not outputs:
            raise MadeError(NO_OUTPUT)
        names = " and ".join(outputs)
        if others := {each.crystal.formula for each in outputs.values()} - {crystal.formula}:
            raise MadeError(f"{names}: it holds {min(others)}, and the input is {crystal.formula}")
        if np.ptp([each.energy for each in outputs.values()]) > SAME_ENERGY * len(crystal):
            raise MadeError(f"{names} give different energies; move the earlier one to a subfolder")
        calculation = next(iter(outputs.values()))
        if not _starts_from(crystal, folder, list(outputs.values())):
            raise MadeError(
                f"{names}: it starts from another structure than the input; "
                "if it goes on from an earlier output, put that one in a subfolder"
            )
        return self._evaluation(crystal, calculation)

    def _evaluation(self, crystal: Crystal, calculation: Calculation) -> Evaluation:
        relaxed = calculation.crystal
        forces, stress = calculation.forces_and_stress
        left = Coordinates(relaxed.cell, relaxed.positions, self.settings.relax_cell).force(forces, stress)
        max_force = float(np.linalg.norm(left, axis=1).max())
        if not calculation.is_relaxed and not max_force < self.settings.fmax:
            raise MadeError(f"it is not relaxed: a force of {max_force:.3g} eV/Å is left, with the cell's share")
        self._require_one_program(calculation.program)
        relaxation = Relaxation(relaxed, self.settings)
        with relaxation.catching_failures():  # for its guards; convergence has been judged
            relaxation.conclude(relaxed, len(calculation.frames) - 1, (calculation.energy, 0 * forces, 0 * stress))
        assert relaxation.result
        return dataclasses.replace(relaxation.result, max_force=max_force)

    def _require_one_program(self, program: str) -> None:
        path = self._folder / "done" / PROGRAM_FILE
        if program and not path.exists():
            path.write_text(program)
        if program and (first := path.read_text().strip()) != program:
            raise MadeError(f"it is from {program}, whose energies do not compare with this run's from {first}")


def _named_errors(path: Path) -> Calculation | None:
    try:
        return read_calculation(path)
    except MadeError as error:
        raise MadeError(f"{path.name}: {error}") from None


def _starts_from(crystal: Crystal, folder: Path, outputs: Sequence[Calculation]) -> bool:
    """An earlier output counts even if it did not converge, which is why there is a later one."""
    starts = [each.frames[0] for each in outputs]
    starts += filter(None, (first_frame(path) for path in reading.files_under(folder) if path.parent != folder))
    if any(each.info.get(NAME_KEY) == folder.name for each in starts):
        return True
    return any(NAME_KEY not in each.info and matches(Crystal.of(each), crystal) for each in starts)


def _is_same(first: Crystal, second: Crystal) -> bool:
    return (
        first.symbols == second.symbols
        and np.allclose(first.cell, second.cell, atol=SAME_PLACE)
        and np.allclose(first.positions, second.positions, atol=SAME_PLACE)
    )


def _finished_calculations(place: str) -> list[Calculation]:
    """Each frame of an extended XYZ file is a calculation of its own."""
    found = []
    for path in reading.files_under(existing_path(place, "file or folder of finished calculations")):
        if (calculation := _named_errors(path)) and calculation.program:
            found.append(calculation)
        elif calculation:
            with_energy = (each for each in calculation.frames if each.calc and "energy" in each.calc.results)
            found += [Calculation("", [frame], False) for frame in with_energy]
    if not found:
        raise MadeError(f"oracle.arguments.finished={place} holds no output with an energy. Check the path.")
    return found
