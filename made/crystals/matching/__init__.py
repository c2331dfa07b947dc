"""Whether two cells are the same material, or share a framework."""

from made.crystals.matching.frameworks import is_new_framework
from made.crystals.matching.identity import Catalogue, Matcher, matches
