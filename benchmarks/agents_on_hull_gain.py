"""Agents that are rewarded for hull gain, against their untrained selves and fixed rules, on unseen systems.

    python benchmarks/agents_on_hull_gain.py OUT

It makes the pools and trains three agents in OUT, and resumes. The first agent is the shipped one. The systems were
drawn at random. No two share a pair of elements, with each other or with a track. TRAINING was chosen on the validation
pool, and the table is of the test pool.
"""

import sys
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
from common import print_hardware
from scipy import stats

import made
from made.policies.agents import load_agent

SYSTEMS = {
    "training": """Cd-Ho-Mo In-P-Sm Ag-N-Pb Mo-Ni-Pt-Ru Ba-F-La Al-P-Ta Li-Na-Sc Hf-In-Pt-Se C-Sc-Ta Ge-Ru-Sm C-Co-Rh
        Mo-Pd-Se-Zn Co-Fe-Hf S-Sm-Sr C-Hf-Zr In-La-Mg-Mn Au-N-V Cl-Ir-Pd Ga-In-Na Ag-Au-La-Si Au-Mn-O Cd-Pt-Sr Ho-Nd-Si
        Fe-Ru-Si-Sr Ga-Ge-Nb As-Au-Fe Cl-Li-Sm Er-Ir-P Cl-Hf-Pb Cd-Cr-Ga-S Al-Br-Na Er-In-N K-Sb-Zr F-Hf-Ti Ba-Ga-N
        Cu-K-La-Se Bi-P-Pd As-Cd-Er As-Pb-Ta Mg-Nb-Te La-Nb-P Ho-N-Pt-Zn B-Ga-Pd Mn-Si-Sm Ge-Ho-Sr Bi-Ge-Ni Ga-Sb-Ta
        Br-Pt-Sm-Ta Cr-P-Sc As-Hf-Ho Mn-Sr-Te Ir-Mo-Te C-Cd-Ti Ca-K-N-Sc Cr-Ge-Hf Pd-Si-Zr Ge-Rh-Sc Mn-Sb-Y Au-Br-Ga
        Ca-Er-F-Pt Ge-V-W Br-Hf-Sr B-K-V Bi-N-Ti C-Fe-Mg Cd-Nd-O-Zr Ca-Sb-W As-Ca-Cu""",
    "validation": """Ca-Ir-V B-Hf-Li Al-Bi-Cl Mn-Nb-Nd-Zn Rh-Si-Y La-N-Sm Au-Na-Nb Co-Ir-Mg-N F-Ta-Y Co-La-Ru Ir-Mn-S
        Ca-Nd-P-Pb""",
    "test": """Pt-Sb-Sc Br-Mn-Sn Mn-Na-P Al-Li-Se Au-C-Er Cl-Na-Sn-Ta As-Li-Mn Ho-Ni-Se Cl-Cu-Rh Er-Mo-O Bi-Br-Er
        F-Nb-Pb-Sm Au-Rh-Sb Fe-Ge-Pd K-O-Ru Cl-Nd-W Bi-C-W C-Cu-Pb-Pd Fe-S-W B-Na-Ru C-Ca-Rb As-La-Ni Ag-Br-W Er-Pb-Si
        Au-Co-F F-K-Na-W Ag-Nd-Se K-Li-Si Ba-Si-V Br-Cu-Ir Al-K-Te Fe-Ga-Se-Zr N-Pd-Ta Cr-F-Zr Al-As-Co Cu-F-Mg N-Na-Sr
        Ag-Co-Ge-Rb As-Nd-Sr Cu-P-Rb P-Pt-W Br-Sc-Zn Ba-Ca-Ge Nd-Pd-Pt-S Br-Mg-Pb Br-Mo-Nd B-In-Sc Bi-F-Zn B-Ir-Zn
        As-Bi-Nb-Rh Ru-Sc-Se Ba-Bi-Sb Cr-Si-Zn La-Rh-S Te-V-Zn Cr-Se-Sm-Ti As-Cr-W Mg-Ni-S Hf-Sc-Si Br-Fe-Rb""",
}
POOL = {
    "oracle": {"type": "sevennet-0", "optimiser": "bfgs", "fmax": 0.05, "max_steps": 100},
    "surrogate": {"type": "sevennet-0", "max_steps": 0},
    "size": 160,
    "max_atoms": 16,
}
RULES = {"budget": 10, "candidates": 64, "reward": "hull_gain"}
TRAINING = {"steps": 200_000, "width": 32, "discount": 0.0, "learning_rate": 0.003, "batch_size": 512, "entropy": 0.003}
SEEDS = (0, 1, 2)
EPISODES = 40


def above_present_hull(column):
    """The surrogate's energy above the hull as it is now, in eV/atom, from the two squashed columns."""
    height = column["hull height"]
    return np.arctanh(np.clip(column["surrogate formation"], -0.9999, 0.9999)) - 0.5 * height / (1 - abs(height))


FIXED_RULES = {  # the highest is taken
    "lowest surrogate distance": lambda column: -column["surrogate distance"],
    "the same, at no known ratio": lambda column: -column["surrogate distance"] - 10 * column["known at ratio"],
    "lowest above the present hull": lambda column: -above_present_hull(column),
    "the same, most elements first": lambda column: 10 * column["elements"] - above_present_hull(column),
    "lowest formation energy": lambda column: -column["surrogate formation"],
    "least tried region": lambda column: -column["attempts nearby"],
    "deepest hull": lambda column: -column["hull height"],
    "largest cell": lambda column: column["atoms"],
}


def gains(env, score):
    """The mean for each system, in meV/atom."""
    rng = np.random.default_rng(0)
    totals = dict.fromkeys(env.pool.systems, 0.0)
    for system in totals:
        for episode in range(EPISODES):
            observation, _ = env.reset(seed=episode, options={"system": system})
            for _ in range(RULES["budget"]):
                scores = score(observation["actions"], observation["episode"]) + 1e-6 * rng.random(env.action_space.n)
                observation, reward, *_ = env.step(np.where(env.action_masks(), scores, -np.inf).argmax())
                totals[system] += 1000 * reward / EPISODES
    return totals


def with_interval(values):
    low, high = stats.bootstrap([values], np.mean, rng=0).confidence_interval
    return f"{values.mean():.1f} [{low:.1f}, {high:.1f}]"


def main(out):
    print_hardware()
    pools = {name: str(Path(out, f"{name}.pool")) for name in SYSTEMS}
    for name, systems in SYSTEMS.items():
        made.build_pool(systems=systems.split(), out=pools[name], workers=1, **POOL)
    env = gymnasium.make("made/Selection-v0", pool=pools["test"], **RULES).unwrapped
    found = {}
    for name, rule in FIXED_RULES.items():
        found[name] = gains(env, lambda rows, _, rule=rule: rule(dict(zip(env.columns, rows.T, strict=True))))
    made.train(
        "rl", pool=pools["training"], out=f"{out}/untrained", **RULES | TRAINING | {"steps": 1, "learning_rate": 1e-30}
    )
    found["untrained"] = gains(env, load_agent(f"{out}/untrained", "selection").logits)
    for seed in SEEDS:
        made.train("rl", pool=pools["training"], seed=seed, out=f"{out}/{seed}", **RULES | TRAINING)
        found[f"agent {seed}"] = gains(env, load_agent(f"{out}/{seed}", "selection").logits)
    table = pd.DataFrame(found)
    table["agents' mean"] = table.filter(like="agent").mean(axis=1)
    print(table.T.round(1).to_string())
    best_rule = table[list(FIXED_RULES)].mean().idxmax()
    print(f"Hull gain in meV/atom, with 95% intervals over systems. The best rule is: {best_rule}.")
    for name in table:
        leads = (f"over {other} {with_interval(table[name] - table[other])}" for other in ("untrained", best_rule))
        print(name, with_interval(table[name]), *(leads if name.startswith("agent") else ()), sep="; ")


if __name__ == "__main__":
    main(*sys.argv[1:])
