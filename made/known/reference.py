"""The reference: crystals that the oracle relaxes and a policy never sees. Scores measure how near it comes to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from made.crystals import symmetry
from made.crystals.matching import Catalogue
from made.hull import Hull, is_stable
from made.io import Listing
from made.known.artefacts import checked
from made.known.known_set import FailedEntry, KnownEntry, KnownSet, Relax
from made.oracles import Oracle

TARGET_WITHIN = 0.025  # eV/atom of the hull of the known and the reference set
LEAST_DEPTH = 1e-6  # eV/atom below the known hull, for a crystal to open a gap


@dataclass(frozen=True, eq=False)
class Reference:
    known: KnownSet
    entries: tuple[KnownEntry, ...]
    target_indices: tuple[int, ...]  # into `entries`; matching is slow, so a record keeps them
    failed: tuple[FailedEntry, ...] = ()

    @classmethod
    def of(
        cls, known: KnownSet, listings: Sequence[Listing], relax: Relax, oracle: Oracle | None = None
    ) -> "Reference":
        """A structure whose relaxation would earn a policy nothing is among the `failed`, and counts for no score."""
        entries = []
        failed = []
        for (label, given, _), answer in zip(listings, relax([each.crystal for each in listings]), strict=True):
            result = checked(answer, known.hull, oracle)
            if result.crystal and result.energy_per_atom is not None:
                entries.append(KnownEntry(label, given, result.crystal, result.energy_per_atom))
            else:
                failed.append(FailedEntry(label, given, result.reason))
        distances = cls(known, tuple(entries), ()).hull.distances[len(known.entries) :]
        seen = Catalogue(known.geometries)
        near = (
            int(index) for index in np.argsort(distances, kind="stable") if is_stable(distances[index], TARGET_WITHIN)
        )
        targets = [index for index in near if seen.add_if_new(entries[index].crystal)]
        return cls(known, tuple(entries), tuple(sorted(targets)), tuple(failed))

    @cached_property
    def hull(self) -> Hull:
        """Of the known and the reference set together."""
        entries = self.known.entries + self.entries
        return Hull.of(
            self.known.system, [each.crystal for each in entries], [each.energy_per_atom for each in entries]
        )

    @property
    def targets(self) -> list[KnownEntry]:
        return [self.entries[index] for index in self.target_indices]

    @cached_property
    def has_gap(self) -> bool:
        """A second copy of a known crystal may relax a trace lower, and no policy could be credited with that."""
        compounds = (each for each in self.targets if len(each.crystal.amounts) > 1)
        return any(
            self.known.hull.e_above_hull(each.crystal, each.energy_per_atom) < -LEAST_DEPTH for each in compounds
        )

    def to_json(self) -> dict[str, Any]:
        stored = KnownSet(self.known.system, self.entries, self.failed).to_json()
        return stored | {"targets": list(self.target_indices)}

    @classmethod
    def from_json(cls, known: KnownSet, data: Mapping[str, Any]) -> "Reference":
        stored = KnownSet.from_json(known.system, {"unpriced": [], **data})  # version 3 kept no failed ones
        targets = tuple(range(len(stored.entries))[index] for index in data["targets"])
        return cls(known, stored.entries, targets, stored.failed)


def within_size(listings: Sequence[Listing], max_atoms: int) -> list[Listing]:
    """Those that a policy could submit. A file may hold a large cell of a small crystal."""
    smallest = (
        each if len(each.crystal) <= max_atoms else each._replace(crystal=symmetry.primitive(each.crystal))
        for each in listings
    )
    return [each for each in smallest if len(each.crystal) <= max_atoms]
