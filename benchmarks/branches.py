"""The time to branch an episode of 50 queries on a ternary, by `copy.deepcopy` and by pickling."""

import copy
import pickle
import timeit

import gymnasium
from common import print_hardware

import made

print_hardware()
live = gymnasium.make("made/Discovery-v0", system="Mg-Sn-Sr", oracle="sevennet-0")
replayed = gymnasium.make("made/Selection-v0", pool="quickstart", system="Sm-Y-Zr")
policy = made.policies.load("template", generator={"size": 64})
for env in (live, replayed):
    env.reset(seed=0)
    for _ in range(25):
        env.step(policy.propose(env.unwrapped.state) if env is live else 0)
    env.unwrapped.state.memory.clear()  # the policy's, not the environment's
    ways = {"deepcopy": copy.deepcopy, "pickle": lambda each: pickle.loads(pickle.dumps(each))}
    for name, branch in ways.items():
        seconds = min(timeit.repeat(lambda branch=branch, env=env: branch(env.unwrapped), number=10, repeat=5)) / 10
        print(f"{env.spec.id}, after 25 queries, {name}: {1000 * seconds:.1f} ms")
