"""AdamW as published, or Muon for the trunk's matrices, which needs fewer steps (Jordan et al., 2024)."""

import math
from collections import defaultdict

import torch
from torch import Tensor

from made.models.maskgxt.network import Transformer
from made.models.maskgxt.settings import MaskGxtTraining

BETAS = (0.9, 0.95)
MOMENTUM = 0.95
NEWTON_SCHULZ = [(3.4445, -4.7750, 2.0315)] * 5
ADAMW_STEP_RMS = 0.2  # Muon's steps are scaled to this, so that one learning rate serves both
FINAL_RATE_SHARE = 0.05


def build(network: Transformer, settings: MaskGxtTraining) -> list[torch.optim.Optimizer]:
    matrices = {p for p in network.blocks.parameters() if p.ndim == 2 and settings.optimiser == "muon"}
    rates = {"lr": settings.learning_rate, "weight_decay": settings.weight_decay}
    adamw = torch.optim.AdamW([p for p in network.parameters() if p not in matrices], betas=BETAS, fused=True, **rates)
    return [adamw, Muon([p for p in network.parameters() if p in matrices], rates)] if matrices else [adamw]


def learning_rate(settings: MaskGxtTraining, step: int, share_done: float) -> float:
    cosine = FINAL_RATE_SHARE + (1 - FINAL_RATE_SHARE) * (1 + math.cos(math.pi * share_done)) / 2
    return settings.learning_rate * cosine * min(1, (step + 1) / (settings.warm_up_steps + 1))


class Muon(torch.optim.Optimizer):
    """torch has one, but it works in bfloat16 and a matrix at a time, which most CPUs do very slowly."""

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            momentum.lerp_(matrix.grad, 1 - MOMENTUM)
            by_shape[matrix.shape].append((matrix, matrix.grad.lerp(momentum, MOMENTUM)))
        for shape, pairs in by_shape.items():
            matrices, directions = zip(*pairs, strict=True)
            for matrix, direction in zip(matrices, orthogonalised(torch.stack(directions)), strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.sub_(direction, alpha=group["lr"] * ADAMW_STEP_RMS * math.sqrt(max(shape)))


def orthogonalised(matrices: Tensor) -> Tensor:
    """Each matrix with its singular values brought near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for a, b, c in NEWTON_SCHULZ:
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(matrices, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices
