"""PPO in one file, with none of MADE's training code. It trains on a replay pool and is compared with the baselines.

python examples/ppo.py [ROUNDS]
"""

import sys

import gymnasium
import numpy as np
import torch

import made

BUDGET = 20
EPISODES_PER_ROUND = 16
CLIP = 0.2


class Agent(torch.nn.Module):
    """One small network scores each candidate's row, and another estimates the discoveries still to come."""

    def __init__(self, space: gymnasium.spaces.Dict) -> None:
        super().__init__()
        self.actor = layers(space["actions"].shape[1])
        self.critic = layers(space["episode"].shape[0])

    def odds(self, actions: torch.Tensor, masks: torch.Tensor) -> torch.distributions.Categorical:
        return torch.distributions.Categorical(logits=self.actor(actions)[..., 0].masked_fill(~masks, -1e9))

    def forward(self, observation: dict, mask: np.ndarray) -> int:
        return int(self.odds(torch.as_tensor(observation["actions"]), torch.as_tensor(mask)).mode)


def layers(inputs: int) -> torch.nn.Module:
    return torch.nn.Sequential(torch.nn.Linear(inputs, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))


def play(env: gymnasium.Env, agent: Agent) -> list[tuple]:
    """One episode, as a row for each step: what was seen, what was done, and the discounted return."""
    observation, _ = env.reset()
    steps = []
    rewards = []
    for _ in range(BUDGET):
        mask = env.unwrapped.action_masks()
        odds = agent.odds(torch.as_tensor(observation["actions"]), torch.as_tensor(mask))
        action = odds.sample()
        steps.append((observation["actions"], observation["episode"], mask, int(action), odds.log_prob(action).item()))
        observation, reward, *_ = env.step(int(action))
        rewards.append(reward)
    returns = [sum(0.5**later * reward for later, reward in enumerate(rewards[step:])) for step in range(BUDGET)]
    return [(*step, value) for step, value in zip(steps, returns, strict=True)]


def train(env: gymnasium.Env, rounds: int) -> Agent:
    agent = Agent(env.observation_space)
    optimiser = torch.optim.Adam(agent.parameters(), lr=0.01)
    for number in range(rounds):
        steps = [step for _ in range(EPISODES_PER_ROUND) for step in play(env, agent)]
        rows, overall, masks, actions, old, returns = (torch.as_tensor(np.array(x)) for x in zip(*steps, strict=True))
        advantages = returns - agent.critic(overall)[:, 0].detach()
        for _ in range(8):
            ratios = (agent.odds(rows, masks).log_prob(actions) - old).exp()
            gains = torch.minimum(ratios * advantages, ratios.clamp(1 - CLIP, 1 + CLIP) * advantages)
            optimiser.zero_grad()
            ((agent.critic(overall)[:, 0] - returns).square().mean() - gains.mean()).backward()
            optimiser.step()
        print(f"Round {number + 1}: mean return {returns.mean():.2f}")
    return agent


torch.manual_seed(0)
env = gymnasium.make("made/Selection-v0", pool="quickstart", budget=BUDGET)
env.reset(seed=0)
agent = train(env, int(sys.argv[1]) if sys.argv[1:] else 20)

# Either record the episodes of your own loop ...
recorded = made.envs.RecordEpisodes(env, "results/ppo-loop", policy="ppo-sampling")
for _ in range(10):
    play(recorded, agent)

# ... or let a sweep play the agent, on the same episodes as the baselines.
policies = [made.rl.as_policy(agent, env, "ppo"), "random"]
made.run(pool="quickstart", policies=policies, budget=BUDGET, episodes=1, workers=1, out="results/ppo")
print(made.load_results("results/ppo", "results/ppo-loop"))
