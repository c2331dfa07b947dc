"""Which of the sources' structures are known in a system, and which are held back as its reference."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from made._utils import digest, notice_once
from made.crystals import System, system_name
from made.io import Listing
from made.known import listed, sources
from made.known.known_set import fingerprint
from made.known.reference import within_size


class Selection(NamedTuple):
    known: list[Listing]
    reference: list[Listing] | None
    provenance: list[dict[str, Any]]  # one for each source, for the record

    @property
    def content(self) -> str:
        """It changes with any structure."""
        known = fingerprint(self.known)
        return known if self.reference is None else digest([known, fingerprint(self.reference)])


def select(
    system: System,
    known: sources.KnownSpec,
    reference: Sequence[str] = (),
    withhold: int | None = None,
    max_atoms: int = 20,
    id_list: str | None = None,
) -> Selection:
    """`id_list` names a track whose Materials Project entries are all that is taken from `known`."""
    if id_list:
        everything, provenance = sources.gather(known, system)
        everything = listed.picked(
            everything, listed.read_list(id_list, system), f"known={','.join(sources.as_list(known))}"
        )
    else:
        everything, provenance = sources.find(known, system)
    if not reference and withhold is None:
        return Selection(everything, None, provenance)
    shown = [each for each in everything if withhold is None or len(each.crystal.amounts) < withhold]
    hidden = [each for each in everything if withhold is not None and len(each.crystal.amounts) >= withhold]
    if not (hidden := within_size(hidden + sources.gather(reference, system).listings, max_atoms)):
        notice_once(f"{system_name(system)} has no reference crystal of up to {max_atoms} atoms, so its gap is empty.")
    return Selection(shown, hidden, provenance)


def hidden_from(reference: Sequence[str], withhold: int | None) -> int | None:
    """The fewest elements that a compound of the reference may have; None if there is no reference."""
    return 2 if reference else withhold
