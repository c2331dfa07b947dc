"""The keys of `made csp predict` and `made csp eval`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from made._utils import Settings, optional
from made.oracles import missing_requirements
from made.policies import registry
from made.policies.component import Component, parts

MAX_CANDIDATES = 1000

Place = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value)]


class CspSettings(Settings):
    library: Place | None = None  # of templates; the AFLOW prototypes if none
    weights: Place | None = None  # MaskGXT's; the shipped ones if none
    candidates: int = Field(default=5, ge=1, le=MAX_CANDIDATES)  # for each cell formula
    relax: bool = False
    rank_penalty: NonNegativeFloat = 0.0  # eV/atom, times the logarithm of the generator's own rank
    oracle: Any = "sevennet-0"
    seed: NonNegativeInt = 0

    def build(self, spec: Any, own_formula: bool) -> Any:
        """A generator. The built-in ones take `library` and `weights` from here unless `spec` has its own."""
        template = {"type": "template", "library": self.library, "own_formula": own_formula}
        maskgxt = {"type": "maskgxt", "weights": self.weights}
        defaults: dict[str, Any] = {
            "template": template,
            "template-net": template,
            "maskgxt": maskgxt,
            "hybrid": {"generators": [template, maskgxt]},
        }
        if isinstance(spec, str | dict):
            name, arguments = registry.split("generator", spec)
            spec = defaults.get(name, {}) | {"type": name, **arguments}
        generator = registry.build("generator", spec)
        problems = [
            line for part in parts(generator) if isinstance(part, Component) for line in part.missing_requirements()
        ]
        optional.raise_if_any(
            problems + (missing_requirements(self.oracle) if isinstance(self.oracle, str | dict) else [])
        )
        return generator


class PredictionSettings(CspSettings):
    generator: Any = "hybrid"
    n: int = Field(default=5, ge=1, le=MAX_CANDIDATES)
    max_atoms: PositiveInt | None = None  # if given, multiples of the formula are tried too, up to this size


class EvaluationSettings(CspSettings):
    rank_penalty: NonNegativeFloat = 0.1  # a target is seldom far below its rivals, and often above one
    relax: bool = True  # under the cspbench protocol
    targets: Place
    size: PositiveInt | None = None  # a seeded sample of the targets
    protocol: Literal["mp-20", "cspbench"] = "mp-20"
    generators: Any = None  # maskgxt, unless there are predictions
    predictions: Place | None = None
    top: int | None = Field(default=None, ge=1, le=MAX_CANDIDATES)  # the k of top-k: 1 for mp-20 and 5 for cspbench
    budget: int = Field(default=2, ge=1, le=MAX_CANDIDATES)  # samples for each formula, in the uniform-budget METRe
    polymorphs: Place | None = None  # further right answers, for cspbench
    training: Place | None = None  # what the model learned from, for the overlap
    exclude: Place | None = None  # formulas that were kept out of that

    @property
    def k(self) -> int:
        return self.top or (5 if self.protocol == "cspbench" else 1)
