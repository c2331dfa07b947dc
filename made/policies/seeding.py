"""For code that draws from a global random stream instead of `state.rng`."""

import random
import sys

import numpy as np


def seed_globals(sequence: np.random.SeedSequence) -> None:
    """Seed Python's, NumPy's and (if it is loaded) torch's streams, apart from the one `sequence` itself starts."""
    seed = int(sequence.spawn(1)[0].generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
