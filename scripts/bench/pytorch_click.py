"""The `click` workload, as pytorch_models.py has the others."""

import itertools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, linear

from pytorch_models import AdagradWorkload, Fields, Weights, embedding_for, linear_for
from pytorch_tables import FUSED_TABLES

LAYERS = 2  # Of each kind.


def parameters_for(weights: Weights, layer: str) -> nn.ParameterDict:
    own = {name.split(".")[1]: one for name, one in weights.items() if name.startswith(f"{layer}.")}
    return nn.ParameterDict({name: torch.empty_like(one) for name, one in own.items()})


class Click(AdagradWorkload):
    """`columns` has the rows of each id column's table. Unless fused, they are one Embedding."""

    tokens_field = "label"
    adagrad_rate = 0.01

    def __init__(
        self,
        weights: Weights,
        sparse: bool,
        padded: bool,
        columns: dict[str, int],
        fused_by: str = "",
    ) -> None:
        super().__init__()
        self.columns = columns
        self.fused = None
        if fused_by:
            tables = weights.pop("features.weight").split(list(columns.values()))
            self.fused = FUSED_TABLES[fused_by](list(tables), self.adagrad_rate, mean=False)
        else:
            self.features = embedding_for(weights, "features", sparse)
        self.crossed = parameters_for(weights, "crossed")
        self.deep = parameters_for(weights, "deep")
        self.click = linear_for(weights, "click")
        self.loss = self.dense_loss

    def compile_parts(self) -> None:
        self.loss = torch.compile(self.loss, dynamic=False)

    def prepare(self, fields: Fields, device: str) -> tuple[Any, ...]:
        ids = torch.tensor([fields[name]["ids"] for name in self.columns])
        others = sorted(fields.keys() - self.columns.keys() - {"label"})
        numbers = torch.tensor([fields[name]["numbers"] for name in others]).T.contiguous()
        labels = torch.tensor(fields["label"]["ids"], dtype=torch.float32)
        if self.fused:
            ids = self.fused.prepare(ids.flatten(), torch.arange(ids.numel() + 1))
        else:
            starts = [0, *itertools.accumulate(self.columns.values())][:-1]
            ids = (ids.T + torch.tensor(starts)).contiguous().to(device)
        return ids, numbers.to(device), labels.to(device)

    def dense_loss(self, rows: Tensor, numbers: Tensor, labels: Tensor) -> Tensor:
        x = first = torch.cat([rows, numbers], dim=1)
        for at in range(LAYERS):
            down, up, bias = (self.crossed[f"{role}_l{at}"] for role in ("down", "weight", "bias"))
            x = torch.addcmul(x, first, linear(linear(x, down), up, bias))
        for at in range(LAYERS):
            x = linear(x, self.deep[f"weight_l{at}"], self.deep[f"bias_l{at}"]).relu_()
        return binary_cross_entropy_with_logits(self.click(x).squeeze(1), labels)

    def forward(self, ids: Any, numbers: Tensor, labels: Tensor) -> Tensor:
        rows = self.fused.look_up(ids) if self.fused else self.features(ids).flatten(1)
        return self.loss(rows, numbers, labels)
