"""Running an evaluation: the targets, each method beside the template baseline, and the overlap with training data."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from made._utils import existing_path, notice, tracked
from made.crystals import Crystal, symmetry
from made.crystals.matching import Catalogue
from made.csp import methods, protocols
from made.csp.methods import Method, TargetCrystal
from made.csp.scores import BASELINE, Scores
from made.csp.settings import EvaluationSettings
from made.errors import MadeError
from made.io import Dataset, open_dataset

PREDICTIONS = "predictions"


def evaluate(targets: str | Path, **settings: Any) -> Scores:
    """Score generators, or a folder of predictions, beside the template baseline.

    Args:
        targets: A file or folder of the structures to predict, or `mp-20@test`.
        **settings: `generators`, `predictions`, `protocol` and the other keys on the Structure prediction page.

    Returns:
        An object whose `summary`, `decomposition` and `targets` are DataFrames. Rates run from 0 to 1.

    Examples:
        >>> bulk("NaCl", "rocksalt", a=5.64).write("salt.cif")
        >>> made.csp.evaluate("salt.cif", generators="template").targets["formula"].tolist()
        ['ClNa']
    """
    parsed = EvaluationSettings.parse({"targets": targets, **settings})
    everything = open_dataset(parsed.targets)
    drawn = everything.sample(parsed.size, parsed.seed)
    chosen = primitive_targets(drawn)
    by_name = _methods(parsed, chosen, everything)
    overlap = _overlap(parsed, drawn, chosen)
    polymorphs = _of_same_formulas(open_dataset(parsed.polymorphs), drawn) if parsed.polymorphs else []
    tables = []
    for name, method in by_name.items():
        notice(f"Scoring {name} on {len(chosen):,} targets.")
        if parsed.protocol == "cspbench":
            table = protocols.cspbench(method, chosen, parsed, name == PREDICTIONS, polymorphs)
        else:
            table = protocols.mp20(method, chosen, parsed)
        tables.append(pd.concat([overlap, table], axis=1).assign(method=name))
    return Scores(parsed, pd.concat(tables, ignore_index=True).set_index("method").reset_index())


def primitive_targets(dataset: Dataset) -> list[TargetCrystal]:
    """Generators are told the atoms of the primitive cell, whatever cell the file holds."""
    targets = _named_targets(dataset)
    return [target._replace(crystal=_smallest(target.crystal)) for target in tracked("Reducing the targets", targets)]


def _named_targets(dataset: Dataset) -> list[TargetCrystal]:
    labels = set(dataset.library.labels)
    return [TargetCrystal.of(listing, labels) for listing in dataset.listings]


def _smallest(crystal: Crystal) -> Crystal:
    is_reducible = np.gcd.reduce(list(crystal.amounts.values())) > 1
    return min([crystal, symmetry.primitive(crystal)], key=len) if is_reducible else crystal


def _methods(settings: EvaluationSettings, targets: Sequence[TargetCrystal], everything: Dataset) -> dict[str, Method]:
    specs = settings.generators or ([] if settings.predictions else "maskgxt")
    found = {BASELINE: methods.of_generator(settings.build("template", own_formula=False), settings.seed)}
    for spec in specs if isinstance(specs, list | tuple) else [specs]:
        if spec != BASELINE:
            name, spec = _named(spec)
            if name in {*found, PREDICTIONS}:
                raise MadeError(f"Two methods are called {name!r}. Tell them apart with {{type: ..., name: OTHER}}.")
            found[name] = methods.of_generator(settings.build(spec, own_formula=False), settings.seed)
    if settings.predictions:
        existing_path(settings.predictions, "folder of predictions")
        everyone = _named_targets(everything)
        if repeated := [name for name, count in Counter(t.name for t in everyone).items() if count > 1]:
            raise MadeError(
                f"Several targets in {settings.targets} are called {repeated[0]!r}. Give each its own name."
            )
        found[PREDICTIONS] = methods.of_folder(settings.predictions, targets, everyone)
    return found


def _named(spec: Any) -> tuple[str, Any]:
    if isinstance(spec, dict):
        rest = {key: value for key, value in spec.items() if key != "name"}
        return str(spec.get("name") or _named(spec.get("type"))[0]), rest
    return spec.rpartition(":")[2] if isinstance(spec, str) else getattr(spec, "__name__", type(spec).__name__), spec


def _overlap(settings: EvaluationSettings, drawn: Dataset, targets: Sequence[TargetCrystal]) -> pd.DataFrame:
    """Whether each target's formula, and its very structure, is in the training data and in the library."""
    table = pd.DataFrame({"target": [t.name for t in targets], "formula": [t.crystal.formula for t in targets]})
    for role, source in {"training": settings.training, "library": settings.library}.items():
        if source:
            dataset = open_dataset(source)
            if role == "training" and settings.exclude:
                dataset = dataset.without_formulas_of(open_dataset(settings.exclude))
            crystals = _of_same_formulas(dataset, drawn)
            formulas = {c.reduced_formula for c in crystals}
            catalogue = Catalogue(crystals, doubt_is_match=False)
            table[f"formula in {role}"] = [target.crystal.reduced_formula in formulas for target in targets]
            table[f"structure in {role}"] = [t.crystal in catalogue for t in tracked(f"Overlap with {role}", targets)]
    return table


def _of_same_formulas(dataset: Dataset, targets: Dataset) -> list[Crystal]:
    return dataset.where(dataset.shares_formula_with(targets)).crystals
