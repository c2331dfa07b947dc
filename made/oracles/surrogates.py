"""Loading a surrogate, so that its hull is corrected as the oracle's is."""

from typing import Any

from made._utils import notice_once
from made.oracles.oracle import Oracle, load


def load_surrogate(surrogate: object, corrections: str | None, **settings: Any) -> Oracle:
    """With the oracle's `corrections`. Without them, it would rank oxides and halides on a hull of another shape."""
    loaded = load(surrogate, **settings)
    if not corrections or not loaded.is_live or loaded.settings.model == "chgnet":  # it learned corrected energies
        return loaded
    if reason := loaded.settings.why_not_correctable:
        notice_once(
            f"Warning: the oracle has corrections={corrections} and the surrogate {loaded.name} cannot ({reason}), "
            "so it may rank poorly. Use sevennet-0 as the surrogate."
        )
        return loaded
    return load(loaded, corrections=corrections)
