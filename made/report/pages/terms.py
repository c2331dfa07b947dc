"""The words of the pages, each explained where it appears. docs/scoring.md has the full definitions."""

TERMS = {
    "Query": "one structure that a policy submits, and that the oracle (the run's potential or DFT) relaxes.",
    "Episode": "one search of one chemical system, on a fixed budget of queries.",
    "Hull": "the lowest energy of any mixture of the crystals so far, at each composition. A crystal on it is stable.",
    "Discovery": "a converged compound within the tolerance of the hull, that is neither known nor a repeat.",
    "Gap closed": "how far a policy lowered the hull, as a share of the way to the hull of a hidden reference.",
    "Gap area": "the mean of gap closed over the queries, so it rewards closing it early.",
    "Hull gain": "how far a policy's new crystals lowered the hull, averaged over all compositions, in eV/atom.",
    "Recall": "the share of the reference's stable compounds, its targets, that were found.",
    "Unseen": "recall among the targets whose formulas the policy's generators were not trained on.",
    "mSUN": "discoveries per query. Crystals just above the hull count, so it can be high while the hull stays put.",
    "AUDC": "the area under the curve of discoveries, from 0 to 1. It rewards finding them early.",
    "AF": "the acceleration factor: how many times sooner than the baseline a policy makes the same discoveries.",
    "EF": "the enhancement factor: how many times the baseline's discoveries a policy makes.",
    "Found": "the discoveries of an episode that are still within the tolerance at its end.",
    "New framework": "a discovery that matches no known crystal of its system even with the elements ignored.",
    "New type": "a discovery whose structure type is not among the templates.",
    "Brackets": "the 95% interval of a mean, over systems. It needs three episodes.",
    "Verdict": "whether a difference on the same episodes is more than luck. It is corrected for the number of "
    "pairs of policies and the brackets are not, so they can exclude zero without a verdict.",
    "Corrected p": "the chance of so large a difference between equal policies, allowing for the number of pairs.",
    "Surrogate": "a cheaper potential that a policy may consult. A force call is one geometry put to it.",
    "Statuses": "ok is converged; unconverged hit the step limit; invalid could not be submitted; collapsed and "
    "exploded are not plausible solids; error is the calculator's.",
    "Fallbacks": "queries for which a language model gave no usable reply, so that a default was taken.",
    "Hypervolume": "the room between the property targets and an episode's Pareto front, its best trade-offs.",
    "Pooled hull": "the hull of the known crystals and of every result of every episode on that system.",
}
