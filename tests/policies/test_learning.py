"""Policies whose surrogate is learned from the answers."""

import numpy as np
import pytest
from ase.build import bulk
from helpers import EMT, outcomes, rattled, started

import made
from made import records

pytestmark = pytest.mark.slow

LEARNING = EMT | {"systems": "Al-Au-Ni", "max_atoms": 8, "path_frames": 6, "surrogate_budget": 0, "launcher": "debug"}
SEARCH = {"type": "hull-search", "learned_relaxations": 300}


def test_hull_search_learns_to_foresee_the_answers_and_resumes_with_the_same_queries(tmp_path):
    keys = LEARNING | {"budget": 20, "policies": [SEARCH], "blind": True, "out": tmp_path}
    made.run(**keys)
    errors = {}
    for record in map(records.read, records.record_paths(tmp_path)):
        assert sum(cost.surrogate_force_calls for cost in record.costs) == 0
        assert sum(cost.notes["learned force calls"] for cost in record.costs) > 1000
        late = zip(record.queries[12:], record.costs[12:], strict=True)
        errors[record.header.policy] = np.median(
            [abs(q.formation_energy_per_atom - cost.estimated_formation_energy) for q, cost in late if q.relaxed]
        )
    assert errors["hull-search"] < errors["hull-search (blind)"] / 4

    whole = outcomes(tmp_path)
    path = records.record_path(tmp_path, "hull-search", "Al-Au-Ni", 0)
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:12]))
    made.run(**keys)
    assert outcomes(tmp_path).equals(whole)


@pytest.mark.parametrize(
    "policy",
    [
        {"generator": "template", "candidates_per_formula": 4, "selector": {"type": "surrogate", "oracle": "learned"}},
        {"generator": "mutate", "selector": {"type": "hull-gain", "oracle": "learned"}},
        {"type": "adaptive", "oracle": "learned", "generators": ["template"], "first_searches": 1, "relaxations": 3},
        {"type": "template-agent", "selector": {"oracle": "learned"}},
    ],
    ids=["surrogate", "hull-gain", "adaptive", "agent"],
)
def test_every_part_that_takes_a_surrogate_takes_a_learned_one(policy, tmp_path):
    made.run(**LEARNING, policies=[policy], surrogate="sevennet-0", out=tmp_path)
    (record,) = map(records.read, records.record_paths(tmp_path))
    assert all(query.relaxed for query in record.queries)
    assert all(cost.notes["learned force calls"] and not cost.surrogate_force_calls for cost in record.costs)


def test_under_pressure_the_estimates_are_enthalpies():
    """At 20 GPa the work is about 1.3 eV/atom, so an estimate without it would be far below the hull."""

    def nickel_with_one_aluminium(size):
        atoms = bulk("Ni", a=3.45) * size
        atoms.symbols[0] = "Al"
        return atoms

    env = started(oracle="emt", known="elements", path_frames=6, pressure=20, budget=3)
    for size in ((2, 2, 2), (2, 2, 4)):
        env.step(rattled(nickel_with_one_aluminium(size), 0.1, 0.03))
    search = made.policies.parts.LearnedSearch(env.state)
    search.add({"mine": [made.policies.Crystal.of(new := nickel_with_one_aluminium((2, 2, 3)))]}, env.state)
    (candidate,) = search.candidates
    assert candidate.trust > 0.8 and abs(env.step(new)[-1]["energy_per_atom"] - candidate.energy) < 0.02


def test_a_learned_correction_spends_the_calls_of_its_base(tmp_path):
    policy = SEARCH | {"oracle": {"type": "learned", "base": "emt"}}
    made.run(**LEARNING | {"surrogate_budget": 150}, policies=[policy], out=tmp_path)
    (record,) = map(records.read, records.record_paths(tmp_path))
    assert 100 < sum(cost.surrogate_force_calls for cost in record.costs) <= 150
    assert all(query.relaxed for query in record.queries)
