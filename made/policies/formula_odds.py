"""The formula prior in an episode, where the known set says which subsystems have been searched already."""

import numpy as np

from made.crystals import FormulaSpace, formulas_up_to
from made.episodes import State
from made.models import formula_prior

KNOWN_SUBSYSTEM_ODDS = 0.15  # where the known set has a compound of those very elements, it likely has the best ones
ODDS_BY_ELEMENTS = {2: 1.0, 3: 1.0, 4: 0.6}
ODDS_OF_MORE_ELEMENTS = 0.02
MAX_SCORED = 50_000  # formulas; of more, the small cells with the fewest elements, then the simplest ratios


def searched_formulas(state: State) -> FormulaSpace:
    """SMACT refuses many real compounds, such as metallic silicides. The prior knows better."""
    return state.formulas if state.constraints else formulas_up_to(state.elements, state.max_atoms)


def searched_size(state: State) -> int:
    """Compounds of up to this many elements have been searched for already: 0 unless a database is known."""
    return max(len(each.crystal.amounts) for each in state.known) if state.library.dataset else 0


def formula_log_odds(state: State, space: FormulaSpace) -> np.ndarray:
    """Say how likely each formula is to be that of a real primitive cell which is not yet known.

    Args:
        state: The present one. Subsystems that its known set has searched are less likely.
        space: The formulas, such as `state.formulas`.

    Returns:
        The logarithm of each one's odds, from the prior over formulas.

    Examples:
        >>> state = env.unwrapped.state
        >>> formula_log_odds(state, state.formulas).shape == (len(state.formulas),)
        True
    """
    is_present = space.counts > 0
    sizes = is_present.sum(axis=1)
    atoms = space.counts.sum(axis=1)
    is_large = atoms > formula_prior.MAX_COUNT
    rank = np.where(is_large, len(space.elements) + atoms // np.gcd.reduce(space.counts, axis=1), sizes)
    scored = np.sort(np.lexsort((atoms, rank))[:MAX_SCORED])
    odds = np.full(len(space), np.inf)
    # The prior never saw large cells, so they are only ranked among themselves.
    for rows in (scored[~is_large[scored]], scored[is_large[scored]]):
        odds[rows] = formula_prior.log_odds(space[rows])
    odds[np.isinf(odds)] = odds.min()
    odds += np.log([ODDS_BY_ELEMENTS.get(size, ODDS_OF_MORE_ELEMENTS) for size in range(sizes.max() + 1)])[sizes]
    bits = 1 << np.arange(len(space.elements))
    if state.library.dataset:  # a database, and not a few prototypes
        odds[np.isin(is_present @ bits, (state.hull.fractions[: len(state.known)] > 0) @ bits)] += np.log(
            KNOWN_SUBSYSTEM_ODDS
        )
    return odds
