"""The compositions that an episode accepts. docs/constraints.md is the guide."""

from made.envs.constraints.feasibility import require_feasible
from made.envs.constraints.model import Constraints, allowed_space, in_words, replaces_smact
from made.envs.constraints.parsing import parse_constraints
