"""Objects that `copy.deepcopy` leaves as they are."""

from typing import Any, Self


class SharedByCopies:
    """For what is never altered, so that a deep copy of an episode takes milliseconds."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self
