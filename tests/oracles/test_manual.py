"""`oracle=manual`, with the real pw.x, with public VASP outputs, and with extended XYZ."""

import gzip
import itertools
import re
import shutil
import subprocess
from pathlib import Path

import ase.io
import pytest
from ase.build import bulk
from ase.calculators.emt import EMT as EmtCalculator
from ase.filters import FrechetCellFilter
from ase.optimize import BFGS
from helpers import EMT, ROOT, b1, b2, l12, require_program

import made
from made.cli import main
from made.errors import WaitingForResults
from made.io.calculations import read_calculation
from made.oracles.potentials.espresso import SYSTEM_PSEUDO_DIR

pytestmark = pytest.mark.slow

VASP = ROOT.parent / "shared/data/public-files/pymatgen"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ESPRESSO_PSEUDO", raising=False)


def pending():
    return sorted(Path("out/pending").glob("*/"))


def relaxed(atoms, fmax=0.005):
    atoms.calc = EmtCalculator()
    BFGS(FrechetCellFilter(atoms), logfile=None).run(fmax)
    return atoms


def answer(folder, fmax=0.005):
    relaxed(ase.io.read(folder / "input.extxyz"), fmax).write(folder / "relaxed.extxyz")


def test_two_rounds_with_the_real_pw(capsys):
    require_program(shutil.which("pw.x") and Path(SYSTEM_PSEUDO_DIR).exists(), "pw.x and its example pseudopotentials")
    ase.io.write("known.extxyz", [bulk("Al", a=4.0), bulk("Mg", "fcc", a=4.4)])
    ase.io.write("mine.extxyz", [b2("AlMg", 3.35), b1("AlMg", 5.4), bulk("AlMg", "zincblende", a=6.0)])
    Path("sweep.yaml").write_text(f"""
systems: [Al-Mg]
known: known.extxyz
policies: [{{planner: all, generator: {{type: files, path: mine.extxyz}}}}]
budget: 3
batch: 2
episodes: 1
workers: 1
out: out
oracle:
  type: manual
  arguments:
    espresso:
      pseudo_dir: {SYSTEM_PSEUDO_DIR}
      pseudopotentials: {{Al: Al.pz-vbc.UPF, Mg: Mg.pz-n-vbc.UPF}}
      kspacing: 0.5
      input_data: {{ecutwfc: 12.0, ecutrho: 48.0, conv_thr: 1.0e-7}}
""")
    for count in (2, 2, 1):  # the known set, and then each round
        assert main(["run", "sweep.yaml"]) == 3 and f"Waiting for {count} calc" in capsys.readouterr().err
        assert len(pending()) == count
        for folder in pending():
            done = subprocess.run(["pw.x", "-in", "relax.pwi"], cwd=folder, capture_output=True, text=True, check=True)
            (folder / "relax.pwo").write_text(done.stdout)
    output = folder / "relax.pwo"
    whole = output.read_text()
    other = next(Path("out/done").glob("AlMg*/relax.pwo")).read_text()
    for text, reason in [
        (whole[: len(whole) // 2], "relax.pwo: it is cut short"),
        (whole.replace("bfgs converged", "bfgs failed"), "relaxation did not converge"),
        (other, "starts from another structure"),
    ]:
        output.write_text(text)
        assert main(["run", "sweep.yaml"]) == 3 and reason in capsys.readouterr().err
    output.write_text(whole)
    assert main(["run", "sweep.yaml"]) == 0 and not pending()
    queries = made.load_results("out").queries
    assert queries["status"].tolist() == ["ok"] * 3 and queries["formation_energy_per_atom"].between(-0.2, 1.5).all()
    rydbergs = float(whole.rpartition("!    total energy")[2].split()[1])
    assert queries["energy_per_atom"][2] == pytest.approx(rydbergs * 13.605693 / 2, abs=1e-4)


CALLS = itertools.count(1)


class Unrepeatable:
    """Never proposes a cell twice. Its L1₂ stays smaller than EMT's 3.66 Å, so it is never relaxed as it stands."""

    def propose(self, state):
        atoms = [b2(), l12(), b1(), b2("NiAl", 1e-2)][state.step - 1]
        atoms.set_cell(atoms.cell * (1 - next(CALLS) / 1e4), scale_atoms=True)
        return atoms


def test_a_known_set_brings_its_energies_and_nothing_is_asked_for_twice():
    ase.io.write("known.extxyz", [relaxed(bulk("Al")), relaxed(bulk("Ni"))])
    oracle = {"type": "manual", "arguments": {"finished": "known.extxyz"}}
    keys = EMT | {"oracle": oracle, "known": "known.extxyz", "policies": [Unrepeatable], "budget": 4, "batch": 4}

    def waits_for():
        with pytest.raises(WaitingForResults) as caught:
            made.run(launcher="debug", out="out", **keys)
        return str(caught.value)

    assert waits_for() == waits_for() and made.status("out")["state"].tolist() == ["waiting"]
    first, second, rich = pending()
    assert {"POSCAR", "INCAR", "KPOINTS", "relax.pwi"} <= {path.name for path in rich.iterdir()}
    answer(first)
    shutil.copy(first / "relaxed.extxyz", second)
    shutil.copy(first / "relaxed.extxyz", rich)
    assert "starts from another structure" in (said := waits_for()) and "it holds AlNi, and the input is AlNi3" in said
    assert pending() == [second, rich]
    answer(rich, fmax=100)
    (second / "FAILED").touch()
    assert "it is not relaxed" in waits_for()
    answer(rich)
    queries = made.run(launcher="debug", out="out", **keys).queries
    assert sorted(queries["status"]) == ["collapsed", "error", "ok", "ok"]
    assert queries["energy_per_atom"][1] == pytest.approx(
        made.oracles.load("emt").evaluate(l12()).energy_per_atom, abs=1e-4
    )


@pytest.mark.skipif(not VASP.exists(), reason=f"needs public VASP outputs, which are not in the repository, at {VASP}")
def test_vasps_outputs_give_pymatgens_energy_and_their_faults_are_named():
    from pymatgen.io.vasp import Vasprun

    relaxation = VASP / "io__vasp__fixtures__relaxation__vasprun.xml.gz"
    static = VASP / "io__vasp__fixtures__static_silicon__vasprun.xml.gz"
    outcar = VASP / "io__vasp__fixtures__static_silicon__OUTCAR"
    for path, twin in ((relaxation, relaxation), (static, static), (outcar, static)):
        trusted = Vasprun(twin, parse_potcar_file=False)
        assert read_calculation(path).energy == pytest.approx(float(trusted.final_energy), abs=1e-5)
        assert read_calculation(path).is_relaxed == (path == relaxation)

    oracle = made.oracles.load("manual", arguments={"folder": "out"})
    start = Vasprun(relaxation, parse_potcar_file=False).initial_structure
    with pytest.raises(WaitingForResults, match="no output yet"):
        oracle.evaluate(start)
    text = gzip.decompress(relaxation.read_bytes()).decode()
    for edited, reason in [
        (text[:-2000], "cut short"),
        (re.sub(r'(name="NELM">) *\d+', r"\1 2", text), "electronic cycle did not converge"),
        (re.sub(r'(name="NSW">) *\d+', r"\1 2", text), "relaxation did not converge"),
    ]:
        (pending()[0] / "vasprun.xml").write_text(edited)
        with pytest.raises(WaitingForResults, match=reason):
            oracle.evaluate(start)
    (pending()[0] / "vasprun.xml").write_text(text)
    assert oracle.evaluate(start).energy_per_atom == read_calculation(relaxation).energy / len(start)
