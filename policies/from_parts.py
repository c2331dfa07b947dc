"""A policy that learns from its answers, put together from the public parts. Copy it, and change any step.

made run frontier-v2-dev 'policies=[./policies/from_parts.py:FromParts]'
"""

from made.policies import Crystal, State, parts
from made.policies.parts import edits

CANDIDATES = 40  # that the learned potential relaxes before each query


class FromParts:
    def propose(self, state: State) -> Crystal:
        if not state.memory:
            state.memory.update(sources=parts.CandidateSources(state), search=parts.LearnedSearch(state))
        sources, search = state.memory["sources"], state.memory["search"]
        while True:
            parents = parts.near_hull(state, search.energies)
            candidates = sources.draw(CANDIDATES, parents, state)  # from the library, edited, and random
            search.add(candidates | {"my edit": self.relatives(state)}, state)
            if best := search.take_best(state):  # the highest expected hull gain
                return best

    def relatives(self, state: State) -> list[Crystal]:
        """If the last result is on the hull, try another element on each of its sets of sites."""
        last = state.queries[-1] if state.queries else None
        if not last or not last.relaxed or last.e_above_hull != 0:
            return []
        sets = edits.equivalent_sites(last.relaxed)
        children = [edits.substitute(last.relaxed, sites, state.rng.choice(state.elements)) for sites in sets]
        return [child for child in children if not state.constraints.violation(child)]
