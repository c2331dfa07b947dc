"""The optional extras, and what to tell a user who lacks one."""

import importlib.util
import sys
from collections.abc import Sequence

from made.errors import MadeError

_EXTRAS = {  # extra: (module, distribution)
    "orb": ("orb_models", "orb-models"),
    "mace": ("mace", "mace-torch"),
    "chgnet": ("chgnet", "chgnet"),
    "chemeleon": ("chemeleon_dng", "chemeleon-dng"),
    "pyxtal": ("pyxtal", "pyxtal"),
    "matminer": ("matminer", "matminer"),
    "llm": ("dspy", "dspy"),
    "litellm": ("litellm", "litellm"),
    "rl": ("sb3_contrib", "sb3-contrib"),
    "ray": ("ray", "ray"),
    "slurm": ("submitit", "submitit"),
    "parquet": ("pyarrow", "pyarrow"),
    "mp": ("mp_api", "mp-api"),
    "mcp": ("mcp", "mcp"),
    "tensorboard": ("tensorboard", "tensorboard"),
}
DISTRIBUTIONS = tuple(distribution for _, distribution in _EXTRAS.values())


def missing(extra: str, needed_by: str) -> list[str]:
    """One line if the extra is not installed, otherwise none. Nothing is imported."""
    module, distribution = _EXTRAS[extra]
    if importlib.util.find_spec(module):
        return []
    if extra == "orb" and sys.version_info >= (3, 13):  # there the extra installs nothing; see pyproject.toml
        return [f"{needed_by} needs the {distribution} package, which needs Python 3.11 or 3.12. Install MADE there."]
    return [f"{needed_by} needs the {distribution} package. In the MADE checkout, run: pip install -e '.[{extra}]'"]


def raise_if_any(missing_requirements: Sequence[str]) -> None:
    """All that stands in the way, in one message."""
    if lines := list(dict.fromkeys(missing_requirements)):
        raise MadeError(lines[0] if len(lines) == 1 else "\n  - ".join(["Nothing was run, because:", *lines]))
