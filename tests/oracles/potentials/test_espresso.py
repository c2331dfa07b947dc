"""The DFT oracle, with the real pw.x at a coarse accuracy."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from ase.build import bulk
from ase.calculators.espresso import Espresso, EspressoProfile
from helpers import b2, require_program

import made
from made.cli import main
from made.oracles.potentials.espresso import SYSTEM_PSEUDO_DIR

pytestmark = pytest.mark.slow

FILES = {"Al": "Al.pz-vbc.UPF", "Mg": "Mg.pz-n-vbc.UPF"}
COARSE = {"ecutwfc": 12.0, "ecutrho": 48.0, "conv_thr": 1e-7}

needs_pw = pytest.mark.usefixtures("pw")


@pytest.fixture(scope="module")
def pw():
    is_there = shutil.which("pw.x") and Path(SYSTEM_PSEUDO_DIR, FILES["Al"]).exists()
    require_program(is_there, "pw.x and its example pseudopotentials, as in Debian's quantum-espresso")


@pytest.fixture(autouse=True)
def system_pseudopotentials(monkeypatch):
    monkeypatch.delenv("ESPRESSO_PSEUDO", raising=False)


def espresso(folder, input_data=(), arguments=(), **settings):
    given = {"kspacing": 0.5, "input_data": COARSE | dict(input_data), "folder": str(folder)} | dict(arguments)
    return made.oracles.load("espresso", arguments=given, **settings)


@needs_pw
def test_a_short_episode_on_a_binary(tmp_path, empty_cache):
    known = tmp_path / "known.extxyz"
    for atoms in (bulk("Al", a=4.0), bulk("Mg", "fcc", a=4.4)):
        atoms.write(known, append=True)
    b2("AlMg", 3.4).write(tmp_path / "b2.extxyz")
    policy = f"policies=[{{planner:all,generator:{{type:files,path:{tmp_path}/b2.extxyz}}}}]"
    quick = [policy, "budget=1", "oracle.arguments.kspacing=0.5", "workers=1"]
    assert main(["run", "dft", f"known={known}", *quick, f"out={tmp_path}/out"]) == 0
    results = made.load_results(tmp_path / "out")
    (query,) = results.queries.to_dict("records")
    assert (query["formula"], query["status"]) == ("AlMg", "ok") and abs(query["formation_energy_per_atom"]) < 0.2
    assert results.settings["oracle"]["engine"].startswith("PWSCF v.")
    folders = sorted((tmp_path / "out/espresso").iterdir())
    assert [folder.name.split("-")[0] for folder in folders] == ["Al", "AlMg", "Mg"]
    assert all((folder / "1.pwo").exists() and not (folder / "scratch").exists() for folder in folders)


@needs_pw
def test_aluminium_relaxes_to_its_lattice_constant_and_to_the_energy_that_ases_calculator_gives(tmp_path):
    result = espresso(tmp_path, arguments={"kspacing": 0.35}, path_frames=3).evaluate(bulk("Al", a=4.2))
    assert result.status == "ok" and result.steps > 0
    first, _, last = result.path
    assert first.get_volume() == pytest.approx(4.2**3 / 4, rel=1e-4) and first.get_stress()[0] > 0.01  # stretched
    assert first.get_potential_energy() > last.get_potential_energy() == pytest.approx(result.energy_per_atom)
    assert (4 * result.crystal.volume_per_atom) ** (1 / 3) == pytest.approx(3.97, abs=0.05)  # in the LDA
    atoms, smearing = result.crystal.atoms, {"occupations": "smearing", "smearing": "cold", "degauss": 0.02}
    profile = EspressoProfile("pw.x", SYSTEM_PSEUDO_DIR)
    atoms.calc = Espresso(
        profile=profile, directory=tmp_path, pseudopotentials=FILES, input_data=COARSE | smearing, kpts=(8, 8, 8)
    )
    assert result.energy_per_atom == pytest.approx(atoms.get_potential_energy(), abs=1e-4)


@needs_pw
def test_under_a_pressure_the_energy_is_the_enthalpy_that_pw_prints(tmp_path):
    result = espresso(tmp_path, arguments={"kspacing": 0.45}, pressure=20).evaluate(bulk("Al", a=3.8))
    printed = max(tmp_path.glob("*/*.pwo")).read_text().partition("Final enthalpy")[2].split()[1]
    assert result.status == "ok" and result.crystal.volume_per_atom < 14
    assert result.energy_per_atom == pytest.approx(float(printed) * 13.605693, abs=0.01)


@needs_pw
def test_single_points_step_limits_and_keywords_under_their_section(tmp_path):
    oracle, atoms = espresso(tmp_path, {"system": {"ecutwfc": 11.0}}, max_steps=0), bulk("Al", a=4.2)
    result, atoms.calc = oracle.evaluate(atoms), oracle.calculator()
    assert (result.status, result.steps) == ("unconverged", 0)
    assert atoms.get_potential_energy() == pytest.approx(result.energy_per_atom, abs=1e-6)
    assert "ecutwfc = 11.0" in " ".join(next(tmp_path.glob("*/1.pwi")).read_text().split())
    stopped = espresso(tmp_path, max_steps=1).evaluate(bulk("Al", a=4.6))
    assert (stopped.status, stopped.steps) == ("unconverged", 1)


@needs_pw
def test_a_starting_magnetisation_turns_spin_on(tmp_path):
    result = espresso(tmp_path, arguments={"magnetisation": {"Al": 0.1}}, max_steps=0).evaluate(bulk("Al"))
    assert result.energy_per_atom and "total magnetization" in next(tmp_path.glob("*/1.pwo")).read_text()


@needs_pw
@pytest.mark.parametrize(
    ("input_data", "reason"),
    [({"electron_maxstep": 1}, "the SCF cycle did not converge"), ({"ecutrho": 1.0}, "pw.x stopped in set_cutoff")],
)
def test_a_failure_of_the_program_is_a_failed_query_that_names_its_output(input_data, reason, tmp_path):
    result = espresso(tmp_path, input_data).evaluate(b2("AlMg", 3.3))
    assert (result.status, result.energy_per_atom) == ("error", None) and result.reason.startswith(reason)
    assert Path(result.reason.rpartition("see ")[2]).exists()


@needs_pw
@pytest.mark.parametrize(("cure", "status"), [("nosym", "ok"), ("nothing", "error")])
def test_a_run_that_loses_its_symmetry_is_repeated_once_without(cure, status, tmp_path):
    """Which cells do so hangs on rounding, so a script stops with pw.x's words."""
    error = "Error in routine checkallsym (3): not orthogonal operation %%%"
    (script := tmp_path / "pw.sh").write_text(f'[ -z "$2" ] || grep -q {cure} "$2" && exec pw.x "$@"; echo "{error}"')
    result = espresso(tmp_path, arguments={"command": f"sh {script}"}, fmax=1.0).evaluate(bulk("Al", a=4.0))
    assert result.status == status and ("1-nosym.pwo" in result.reason) == (status == "error")
    assert sorted(path.name for path in tmp_path.glob("*/1*.pwo")) == ["1-nosym.pwo", "1.pwo"]


@needs_pw
@pytest.mark.parametrize("in_thread", [False, True])
def test_a_time_out_ends_the_program(in_thread, tmp_path):
    oracle, large = espresso(tmp_path, timeout_seconds=0.7), bulk("Al", cubic=True) * (3, 3, 2)
    with ThreadPoolExecutor(1) as thread:
        result = thread.submit(oracle.evaluate, large).result() if in_thread else oracle.evaluate(large)
    assert result.status == "error" and "timed out after 0.7 s" in result.reason
    assert "pw.x" not in [child.name() for child in psutil.Process().children(recursive=True)]


@needs_pw
@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("systems=[Al-Si]", "pick one in oracle.arguments.pseudopotentials"),
        ("oracle.arguments.pseudopotentials.Al=absent.upf", "absent.upf does not exist"),
        ("oracle.arguments.pseudo_dir=nowhere", "Set oracle.arguments.pseudo_dir"),
        ("oracle.arguments.input_data.ecutwcf=30", "input_data.ecutwcf is no keyword"),
        ("oracle.arguments.kspace=1", "Did you mean 'oracle.arguments.kspacing'"),
        ("oracle.arguments.command=echo", "`echo` did not start pw.x"),
    ],
)
def test_a_wrong_set_up_is_refused_before_any_work(change, said, tmp_path, capsys):
    assert main(["run", "dft", change, f"out={tmp_path}/out"]) == 2
    assert said in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_without_the_program_it_says_how_to_get_it(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["run", "dft", f"out={tmp_path}/out"]) == 2
    assert "pw.x was not found. Install Quantum ESPRESSO" in capsys.readouterr().err
