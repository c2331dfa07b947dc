"""Crystal structure prediction, and the means to judge it. docs/structure-prediction.md is the guide."""

from made.csp.ablation import ablate
from made.csp.evaluation import evaluate
from made.csp.prediction import predict

__all__ = ["ablate", "evaluate", "predict"]
