"""`made csp`"""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from pymatgen.io.cif import CifWriter

from made import csp
from made._utils import as_text, require_writable, text_table, write_files
from made.config.overrides import settings_from, with_overrides
from made.crystals import Crystal, formula_text, parse_formula, symmetry
from made.csp.protocols import SYMPREC
from made.errors import MadeError


def main(arguments: Namespace) -> int:
    words = list(arguments.words)
    subject = words.pop(0) if words and "=" not in words[0] else None
    {"predict": _predict, "eval": _evaluate, "ablate": _ablate}[arguments.action](subject, words)
    return 0


def _predict(formula: str | None, words: Sequence[str]) -> None:
    if formula is None:
        raise MadeError("Give a formula, as in `made csp predict SrTiO3`.")
    name = formula_text(parse_formula(formula))
    settings = with_overrides({}, words)
    out = Path(settings.pop("out", f"results/csp/{name}")).expanduser()
    require_writable(out)
    if any(out.glob(f"{name}_*.cif")):
        raise MadeError(f"{out} already holds predictions for {name}. Move them, or choose another `out`.")
    structures = csp.predict(formula, **settings)
    files = {}
    table = text_table(["File", "Cell", "Space group", "Å³/atom", "eV/atom"], text_columns=2)
    for rank, structure in enumerate(structures, start=1):
        files[file := f"{name}_{rank:0{len(str(len(structures)))}}.cif"] = str(CifWriter(structure)).encode()
        crystal = Crystal.of(structure)
        energy = structure.properties.get("energy_per_atom")
        figures = str(symmetry.space_group(crystal, SYMPREC)), f"{crystal.volume_per_atom:.2f}"
        table.add_row(file, crystal.formula, *figures, "not relaxed" if energy is None else f"{energy:.4f}")
    write_files(out, files)
    print(as_text(table, f"The files are in {out}."), end="")


def _evaluate(file: str | None, words: Sequence[str]) -> None:
    settings = settings_from([file, *words] if file else words)
    if "targets" not in settings:
        raise MadeError("Name the structures to predict, as in targets=mp-20@test or targets=my-cifs/.")
    out = Path(settings.pop("out", "results/csp/eval")).expanduser()
    require_writable(out)
    scores = csp.evaluate(**settings)
    scores.write(out)
    print(f"{scores}The tables are in {out}.")


def _ablate(family: str | None, words: Sequence[str]) -> None:
    if family is None:
        raise MadeError("Give the family to withhold, as in `made csp ablate 1:1:2 data=mp-20 minutes=10`.")
    table = csp.ablate(family, *words)
    print(f"{table.attrs['summary']}Each target's outcome is in {table.attrs['out'] / 'targets.csv'}.")
