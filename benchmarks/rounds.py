"""How much sooner the same 50 random cells are answered when two helper processes share each round."""

from statistics import median

from common import print_hardware, timed

import made
from made.envs import DiscoveryEnv

TURNS = 5


def play(env: DiscoveryEnv) -> None:
    policy = made.policies.load("random")
    env.reset(seed=0)
    while env.state.budget_left:
        env.step(policy.propose(env.state))


if __name__ == "__main__":
    print_hardware()
    envs = {batch: DiscoveryEnv("Mg-Sn-Sr", known="elements", batch=batch, workers=2) for batch in (1, 5, 10)}
    # In turns, so that the machine's drift falls on all alike. The first turn starts the helpers.
    first, *turns = [{batch: timed(play, env)[1] for batch, env in envs.items()} for _ in range(1 + TURNS)]
    for batch, env in envs.items():
        env.close()
        low, *_, high = ratios = sorted(turn[1] / turn[batch] for turn in turns)
        print(f"batch={batch}: {median(ratios):.2f} times as fast ({low:.2f}-{high:.2f}); first {first[batch]:.1f} s")
