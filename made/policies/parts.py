"""The parts that `hull-search` is put together from, for a policy of your own. docs/policies.md is the guide."""

from made.crystals import edits
from made.hull.gain import expected_gains
from made.policies.formula_odds import formula_log_odds
from made.policies.hull_search.learned_search import LearnedSearch
from made.policies.hull_search.screening import Screening
from made.policies.hull_search.sources import CandidateSources
from made.policies.hull_search.student import Student
from made.policies.parents import near_hull
from made.policies.surrogates import learned_potential

__all__ = [
    "CandidateSources",
    "LearnedSearch",
    "Screening",
    "Student",
    "edits",
    "expected_gains",
    "formula_log_odds",
    "learned_potential",
    "near_hull",
]
