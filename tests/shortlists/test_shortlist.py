"""`made shortlist`, from runs and from files, on potentials that take no time."""

import json
import shutil
import subprocess
from functools import partial
from pathlib import Path

import ase.io
import pandas as pd
import pytest
from ase import spacegroup
from ase.build import bulk
from ase.calculators.emt import EMT
from helpers import QUICK, ROOT, b1, b2, l12, rattled, require_program, textbook
from pages import accessibility_faults, at_phone_width, page_errors, tab_to
from pymatgen.analysis.phase_diagram import PDEntry, PhaseDiagram
from pymatgen.analysis.structure_matcher import StructureMatcher
from pymatgen.core import Structure
from pymatgen.io.vasp import Incar
from selenium.webdriver import Keys
from selenium.webdriver.support.ui import WebDriverWait

import made
from made.cli import main
from made.crystals import Crystal
from made.known import embedded
from made.metrics.loading import load_records
from made.oracles.potentials import dft_inputs
from made.oracles.potentials.espresso import SYSTEM_PSEUDO_DIR
from made.report.pages.rendering import geometry
from made.shortlists import dynamics, gathering, potentials, writing

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Issues encountered while parsing CIF")]

OTHER_EMT = {"calculator": "ase.calculators.emt:EMT"}
CHEAP = {"oracle": "emt", "second": OTHER_EMT, "known": "elements", "supercell": 6, "workers": 1}
MARKUP = "=1+1<img src=x onerror=alert(1)>"
FIXTURE = ROOT / "tests/fixtures/shortlist-v1"


def gold(symbols="Cu3Au", a=3.75):
    atoms = l12(a)
    atoms.symbols = symbols
    return atoms


def run(out, structures, *keys):
    """One episode that queries just these."""
    ase.io.write(file := out.with_suffix(".extxyz"), structures)
    policy = f"policies=[{{planner:all,generator:{{type:files,path:{file}}}}}]"
    keys = ["systems=[Au-Cu]", "oracle=emt", policy, f"budget={len(structures)}", *keys]
    assert main(["run", *QUICK, *keys, f"out={out}"]) == 0
    return out


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Both find Cu3Au. Caesium chloride's structure is a saddle point for CuAu."""
    folder = tmp_path_factory.mktemp("runs")
    first = run(folder / "a", [gold(), b2("CuAu", 3.1)])
    second = run(folder / "b", [rattled(gold(), 0.02), gold("Au3Cu", 4.0)], "oracle.fmax=0.01")
    return first, second.rename(folder / MARKUP)


@pytest.fixture(scope="module")
def out(runs):
    out = runs[0].with_name("shortlist")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(out.parent)
        assert main(["shortlist", "a", MARKUP, "second=sevennet-0", "supercell=6", "workers=2"]) == 0
    return out


@pytest.fixture
def no_page(monkeypatch):
    """Its figures take a quarter of a small shortlist's time."""
    monkeypatch.setattr(writing, "page", lambda *_: "")


def table_of(folder, name="shortlist"):
    return pd.read_csv(folder / f"{name}.csv", keep_default_na=False, na_values=[""]).set_index("formula", drop=False)


def test_runs_are_gathered_merged_and_checked(out):
    table = table_of(out)
    assert table["times_found"].to_dict() == {"Cu3Au": 2, "CuAu": 1, "CuAu3": 1}
    ordered = table.loc["Cu3Au"]
    assert (ordered["space_group"], ordered["e_above_hull"]) == (221, 0) and ordered["lowest_frequency_thz"] > 1
    assert ordered["density"] == pytest.approx(12.2, rel=0.05) and ordered["decomposition_energy"] < 0
    saddle = table.loc["CuAu"]
    assert saddle["worth_dft"] == "no" and "falls by" in saddle["verdict"] and saddle["lower_by"] > 0.001
    assert table_of(out, "lower").loc["CuAu", "file"] == saddle["lower_file"]
    assert ordered["reaction"].endswith("-> Cu3Au")
    windows = table_of(out, "windows").loc["Cu3Au"].set_index("element")
    assert windows.loc["Cu", "lowest_potential"] < windows.loc["Cu", "highest_potential"] == 0
    assert "new only to: elements" in (out / "shortlist.json").read_text()
    assert "known=elements is weak for Au-Cu" in (out / "shortlist.json").read_text()


@pytest.mark.parametrize(("model", "column"), [("emt", "e_above_hull"), ("sevennet-0", "second_e_above_hull")])
def test_each_potential_has_its_own_hull_which_the_written_files_give_again(out, model, column):
    oracle = made.oracles.load(model, fmax=0.002)
    table = pd.concat([table_of(out), table_of(out, "lower")])
    entries = {}
    for file in [*table["file"], *table_of(out, "competing")["file"]]:
        result = oracle.evaluate(Structure.from_file(out / file))
        entries[file] = PDEntry(result.crystal.formula, result.energy_per_atom * len(result.crystal))
    diagram = PhaseDiagram(list(entries.values()))
    expected = [diagram.get_e_above_hull(entries[file]) for file in table["file"]]
    assert max(expected) > 0.003 and table[column].tolist() == pytest.approx(expected, abs=0.001)


def test_every_candidate_and_competing_phase_has_inputs_of_the_same_crystal(out):
    table = pd.concat(table_of(out, name) for name in ("shortlist", "lower", "competing"))
    assert {"Cu", "Au"} <= set(table["formula"])
    for file, space_group in zip(table["file"], table["space_group"], strict=True):
        vasp = out / "vasp" / Path(file).stem
        assert {path.name for path in vasp.iterdir()} == {"INCAR", "KPOINTS", "POSCAR", "POTCAR.spec", "relax.sh"}
        assert Incar.from_file(vasp / "INCAR")["ENCUT"] == 520
        assert f"_symmetry_Int_Tables_number   {space_group}\n" in (out / file).read_text()
        espresso = Crystal.of(ase.io.read(out / "espresso" / Path(file).stem / "relax.pwi")).structure
        strict = StructureMatcher(0.002, 0.005, 0.2, scale=False)
        assert all(strict.fit(Structure.from_file(path), espresso) for path in (out / file, vasp / "POSCAR"))


def test_the_first_version_of_the_format_is_still_written(out):
    summary, stored = (json.loads((folder / "shortlist.json").read_text()) for folder in (out, FIXTURE))
    assert summary["version"] == stored["version"] and summary.keys() >= stored.keys()
    # The sample stopped at the higher of CuAu's two minima.
    of_the_minimum = {"shortlist": ["lower_worth_dft"], "competing": []}
    of_the_minimum["lower"] = [
        "space_group",
        "space_group_symbol",
        "worth_dft",
        "lowest_frequency_thz",
        "density",
        "flags",
    ]
    for name, different in of_the_minimum.items():
        stored = table_of(FIXTURE, name)
        assert set(stored) <= set(table_of(out, name))
        stored = stored.drop(columns=["file", "lower_file", "source", "verdict", *different], errors="ignore")
        now = table_of(out, name).loc[stored.index, stored.columns]
        pd.testing.assert_frame_equal(now, stored, atol=0.01, check_dtype=False)


def test_the_page_draws_each_candidate_and_keeps_a_folders_name_as_text(out, browser):
    browser.get((out / "index.html").as_uri())
    sections = browser.find_elements("css selector", "section")
    assert len(sections) == 3 and MARKUP in browser.find_element("css selector", "main").text
    for section in sections:
        assert "THz, with no non-analytic correction" in section.text
        browser.execute_script("arguments[0].scrollIntoView()", section)
        WebDriverWait(section, 30).until(lambda each: each.find_elements("css selector", "[data-atoms] canvas"))
        images = section.find_elements("css selector", "img")
        assert {each.get_attribute("alt") for each in images} == {"Phonon bands", "Simulated powder pattern"}
        assert all(each.get_property("naturalWidth") for each in images)
    assert not page_errors(browser) and not accessibility_faults(browser)
    assert table_of(out).loc["CuAu3", "source"].startswith(f"'{MARKUP}")


def test_the_page_names_a_top_pick_and_links_to_its_inputs_and_competitors(out, page):
    with at_phone_width(page.browser):
        page.browser.get((out / "index.html").as_uri())
        assert page.run("return document.documentElement.scrollWidth") == 390
        lower = table_of(out, "lower").loc["CuAu"]
        assert lower["second_e_above_hull"] == 0 < table_of(out)["second_e_above_hull"].min()
        answer = page.find("#answer").text
        assert f"Compute CuAu {lower['space_group_symbol']} first. {lower['verdict']}" in answer
        assert "“Known” covers only the built-in set 'elements'" in answer
        tab_to(page.browser, "#answer a")
        page.browser.switch_to.active_element.send_keys(Keys.ENTER)
        assert page.texts(":target") == [lower["verdict"]]
    places = page.run("return [...document.links].map((link) => link.getAttribute('href'))")
    files = {place for place in places if not place.startswith("#")}
    assert all((out / place).exists() for place in files)
    copper = table_of(out, "competing").query("formula == 'Cu'")["file"].iloc[0]
    assert {copper, f"vasp/{Path(copper).stem}/", f"espresso/{Path(lower['file']).stem}/"} < files
    (saddle,) = (text for text in page.texts("section") if "CuAu Pm-3m" in text.split("\n")[1])
    gain = 1000 * table_of(out).loc["CuAu", "lower_by"]
    assert f"where CuAu {lower['space_group_symbol']} is {gain:.0f} meV/atom lower" in saddle


def test_the_pages_cif_is_the_file_with_its_space_group_and_no_warning(out, page):
    page.browser.get((out / "index.html").as_uri())
    assert page.texts(".warning")
    saved = page.download("[data-viewer=Cu3Au] [data-save]")
    assert saved == (out / table_of(out).loc["Cu3Au", "file"]).read_text() and "Pm-3m" in saved


def test_no_bond_is_drawn_between_cations_and_a_dimer_has_its_own(out, page):
    page.browser.get((out / "index.html").as_uri())
    perovskite = textbook()[4]
    pyrite = spacegroup.crystal(
        "FeS", [(0, 0, 0), (0.385, 0.385, 0.385)], spacegroup=205, cellpar=[5.42] * 3 + [90] * 3
    )
    pairs = "const atoms = drawnAtoms(arguments[0]);"
    pairs += (
        "return atoms.flatMap((atom) => atom.bonds.map((other) => [atom.elem, atoms[other].elem].sort().join('-')))"
    )
    for atoms, bonds in [(perovskite, {"O-Sr", "O-Ti"}), (pyrite, {"Fe-S", "S-S"}), (b2(), {"Al-Ni"})]:
        assert set(page.run(pairs, geometry(Crystal.of(atoms)))) == bonds


def test_a_shortlist_that_was_cut_short_repeats_no_work(runs, tmp_path, no_page, empty_cache, monkeypatch):
    calls = []
    descend = dynamics.descend

    def interrupted(*arguments):
        calls.append(arguments[1].reduced_formula)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return descend(*arguments)

    monkeypatch.setattr(dynamics, "descend", interrupted)
    keys = CHEAP | {"supercell": 4, "max_atoms": 1, "out": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        made.shortlist(runs[0], **keys)
    first = made.shortlist(runs[0], **keys)
    assert len(calls) == 3 and calls[1] == calls[2] != calls[0]
    (result,) = tmp_path.glob("vasp/Cu3Au-*/INCAR")
    result.write_text("mine")
    result.with_name("OUTCAR").touch()
    monkeypatch.setattr(made.oracles.Oracle, "evaluate", None)
    again = made.shortlist(runs[0], **keys)
    assert len(calls) == 3 and again.equals(first)
    assert result.read_text() == "mine" and "was left as it is" in again.attrs["warnings"][-1]


def test_a_folder_of_structures_with_one_fault_of_each_kind(tmp_path, empty_cache, monkeypatch):
    (folder := tmp_path / "mine").mkdir()
    crystals = {"sound": gold(), "phonons": gold("Au3Cu", 4.0), "element": b1("NaCl", 5.6), "known": bulk("Cu")}
    for name, atoms in (crystals | {"second": gold("Cu3Ag")}).items():
        atoms.write(folder / f"{name}.cif")
    (folder / "torn.cif").write_text("data_x\n_cell_length_a")
    phonons = dynamics.Phonons
    monkeypatch.setattr(dynamics, "Phonons", lambda c, *rest: 1 / 0 if c.amounts.get("Au") == 3 else phonons(c, *rest))
    second = OTHER_EMT | {"elements": ["Cu", "Au"]}
    table = made.shortlist(folder, **CHEAP | {"second": second, "out": tmp_path / "out"})
    rows = {Path(row["source"].split(".cif")[0]).name: row for row in table.to_dict("records")}
    assert rows["sound"]["lowest_frequency_thz"] > 1 and "failed" not in str(rows["sound"]["flags"])
    assert "phonon check failed" in rows["phonons"]["verdict"] and rows["phonons"]["second_e_above_hull"] >= 0
    assert "does not cover Ag" in rows["second"]["verdict"] and rows["second"]["lowest_frequency_thz"] > 1
    assert "does not cover Cl, Na" in rows["element"]["verdict"] and rows["known"]["flags"] == "known"
    assert all(rows[name]["worth_dft"] != "yes" for name in ("phonons", "second", "element", "known"))
    assert any("torn.cif" in warning for warning in table.attrs["warnings"])


def test_a_crystal_of_novel_against_is_named_and_not_worth_dft(tmp_path, no_page):
    gold().write(file := tmp_path / "icsd-1.cif")
    table = made.shortlist(gold(), **CHEAP | {"novel_against": file, "supercell": 4, "out": tmp_path / "out"})
    assert table.loc[0, ["worth_dft", "known_as", "flags"]].tolist() == ["no", "icsd-1.cif", "known"]


class FailsOnCu3Au(EMT):
    def calculate(self, atoms, *arguments, **options):
        if atoms.get_chemical_formula(empirical=True) == "AuCu3":
            raise RuntimeError("no answer")
        super().calculate(atoms, *arguments, **options)


def test_a_row_says_when_the_second_hull_has_lost_a_phase_that_it_competes_with(tmp_path, no_page):
    second = {"calculator": f"{__name__}:FailsOnCu3Au"}
    keys = CHEAP | {"oracle": "sevennet-0", "second": second, "max_atoms": 1, "out": tmp_path}
    table = made.shortlist([gold(), gold("Au3Cu", 4.0)], **keys).set_index("formula")
    assert "no answer" in table.loc["Cu3Au", "verdict"] and "hull lacks Cu3Au" in table.loc["CuAu3", "verdict"]


def edited(run, folder, change):
    """A copy whose header `change` has altered."""
    (path,) = shutil.copytree(run, folder).glob("episodes/*/*/*.jsonl")
    header, *rest = path.read_text().splitlines(keepends=True)
    change(header := json.loads(header))
    path.write_text("".join([json.dumps(header) + "\n", *rest]))
    return folder


def test_runs_of_two_oracles_are_refused_or_relaxed_again(runs, out, tmp_path, no_page):
    other = run(tmp_path / "other", [gold("Au3Cu", 4.0)], "oracle=sevennet-0")
    with pytest.raises(made.MadeError, match=r"different oracles \(oracle\.model"):
        made.shortlist(runs[0], other, out=tmp_path / "out")
    table = made.shortlist(runs[0], other, **CHEAP, out=tmp_path / "out").set_index("formula")
    assert "relaxed again with emt" in table.attrs["notes"][0]
    assert table["e_above_hull"].to_dict() == pytest.approx(table_of(out)["e_above_hull"].to_dict(), abs=2e-4)


def test_a_run_that_did_not_relax_is_ranked_only_once_relaxed(tmp_path, no_page):
    """As given, the squeezed Cu3Au is far the higher."""
    unrelaxed = run(tmp_path / "run", [gold(a=3.4), gold("Au3Cu", 4.0)], "oracle.max_steps=0", "oracle.fmax=100")
    table = made.shortlist(unrelaxed, **CHEAP | {"oracle": None}, top=1, out=tmp_path / "out")
    assert "did not relax its cells" in table.attrs["notes"][0] and table["formula"].tolist() == ["Cu3Au"]


def test_a_crystal_that_the_run_withheld_is_known(tmp_path, no_page):
    gold().write(tmp_path / "hidden.cif")
    found = run(tmp_path / "run", [rattled(gold(), 0.02)], f"reference={tmp_path}/hidden.cif")
    table = made.shortlist(found, **CHEAP, out=tmp_path / "out")
    assert table.loc[0, ["flags", "worth_dft"]].tolist() == ["known", "no"] and "hidden" in table.loc[0, "verdict"]


def test_corrections_reach_both_potentials_by_default_and_one_key_turns_them_off(tmp_path, no_page):
    keys = CHEAP | {"second": "sevennet-l3i5", "supercell": 4, "max_atoms": 1, "out": tmp_path}
    plain = made.shortlist(b1("NiO", 4.2), **keys | {"oracle": {"type": "sevennet-0", "corrections": None}})
    corrected = made.shortlist(b1("NiO", 4.2), **keys | {"oracle": "sevennet-0"})
    assert plain.loc[0, ["oracle", "second_oracle"]].tolist() == ["sevennet-0", "sevennet-l3i5"]
    assert corrected.loc[0, ["oracle", "second_oracle"]].tolist() == ["sevennet-0+mp2020", "sevennet-l3i5+mp2020"]
    shift = corrected.loc[0, "decomposition_energy"] - plain.loc[0, "decomposition_energy"]
    assert shift == pytest.approx((-2.541 - 0.687) / 2, abs=0.002)  # Materials Project's values for Ni and O
    assert "corrections=mp2020" in str(plain.attrs["warnings"]) and "Hubbard" not in str(corrected.attrs["warnings"])
    (oxygen,) = tmp_path.glob("espresso/O-*/relax.pwi")
    assert "starting_magnetization(1) = 0.3" in oxygen.read_text()


@pytest.mark.parametrize("as_known", [False, True])
def test_a_false_minimum_is_neither_a_candidate_nor_on_the_hull(as_known, tmp_path):
    oracle, system = made.oracles.load("sevennet-0"), ("In", "Se")
    (hole,) = (each.crystal for each in embedded.prototypes(system) if each.label == "In2Se4 C16")
    sources = gathering.read_sources([hole], tmp_path)
    listings = gathering.known_listings(sources, "elements", oracle)
    if as_known:
        listings[system] += [sources.structures.pop()]
    relax = partial(made.oracles.evaluate_all, oracle)
    checked, plain = (gathering.gather(sources, listings, oracle, relax, each) for each in (True, False))
    assert {each.crystal.reduced_formula for each in set(plain.phases) - set(checked.phases)} == {"InSe2"}
    assert "false minimum" in str(checked.notes if as_known else checked.failed[0].failures)


def test_the_second_potential_is_corrected_beside_an_oracle_that_cannot_be():
    assert potentials.second_oracle(made.oracles.load("emt"), "sevennet-0")[0].settings.corrections == "mp2020"


def test_a_run_without_corrections_is_checked_without_them(runs, tmp_path):
    plain = made.oracles.load("sevennet-0", corrections=None)
    folder = edited(runs[0], tmp_path / "run", lambda header: header["settings"].update(oracle=plain.identity))
    assert potentials.first_oracle({folder: load_records([folder])}, None).identity == plain.identity


def test_a_record_chooses_neither_code_nor_a_pickle(runs, tmp_path, monkeypatch):
    def name_weights(header):
        header["settings"]["oracle"]["model"] = "mace-mp-0"
        header["provenance"]["config"]["oracle"]["weights"] = __file__

    def name_code(header):
        header["settings"]["oracle"] = {"calculator": "./theirs.py:Theirs"}

    with pytest.raises(made.MadeError, match="not a built-in potential"):
        made.shortlist(edited(runs[0], tmp_path / "code", name_code), out=tmp_path / "out")
    asked = []
    monkeypatch.setattr(potentials, "_loaded", lambda spec, key: asked.append(spec) or made.oracles.load("emt"))
    with pytest.raises(made.MadeError, match=r"name them in oracle\.weights"):
        made.shortlist(edited(runs[0], tmp_path / "weights", name_weights), out=tmp_path / "out")
    assert asked[0]["model"] == "mace-mp-0" and "weights" not in asked[0]


def test_without_nequix_the_second_potential_is_said_not_to_be_independent(empty_cache, monkeypatch):
    monkeypatch.setattr(potentials.oracles, "load", lambda spec, **settings: Named(spec))
    second, warnings = potentials.second_oracle(Named("sevennet-l3i5"), None)
    assert second.name == "sevennet-0" and "not an independent check" in warnings[0] and "nequix-oam" in warnings[1]


class Named:
    """An oracle with no model behind it."""

    def __init__(self, name):
        self.name = name
        self.settings = made.oracles.parse_settings(name)
        self.identity = {"model": name}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tpo": 3}, "top"),
        ({"second": "emt"}, "the oracle itself"),
        ({"second": "espresso"}, "`second` must be a potential"),
        ({"second": {"type": "sevennet-0", "fmx": 1}}, r"second\.fmx"),
        ({"espresso": {"input_data": {"ecutwfx": 30}}}, r"espresso\.input_data\.ecutwfx"),
        ({"known": "mp-snapshop"}, "mp-snapshot"),
    ],
)
def test_bad_keys_are_refused_by_name(runs, tmp_path, keys, message):
    with pytest.raises(made.MadeError, match=message):
        made.shortlist(runs[0], **{"out": tmp_path / "out"} | keys)
    assert not (tmp_path / "out").exists()


def test_bad_folders_are_refused(runs, tmp_path):
    (tmp_path / "torn.cif").write_text("data_x\n_cell_length_a")
    for source, out, message in [
        (tmp_path / "torn.cif", tmp_path / "out", r"No structure could be read.*torn\.cif"),
        (tmp_path, tmp_path / "out", "would be read as candidates"),
        (tmp_path / "absent", tmp_path / "out", "does not exist"),
    ]:
        with pytest.raises(made.MadeError, match=message):
            made.shortlist(source, out=out)
    (tmp_path / "index.html").write_text("a report")
    with pytest.raises(made.MadeError, match="not a shortlist's"):
        made.shortlist(runs[0], out=tmp_path)


def test_a_written_input_relaxes_in_the_real_pw_x(tmp_path, no_page):
    require_program(shutil.which("pw.x") and Path(SYSTEM_PSEUDO_DIR).exists(), "pw.x and its example pseudopotentials")
    files = {"Al": "Al.pz-vbc.UPF", "Mg": "Mg.pz-n-vbc.UPF"}
    coarse = {"kspacing": 0.5, "input_data": {"ecutwfc": 12.0, "ecutrho": 48.0}}
    espresso = {"pseudo_dir": str(SYSTEM_PSEUDO_DIR), "pseudopotentials": files} | coarse
    keys = CHEAP | {"oracle": "sevennet-0", "supercell": 4, "max_atoms": 1}
    table = made.shortlist(b2("AlMg", 3.4), **keys, espresso=espresso, out=tmp_path)
    folder = tmp_path / "espresso" / Path(table.loc[0, "file"]).stem
    done = subprocess.run(["pw.x", "-in", "relax.pwi"], cwd=folder, capture_output=True, text=True, timeout=300)
    assert "JOB DONE" in done.stdout and "bfgs converged" in done.stdout
    (folder / "relax.pwo").write_text(done.stdout)
    assert ase.io.read(folder / "relax.pwo").cell.lengths() == pytest.approx([3.35] * 3, abs=0.1)


def test_the_cif_of_a_low_symmetry_crystal_reads_back():
    crystal = Crystal.of(rattled(l12(), 0.1, 0.05))
    again = Structure.from_str(dft_inputs.cif(crystal), "cif")
    assert StructureMatcher(0.002, 0.005, 0.2, scale=False).fit(again, crystal.structure)
