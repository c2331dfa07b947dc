"""Whether a discovery is more than other atoms on a template."""

import itertools

import numpy as np

from made.crystals import identity
from made.crystals.crystal import Crystal
from made.templates import predictor
from made.templates.shelves import Source, template_of

TEMPLATES_COMPARED, TEMPLATES_SEEN = 3, 2000


def is_new_type(crystal: Crystal, templates: Source) -> bool:
    """No substitution of its elements into a template is this structure."""
    if (structure := identity.primitive(crystal)) is None:
        return False
    primitive = Crystal.of(structure)
    own = template_of("", primitive, np.unique(primitive.numbers, return_inverse=True)[1])
    profile = predictor.profile(predictor.Substitution(own, own.elements, 0))
    substitutions = list(itertools.islice(predictor.cheapest(templates, primitive.amounts, True), TEMPLATES_SEEN))
    substitutions.sort(key=lambda each: predictor.distance(predictor.profile(each), profile))
    return not any(identity.matches(primitive, each.crystal) for each in substitutions[:TEMPLATES_COMPARED])
