"""The `sasrec` workload, as pytorch_models.py has the others."""

import itertools
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from pytorch_models import Fields, Weights, Workload, embedding_for
from pytorch_transformers import blocks_for, pad, run_unpadded, stack_weights
from sampled_classes import chance_of, draw_classes

SAMPLES = 256


class Sasrec(Workload):
    """Padded, its blocks are torch.nn's own. In both forms the head scores only the real rows."""

    tokens_field = targets_field = "items"

    def __init__(self, weights: Weights, sparse: bool, padded: bool) -> None:
        super().__init__()
        self.history = embedding_for(weights, "history", sparse)
        self.positions = nn.Parameter(torch.empty_like(weights["states.positions"]))
        self.states = blocks_for(weights, "states", heads=2, norm_first=True)
        self.padded = padded
        self.steps = itertools.count(1)
        self.loss = self.dense_loss

    def own_weights(self, weights: Weights) -> Weights:
        return stack_weights(weights)

    def compile_parts(self) -> None:
        self.loss = torch.compile(self.loss, dynamic=True)

    def prepare(self, fields: Fields, device: str) -> tuple[Any, ...]:
        """All rows come from one lookup, so that the table has one gradient."""
        previous, is_real, places = pad(fields["items"], "previous")
        inputs = previous.flatten() if self.padded else previous.flatten()[places]
        classes = self.history.num_embeddings
        drawn = draw_classes(SAMPLES, classes, next(self.steps))
        corrections = torch.tensor([-math.log(SAMPLES * chance_of(one, classes)) for one in drawn])
        targets, samples, corrections, inputs, is_real, places = (
            torch.as_tensor(part, device=device)
            for part in (fields["items"]["ids"], drawn, corrections, inputs, is_real, places)
        )
        corrections = torch.where(targets.unsqueeze(1) == samples, -torch.inf, corrections)
        return torch.cat([inputs, targets, samples]), corrections, is_real, places

    def encode(self, x: Tensor, is_real: Tensor, places: Tensor) -> Tensor:
        """Padding comes last, so causal attention needs no mask for it."""
        examples, longest = is_real.shape
        if self.padded:
            x = x.view(examples, longest, -1) + self.positions[:longest]
            later = nn.Transformer.generate_square_subsequent_mask(longest, x.device)
            return self.states(x, later, is_causal=True).flatten(0, 1).index_select(0, places)
        x = x + self.positions.index_select(0, places % longest)
        for block in self.states.layers:
            x = run_unpadded(block, x, is_real, places, causal=True)
        return self.states.norm(x)

    def dense_loss(
        self, rows: Tensor, corrections: Tensor, is_real: Tensor, places: Tensor
    ) -> Tensor:
        tokens = len(places)
        inputs, targets, samples = rows.split([len(rows) - tokens - SAMPLES, tokens, SAMPLES])
        x = self.encode(inputs, is_real, places)
        logits = [(x * targets).sum(1, keepdim=True), torch.addmm(corrections, x, samples.T)]
        return cross_entropy(torch.cat(logits, dim=1), torch.zeros_like(places))

    def forward(self, ids: Tensor, *others: Tensor) -> Tensor:
        return self.loss(self.history(ids), *others)
