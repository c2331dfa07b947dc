"""Structure prediction by substitution into known structures, after TCSP 2.0 (Wei et al., arXiv:2503.23183)."""

from made.models.templates.index import LibraryIndex, PrototypeIndex, TemplateIndex, template_of
