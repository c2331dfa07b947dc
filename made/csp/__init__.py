"""Crystal structure prediction, and the means to judge it. docs/structure-prediction.md is the guide.

for candidate in made.csp.predict("SrTiO3"):
    candidate.structure, candidate.energy_per_atom
"""

from made.csp.evaluation import evaluate
from made.csp.prediction import predict

__all__ = ["evaluate", "predict"]
