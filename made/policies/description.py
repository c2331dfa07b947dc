"""A policy's settings written out in full, for the record and for telling whether a run can be resumed."""

from typing import Any

from made._utils import plugins, without_secrets
from made.policies import registry
from made.policies.component import Component

# These are left out at their defaults, so that runs of earlier releases resume.
ADDED_LATER = {"learned_relaxations", "hide_elements", "tools", "max_edits", "system_sizes"}
_NESTED_KINDS = {name: kind for kind, plural in registry.PLURALS.items() for name in (kind, plural)}


def full_settings(kind: str, spec: object, built: object) -> dict[str, Any]:
    """Defaults are filled in, and users' code and files stand as hashes of their content."""
    name, arguments = registry.split(kind, spec)
    if not isinstance(built, Component) or name not in registry.BUILT_IN[kind]:
        return {"type": plugins.code_identity(registry.reference(kind, name)), **without_secrets(arguments)}
    description: dict[str, Any] = {"type": name}
    for key, value in built:
        inner = arguments.get(key, type(built).model_fields[key].default)
        if key in ADDED_LATER and value == type(built).model_fields[key].default:
            continue
        if key not in _NESTED_KINDS:
            description[key] = value
        elif isinstance(value, list):
            specs = inner if isinstance(inner, list | tuple) else [inner]
            description[key] = [full_settings(_NESTED_KINDS[key], *pair) for pair in zip(specs, value, strict=False)]
        else:
            description[key] = full_settings(_NESTED_KINDS[key], inner, value)
    return description | built.identity()
