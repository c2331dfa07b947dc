"""Sampling: from all tokens masked, fix the most confident until none is left."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from ase.geometry import cellpar_to_cell
from torch import Tensor

from made._utils import progress
from made.crystals import Crystal, geometry
from made.models.maskgxt import tokens
from made.models.maskgxt.cells import in_sampling_order
from made.models.maskgxt.network import Transformer, as_tensor
from made.models.maskgxt.settings import Decoding

FREE = tokens.MASK  # in place of a space-group token: the sample generates its own
MIN_GROUP_PROBABILITY = 0.02
GUMBEL_SCALE = 3.0
SAMPLES_BEFORE_HEATING = 8  # after these, a confident model would only repeat itself
HEATING = 1 / 16  # the rise in temperature for each further sample
MAX_TEMPERATURE = 3.0
MIN_DISTANCE = 0.4  # Å
NUDGE = 0.05  # in fractional coordinates
NUDGE_ROUNDS = 3
MIN_VOLUME_PER_ATOM = 2.0  # Å³
MIN_VOLUME = 5.0  # Å³
MIN_FLATNESS = 0.1  # volume over the product of the lengths; a Niggli cell has at least 0.7


class Request(NamedTuple):
    cell: tuple[int, ...]  # atomic numbers
    group: int  # a space-group token, or FREE
    temperature: float  # 0 is greedy


@torch.inference_mode()
def sample(
    network: Transformer,
    sets: Sequence[Sequence[np.ndarray]],
    settings: Decoding,
    rng: np.random.Generator,
    made_before: Sequence[int] | None = None,
) -> list[list[Crystal]]:
    """One crystal for each array of atomic numbers. Those of one set are polymorphs, and are made to differ.

    `made_before` says how many at the start of each set are there only to be differed from, and are left out.
    """
    cell_sets = [[tuple(in_sampling_order(numbers).tolist()) for numbers in each] for each in sets]
    stratified = settings.stratified and network.architecture.symmetry_tokens
    wanted = [cell for each in cell_sets if stratified and len(each) > 1 for cell in each]
    probabilities = _group_probabilities(network, wanted, settings.batch_size)
    requests = []
    for each, skipped in zip(cell_sets, made_before or [0] * len(sets), strict=True):
        groups = (
            stratify([probabilities[cell] for cell in each]) if stratified and len(each) > 1 else [FREE] * len(each)
        )
        kinds = list(zip(each, groups, strict=True))
        repeats = [kinds[:index].count(kinds[index]) for index in range(skipped, len(kinds))]
        requests.append(
            [Request(*kind, _temperature(n, settings.greedy)) for kind, n in zip(kinds[skipped:], repeats, strict=True)]
        )
    crystals = iter(_decoded(network, [request for each in requests for request in each], settings, rng))
    return [[next(crystals) for _ in each] for each in requests]


def _temperature(repeats: int, greedy: bool) -> float:
    if greedy and not repeats:
        return 0.0
    return min(1 + HEATING * max(repeats - SAMPLES_BEFORE_HEATING, 0), MAX_TEMPERATURE)


def stratify(probabilities: Sequence[np.ndarray]) -> list[int]:
    """A different likely space-group token for each sample, while there are any. The surest sample chooses first."""
    groups = [FREE] * len(probabilities)
    used: list[int] = []
    for index in np.argsort([-each.max() for each in probabilities], kind="stable"):
        unused = probabilities[index].copy()
        unused[used] = 0
        if not used or unused.max() >= MIN_GROUP_PROBABILITY:
            groups[index] = int(unused.argmax())
            used.append(groups[index])
    return groups


def tidied(numbers: np.ndarray, lattice: np.ndarray, fractions: np.ndarray, rng: np.random.Generator) -> Crystal:
    """A sound cell, whatever the tokens were."""
    angles = lattice[3:]
    while 1 - ((cosines := np.cos(np.radians(angles))) ** 2).sum() + 2 * cosines.prod() < MIN_FLATNESS**2:
        angles = 90 + 0.95 * (angles - 90)  # three angles near 120° enclose nothing
    cell = cellpar_to_cell([*lattice[:3], *angles])
    fractions = fractions.copy()
    for _ in range(NUDGE_ROUNDS):
        pairs = geometry.neighbours(cell, fractions @ cell, MIN_DISTANCE)[0]
        later = np.unique(pairs[:, 1])
        fractions[later] += rng.uniform(-NUDGE, NUDGE, (len(later), 3))
    shortfall = max(MIN_VOLUME_PER_ATOM * len(numbers), MIN_VOLUME) / geometry.volume(cell)
    return Crystal(numbers, cell * max(shortfall, 1) ** (1 / 3), fractions % 1)


def _decoded(
    network: Transformer, requests: Sequence[Request], settings: Decoding, rng: np.random.Generator
) -> list[Crystal]:
    groups = np.array([each.group for each in requests])
    heat = np.array([each.temperature for each in requests])
    crystals: dict[int, Crystal] = {}
    with progress("Sampling", len(requests)) as update:
        for rows, numbers in _batches([each.cell for each in requests], settings.batch_size):
            filled, offsets = _fill(network, numbers, groups[rows], heat[rows], settings.steps, rng)
            for row, padded, lattice, fractions in zip(rows, numbers, *tokens.decode(filled, offsets), strict=True):
                crystals[row] = tidied(padded[padded > 0], lattice, fractions[padded > 0], rng)
            update(len(crystals))
    return [crystals[row] for row in range(len(requests))]


def _batches(cells: Sequence[tuple[int, ...]], size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Row numbers and padded atomic numbers, with cells of like size together."""
    order = np.argsort(list(map(len, cells)), kind="stable")
    for rows in (order[start : start + size] for start in range(0, len(order), size)):
        atoms = len(cells[rows[-1]])
        yield rows, np.array([cells[row] + (0,) * (atoms - len(cells[row])) for row in rows])


def _group_probabilities(
    network: Transformer, cells: Sequence[tuple[int, ...]], batch_size: int
) -> dict[tuple[int, ...], np.ndarray]:
    distinct = list(dict.fromkeys(cells))
    device = next(network.parameters()).device
    found: dict[tuple[int, ...], np.ndarray] = {}
    for rows, numbers in _batches(distinct, batch_size):
        blank = np.full(tokens.generated(numbers, True).shape, tokens.MASK)
        states = network(*(as_tensor(array, device) for array in (numbers, blank, np.ones(len(rows)))))
        probabilities = network.space_group_head(states[:, 0]).softmax(dim=1).cpu().numpy()
        found |= {distinct[row]: each for row, each in zip(rows, probabilities, strict=True)}
    return found


def _fill(
    network: Transformer,
    numbers: np.ndarray,
    groups: np.ndarray,
    heat: np.ndarray,
    steps: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Finished tokens and their offsets."""
    device = next(network.parameters()).device
    masked = tokens.generated(numbers, network.architecture.symmetry_tokens)
    masked[:, 0] &= groups == FREE
    filled = np.full(masked.shape, tokens.MASK)
    filled[:, 0] = groups
    totals = masked.sum(axis=1)

    def states_of(rows: np.ndarray, mask_level: float) -> Tensor:
        return network(*(as_tensor(a, device) for a in (numbers[rows], filled[rows], np.full(len(rows), mask_level))))

    for step in range(steps):
        quotas = (totals * math.cos(math.pi * (step + 1) / (2 * steps))).astype(int)  # how many stay masked
        rows = np.flatnonzero(masked.sum(axis=1) > quotas)  # the others would fix nothing, so skipping them is exact
        if not len(rows):
            continue
        mask_level = 1 - step / steps
        wanted = masked[rows]
        noisy = heat[rows] > 0
        logits = network.logits(states_of(rows, mask_level), as_tensor(wanted, device))
        proposals, confidences = _propose(logits, wanted, heat[rows], rng)
        confidences[noisy] += GUMBEL_SCALE * mask_level**3 * rng.gumbel(size=confidences[noisy].shape)
        cuts = np.take_along_axis(np.sort(confidences, axis=1), quotas[rows, None], axis=1)
        fixed = wanted & (confidences >= cuts)
        filled[rows] = np.where(fixed, proposals, filled[rows])
        masked[rows] = wanted & ~fixed
    return filled, network.offsets(states_of(np.arange(len(numbers)), 0.0)).cpu().numpy()


def _propose(
    logits: tokens.Streams, wanted: np.ndarray, heat: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A value for each wanted token and its log-probability, which is infinite for the others."""
    proposals = np.zeros(wanted.shape, np.int64)
    confidences = np.full(wanted.shape, np.inf)
    for scores, at, values, certainty in zip(
        logits, *map(tokens.streams, (wanted, proposals, confidences)), strict=True
    ):
        probabilities = scores.softmax(dim=1).cpu().numpy()
        chosen = probabilities.argmax(axis=1)
        temperatures = heat[np.nonzero(at)[0]]
        drawn = temperatures > 0
        cumulative = (probabilities[drawn] ** (1 / temperatures[drawn, None])).cumsum(axis=1)
        chosen[drawn] = (cumulative < (1 - rng.random((len(cumulative), 1))) * cumulative[:, -1:]).sum(axis=1)
        values[at] = chosen
        certainty[at] = np.log(probabilities[np.arange(len(chosen)), chosen])
    return proposals, confidences
