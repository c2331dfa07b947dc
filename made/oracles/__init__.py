"""Oracles relax a structure and price it.

oracle = made.oracles.load("sevennet-0", fmax=0.05)
oracle.evaluate(structure).energy_per_atom
"""

from made.oracles.evaluation import Evaluation, Status
from made.oracles.oracle import Oracle, load

__all__ = ["Evaluation", "Oracle", "Status", "load"]
