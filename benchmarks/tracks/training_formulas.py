"""Writes the checksums of the formulas that the shipped MaskGXT was trained on.

python benchmarks/tracks/training_formulas.py DATA EXCLUDED
"""

import sys

import numpy as np

from made.io import open_dataset
from made.models.maskgxt.settings import SHIPPED_FORMULAS, formula_checksum

training = open_dataset(sys.argv[1], "train").without_formulas_of(open_dataset(sys.argv[2]))
np.save(SHIPPED_FORMULAS, np.unique([formula_checksum(c.reduced_formula) for c in training.crystals]).astype("<u4"))
print(f"{len(training):,} crystals")
