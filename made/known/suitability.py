"""Whether the embedded known sets suit a system. docs/known-materials.md has the measurements behind the rules."""

from collections import defaultdict
from collections.abc import Sequence

from made._utils import notice_once
from made.crystals import System, system_name
from made.known.salts import ANION_CHARGES
from made.known.sources import EMBEDDED_SOURCES, KnownSpec, as_list

# Their compounds have many more structures than a few types can cover: silicates, borides, hydroxides, polyphosphides.
NETWORK_ELEMENTS = {"H", "B", "C", "Si", "P", "As"}
OXOANION_ELEMENTS = {"N", "S", "Se", "Te"}
MAX_SYSTEMS_NAMED = 4


def warn_of_weak_sources(known: KnownSpec, systems: Sequence[System]) -> None:
    """Once for each weakness, however many systems share it."""
    sources = as_list(known)
    by_weakness = defaultdict(list)
    for system in systems:
        if weakness := weakness_of(set(sources), set(system)):
            by_weakness[weakness].append(system_name(system))
    for (lack, better), names in by_weakness.items():
        more = f" and {len(names) - MAX_SYSTEMS_NAMED} more" if len(names) > MAX_SYSTEMS_NAMED else ""
        notice_once(
            f"Warning: known={','.join(sources)} is weak for {', '.join(names[:MAX_SYSTEMS_NAMED])}{more}: {lack}, so "
            f"a known or unstable crystal may count as a discovery. Use known=mp-snapshot"
            + (f", or known={better} to do without a download." if better else ".")
        )


def embedded_source_for(system: System) -> str:
    return "salts" if set(system) & ANION_CHARGES.keys() else "prototypes"


def weakness_of(sources: set[str], elements: set[str]) -> tuple[str, str] | None:
    """What the sources lack, and an embedded one that is better. `elements` alone is meant to have no compounds."""
    if sources == {"elements"} or not sources <= EMBEDDED_SOURCES.keys():
        return None
    if not elements & ANION_CHARGES.keys():
        return None if "prototypes" in sources else ("it has few alloys", "prototypes")
    if "salts" not in sources:
        return "its structure types are mostly those of metals", "salts"
    if elements & NETWORK_ELEMENTS or ("O" in elements and elements & OXOANION_ELEMENTS):
        return "it has few covalent networks and complex anions, such as silicates, sulfates and hydroxides", ""
    return None
