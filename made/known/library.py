"""What a policy may see of the known source beyond its own system."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from ase.data import atomic_numbers

from made._utils import SharedByCopies
from made.crystals import System
from made.io import Dataset, Library
from made.known import sources


@dataclass(frozen=True)
class KnownLibrary(SharedByCopies, Sequence[Any]):
    """The crystals of the `known` sources that hold an element from outside the system. Nothing is read until asked.

    Each item has a `label` and a `crystal`. It is empty for the built-in prototypes and for the live Materials Project.
    """

    _sources: tuple[str, ...] = ()
    _system: System = ()
    hidden_from: int | None = None  # no template may be a crystal of this many of the system's elements, or more

    @property
    def dataset(self) -> Dataset | None:
        """The same crystals with their `counts` of each element as one array; None if there are none."""
        return _outside(tuple(filter(None, map(sources.library_of, self._sources))), self._system)

    def __len__(self) -> int:
        return len(self.dataset or ())

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        if not (dataset := self.dataset):
            raise IndexError("the library is empty")
        return dataset.library[dataset.rows[index]]

    def __iter__(self) -> Any:
        dataset = self.dataset
        return (dataset.library[row] for row in dataset.rows) if dataset else iter(())


@functools.lru_cache(maxsize=2)
def _outside(libraries: tuple[Library, ...], system: System) -> Dataset | None:
    if not libraries:
        return None
    library = _joined(libraries)
    own = library.counts[:, [atomic_numbers[symbol] for symbol in system]].sum(axis=1)
    rows = np.flatnonzero(own < library.counts.sum(axis=1))
    return Dataset(library, rows) if len(rows) else None


_joined = functools.lru_cache(maxsize=2)(Library.joined)
