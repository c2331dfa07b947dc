"""Edits of the best crystals, ranked by a potential that is fitted to the answers so far."""

from typing import Any

import made


class Policy:
    def __init__(self) -> None:
        self.pipeline = made.policies.load(
            {"generator": "mutate", "selector": {"type": "hull-gain", "oracle": "learned"}}
        )

    def propose(self, state: made.envs.State) -> Any:
        return self.pipeline.propose(state)
