"""The transformer: one position for the space group, six for the lattice and one for each atom."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from made.crystals import elements
from made.models.maskgxt.settings import Architecture
from made.models.maskgxt.tokens import BINS, CELL_TOKENS, VOCABULARIES, Streams, streams

ELEMENTS = 96  # atomic numbers up to 95, and 0 for padding
LOG_SCALE_RANGE = (-2.0, 3.5)


class Transformer(nn.Module):
    def __init__(self, architecture: Architecture, dropout: float = 0.0) -> None:
        super().__init__()
        self.architecture = architecture
        width = architecture.width
        self.embedding = Embedding(architecture)
        self.blocks = nn.ModuleList(
            TransformerBlock(width, architecture.heads, dropout) for _ in range(architecture.layers)
        )
        self.norm = nn.LayerNorm(width)
        self.space_group_head = nn.Linear(width, VOCABULARIES.space_group)
        self.lattice_head = nn.Linear(width, BINS)
        self.coordinate_head = nn.Linear(width, 3 * BINS)
        self.wyckoff_head = nn.Linear(width, VOCABULARIES.wyckoff)
        self.lattice_offset_head = nn.Linear(width, 1)
        self.coordinate_offset_head = nn.Linear(width, 3)

    def forward(self, numbers: Tensor, tokens: Tensor, mask_level: Tensor) -> Tensor:
        """The state of each position, from which `logits` and `offsets` are read."""
        states = self.embedding(numbers, tokens, mask_level)
        is_real = functional.pad(numbers > 0, (CELL_TOKENS, 0), value=True)[:, None, None]
        for block in self.blocks:
            states = block(states, is_real)
        return self.norm(states)

    def logits(self, states: Tensor, wanted: Tensor) -> Streams:
        """For each stream, a row of logits for each wanted token. The Wyckoff head is too large to run everywhere."""
        at = streams(wanted)
        atoms = states[:, CELL_TOKENS:]
        return Streams(
            self.space_group_head(states[:, :1][at.space_group]),
            self.lattice_head(states[:, 1:CELL_TOKENS][at.lattice]),
            self.coordinate_head(atoms).view(len(states), -1, BINS)[at.coordinates],
            self.wyckoff_head(atoms[at.wyckoff]),
        )

    def offsets(self, states: Tensor) -> Tensor:
        lattice = self.lattice_offset_head(states[:, 1:CELL_TOKENS]).flatten(1)
        coordinates = self.coordinate_offset_head(states[:, CELL_TOKENS:]).flatten(1)
        return 0.5 * torch.cat([lattice, coordinates], dim=1).tanh() * self.architecture.offsets


class Embedding(nn.Module):
    """Row 0 of each token table is the mask."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        width = architecture.width
        atoms = architecture.max_atoms
        self.space_group = nn.Embedding(1 + VOCABULARIES.space_group, width)
        self.bins = nn.Embedding(1 + BINS, width)
        self.wyckoff = nn.Embedding(1 + VOCABULARIES.wyckoff, width)
        self.element = nn.Embedding(ELEMENTS, width)
        self.lattice_place = nn.Embedding(6, width)
        self.axis = nn.Embedding(3, width)
        self.atom = nn.Linear(5 * width, width)
        self.mask_level = nn.Linear(width, width)
        self.register_buffer("frequencies", 2 * math.pi * 10000 ** -torch.linspace(0, 1, width // 2), persistent=False)
        if architecture.slots:
            self.run = nn.Embedding(atoms, width)
            self.place_in_run = nn.Embedding(atoms, width)
        if architecture.composition_features:
            # Stored with the weights, which must not depend on the version of the tables.
            self.register_buffer("periodic_table", torch.tensor(elements.features()[:ELEMENTS], dtype=torch.float32))
            self.chemistry = nn.Linear(self.periodic_table.shape[1], width, bias=False)
            self.run_length = nn.Embedding(1 + atoms, width)
            self.cell_size = nn.Embedding(1 + atoms, width)
            nn.init.normal_(self.chemistry.weight, std=0.5)
            nn.init.normal_(self.element.weight, std=0.1)
            slots = [self.run, self.place_in_run] if architecture.slots else []
            for table in (self.run_length, self.cell_size, *slots):
                nn.init.normal_(table.weight, std=0.4)
        if architecture.fourier_bins:
            harmonics = 1 + torch.arange(width) // 2 % (BINS // 8)
            phases = 2 * math.pi * (torch.arange(BINS)[:, None] * harmonics / BINS + torch.rand(width))
            self.bins.weight.data[1:] = math.sqrt(2) * phases.cos()

    def forward(self, numbers: Tensor, tokens: Tensor, mask_level: Tensor) -> Tensor:
        rows = streams(tokens + 1)
        table = self.element.weight
        if self.architecture.composition_features:
            table = table + self.chemistry(self.periodic_table)
        coordinates = self.bins(rows.coordinates.unflatten(1, (-1, 3))) + self.axis.weight
        parts = [coordinates.flatten(2), functional.embedding(numbers, table), self.wyckoff(rows.wyckoff)]
        atoms = self.atom(torch.cat(parts, dim=2))

        alike = numbers[:, :, None] == numbers[:, None, :]
        if self.architecture.slots:
            places = alike.tril().sum(dim=2) - 1
            atoms = atoms + self.run((places == 0).cumsum(dim=1) - 1) + self.place_in_run(places)
        angles = mask_level[:, None] * self.frequencies
        everywhere = self.mask_level(functional.silu(torch.cat([angles.sin(), angles.cos()], dim=1)))
        if self.architecture.composition_features:
            atoms = atoms + self.run_length(alike.sum(dim=2))
            everywhere = everywhere + self.cell_size((numbers > 0).sum(dim=1))

        lattice = self.bins(rows.lattice) + self.lattice_place.weight
        return torch.cat([self.space_group(rows.space_group), lattice, atoms], dim=1) + everywhere[:, None]


class TransformerBlock(nn.Module):
    """Attention with normalised queries and keys, then a SwiGLU layer."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.dropout = dropout
        hidden = 32 * math.ceil(8 * width / 3 / 32)
        self.attention_norm = nn.LayerNorm(width)
        self.feed_norm = nn.LayerNorm(width)
        self.query_key_value = nn.Linear(width, 3 * width)
        self.attention_out = nn.Linear(width, width)
        self.log_scale = nn.Parameter(torch.full((heads,), 0.5 * math.log(width / heads)))
        self.gate_and_value = nn.Linear(width, 2 * hidden, bias=False)
        self.feed_out = nn.Linear(hidden, width, bias=False)

    def forward(self, states: Tensor, is_real: Tensor) -> Tensor:
        projected = self.query_key_value(self.attention_norm(states)).unflatten(2, (3, self.heads, -1))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)
        scale = self.log_scale.clamp(*LOG_SCALE_RANGE).exp()[:, None, None]
        attended = functional.scaled_dot_product_attention(
            _unit(queries, scale), _unit(keys), values, is_real, self.dropout * self.training, scale=1.0
        )
        states = states + self.attention_out(attended.transpose(1, 2).flatten(2))
        gates, values = self.gate_and_value(self.feed_norm(states)).chunk(2, dim=2)
        return states + self.feed_out(functional.silu(gates) * values)


def _unit(vectors: Tensor, length: Tensor | float = 1.0) -> Tensor:
    return vectors * (length * (vectors.square().sum(dim=-1, keepdim=True) + 1e-12).rsqrt()).to(vectors.dtype)


def as_tensor(array: np.ndarray, device: Any) -> Tensor:
    return torch.tensor(array, dtype=torch.float32 if array.dtype.kind == "f" else None, device=device)
