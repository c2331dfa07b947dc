"""Whether a discovery is more than other atoms on a template."""

import itertools

import numpy as np

from made.crystals import Crystal
from made.crystals.matching import identity
from made.models.templates import TemplateIndex, predictor, template_of

TEMPLATES_COMPARED = 3
TEMPLATES_SEEN = 2000


def is_new_type(crystal: Crystal, templates: TemplateIndex) -> bool:
    """No substitution of its elements into a template is this structure."""
    if (structure := identity.primitive(crystal)) is None:
        return False
    primitive = Crystal.of(structure)
    own = template_of("", primitive, np.unique(primitive.numbers, return_inverse=True)[1])
    profile = predictor.profile(predictor.Substitution(own, own.elements, 0))
    substitutions = list(itertools.islice(predictor.cheapest(templates, primitive.amounts, True), TEMPLATES_SEEN))
    substitutions.sort(key=lambda each: predictor.distance(predictor.profile(each), profile))
    return not any(identity.matches(primitive, each.crystal) for each in substitutions[:TEMPLATES_COMPARED])
