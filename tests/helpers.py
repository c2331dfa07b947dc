"""Small crystals, calculators that misbehave on purpose, a loopback server, and ways to run the command."""

import gzip
import io
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.calculators.calculator import Calculator
from ase.spacegroup import crystal
from pymatgen.analysis.phase_diagram import PDEntry, PhaseDiagram
from pymatgen.core import Composition

import made
from made.envs import DiscoveryEnv

ROOT = Path(__file__).parents[1]
SHARED_STRUCTURES = ROOT.parent / "shared/data/mp-structures.extxyz.gz"
QUICK = ["systems=[Al-Ni]", "oracle=sevennet-0", "known=elements", "max_atoms=6", "budget=3", "episodes=1", "workers=1"]
POOLED = ["pool=quickstart", "systems=[Sm-Y-Zr]", "budget=3", "episodes=1", "workers=1"]
EMT = {
    "systems": "Al-Ni",
    "oracle": "emt",
    "known": "elements",
    "max_atoms": 6,
    "budget": 3,
    "episodes": 1,
    "workers": 1,
}


def b2(formula="NiAl", a=2.89):
    return bulk(formula, "cesiumchloride", a=a)


def b1(formula="NiAl", a=4.8):
    return bulk(formula, "rocksalt", a=a)


def l12(a=3.57):
    atoms = bulk("Ni", "fcc", a=a, cubic=True)
    atoms.symbols[0] = "Al"
    return atoms


def textbook():
    """Six crystals of six structure types and five stoichiometries."""
    perovskite = crystal(
        "SrTiO", [(0, 0, 0), (0.5, 0.5, 0.5), (0.5, 0.5, 0)], spacegroup=221, cellpar=[3.9, 3.9, 3.9, 90, 90, 90]
    )
    rutile = crystal("TiO", [(0, 0, 0), (0.305, 0.305, 0)], spacegroup=136, cellpar=[4.59, 4.59, 2.96, 90, 90, 90])
    return [b2(), l12(), b1("NaCl", 5.64), bulk("ZnO", "wurtzite", a=3.25, c=5.2, u=0.382), perovskite, rutile]


def cube(symbols, edge, positions):
    return Atoms(symbols, positions=positions, cell=[edge] * 3, pbc=True)


def rattled(atoms, width=0.05, strain=0.0, seed=0):
    rng, atoms = np.random.default_rng(seed), atoms.copy()
    atoms.set_cell(atoms.cell[:] @ (np.eye(3) + rng.uniform(-strain, strain, (3, 3))), scale_atoms=True)
    atoms.positions += rng.normal(0, width, atoms.positions.shape)
    return atoms


def sample_frames(path, count, seed=0):
    """The first two frames of a large extxyz file, and a seeded sample of the rest."""
    frames = re.split(r"(?m)^(?=\d+\n)", gzip.decompress(path.read_bytes()).decode())[1:]
    chosen = [0, 1, *np.random.default_rng(seed).choice(len(frames), count - 2, replace=False)]
    return [ase.io.read(io.StringIO(frames[index]), format="extxyz") for index in chosen]


def assert_batches_change_nothing(model, **settings):
    """Cells of several sizes, one of which finishes early and gives its place to another."""
    cells = [rattled(l12()), b2(), rattled(b2(), seed=1), rattled(l12() * (1, 1, 2), seed=2)]
    alone, together = (made.oracles.load(model, batch_size=size, **settings).evaluate_many(cells) for size in (1, 3))
    for single, batched in zip(alone, together, strict=True):
        assert (batched.status, batched.steps) == (single.status, single.steps) and batched.seconds > 0
        assert batched.energy_per_atom == pytest.approx(single.energy_per_atom, rel=1e-5)
        assert batched.max_force == pytest.approx(single.max_force, rel=1e-2, abs=1e-4)
        np.testing.assert_allclose(batched.crystal.cell, single.crystal.cell, atol=1e-4)
        np.testing.assert_allclose(batched.crystal.positions, single.crystal.positions, atol=1e-4)
    return together


class Stub(Calculator):
    """No forces, and an energy per atom by reduced formula (0 if not listed). `answer` may change the results."""

    implemented_properties = ("energy", "forces", "stress")

    def __init__(self, energies=None, answer=None):
        super().__init__()
        self.energies, self.answer, self.calls = energies or {}, answer, 0

    def calculate(self, atoms=None, properties=None, system_changes=None):
        super().calculate(atoms)
        self.calls += 1
        energy = self.energies.get(atoms.get_chemical_formula(empirical=True), 0.0) * len(atoms)
        self.results = {"energy": energy, "forces": np.zeros((len(atoms), 3)), "stress": np.zeros(6)}
        if self.answer:
            self.results |= self.answer(atoms, self.calls) or {}


def started(system="Al-Ni", oracle="sevennet-0", known="elements", **rules):
    env = DiscoveryEnv(system, oracle, known, **rules)
    env.reset(seed=0)
    return env


def pymatgen_mean(compositions, energies):
    """The mean of PhaseDiagram's hull over the composition simplex, in eV/atom, from its own facets."""
    compositions = map(Composition, compositions)
    diagram = PhaseDiagram([PDEntry(c, e * c.num_atoms) for c, e in zip(compositions, energies, strict=True)])
    points = diagram.qhull_data[np.array(diagram.facets)]
    volumes = np.abs(np.linalg.det(points[:, 1:, :-1] - points[:, :1, :-1]))
    assert volumes.sum() == pytest.approx(1, abs=1e-9)
    return volumes @ points[..., -1].mean(axis=1)


def require_program(is_there, what):
    """Skip without it. `.ci/run` installs every such program and sets the variable, so there it is a failure."""
    if not is_there:
        (pytest.fail if os.environ.get("MADE_REQUIRE_PROGRAMS") else pytest.skip)(f"needs {what}")


def made_command(*arguments, cwd=None, check=True, env=None):
    command = [sys.executable, "-m", "made", *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600)
    assert not check or done.returncode == 0, done.stderr
    return done


def outcomes(folder):
    """A run's queries, less the timings."""
    queries = made.load_results(folder).queries
    return queries[[column for column in queries if not column.endswith("_seconds")]]


class LoopbackServer(ThreadingHTTPServer):
    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *details):
        self.shutdown()
        self.server_close()


class Server(LoopbackServer):
    """`routes[path]` is bytes, or a function of (query, headers) giving (status, bytes).

    `faults[path]` lists what goes wrong on the next requests: a status, 'cut', 'empty', 'page' or 'garbled'.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.routes, self.faults, self.requests = {}, {}, []
        self.url = f"http://127.0.0.1:{self.server_port}/"


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        self.end_headers()

    def do_GET(self):
        url = urlsplit(self.path)
        query = {key: values[0] for key, values in parse_qs(url.query).items()}
        self.server.requests.append((url.path, query))
        route = self.server.routes.get(url.path, lambda *_: (404, b'{"detail": "Not Found"}'))
        status, body = route(query, self.headers) if callable(route) else (200, route)
        fault = (self.server.faults.get(url.path) or [None]).pop(0)
        if isinstance(fault, int):
            status, body = fault, b'{"detail": "trouble"}'
        body = {"empty": b"", "page": b"<html>Sign in</html>", "garbled": body[::-1]}.get(fault, body)
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if fault == "page" else "application/octet-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    def log_message(self, *arguments):
        pass


def run_notebook(notebook, folder):
    """Executes a notebook, or cells of code, in a real Jupyter kernel. Returns the outputs of each cell."""
    import nbclient
    import nbformat

    if isinstance(notebook, list):
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in notebook])
    else:
        notebook = nbformat.read(notebook, as_version=4)
    nbclient.execute(notebook, cwd=str(folder), timeout=600)
    return [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]
