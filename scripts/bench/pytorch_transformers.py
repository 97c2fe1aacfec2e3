"""The workloads that are Transformers, as pytorch_models.py has the others."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, linear, scaled_dot_product_attention
from torch.nn.utils import rnn

from pytorch_models import (
    Fields,
    Weights,
    Workload,
    embedding_for,
    lengths_of,
    linear_for,
    sequences_of,
    softmax_loss,
)

# For each part of a block, its name in torch.nn and in `transformers`.
BLOCK_NAMES = {
    "attention_qkv_": ("self_attn.in_proj_", "attention.self.{}."),
    "attention_out_": ("self_attn.out_proj.", "attention.output.dense."),
    "attention_norm_": ("norm1.", "attention.output.LayerNorm."),
    "feed_inner_": ("linear1.", "intermediate.dense."),
    "feed_out_": ("linear2.", "output.dense."),
    "feed_norm_": ("norm2.", "output.LayerNorm."),
}


def block_weights(weights: Weights, layer: str, stack: str, is_bert: bool = False) -> Weights:
    """Takes those of a layer's blocks out of the weights, and gives them the names in `stack`."""
    renamed: Weights = {}
    for name in list(weights):
        role, _, number = name.removeprefix(f"{layer}.").rpartition("_l")
        for ours, theirs in BLOCK_NAMES.items():
            if not role.startswith(ours):
                continue
            own = f"{stack}.{number}.{role.replace(ours, theirs[is_bert])}"
            parts = ("query", "key", "value") if "{}" in own else ("",)
            renamed |= zip(map(own.format, parts), weights.pop(name).chunk(len(parts)), strict=True)
    return renamed


def stack_weights(weights: Weights) -> Weights:
    """With the pre-norm layer `states` as torch.nn's encoder, and its `positions` beside that."""
    own = block_weights(weights, "states", "states.layers")
    own["positions"] = weights.pop("states.positions")
    return own | {name.replace("final_norm_", "norm."): one for name, one in weights.items()}


def blocks_for(weights: Weights, layer: str, heads: int, **options: Any) -> nn.TransformerEncoder:
    inner, width = weights[f"{layer}.feed_inner_weight_l0"].shape
    count = sum(name.startswith(f"{layer}.feed_inner_weight") for name in weights)
    block = nn.TransformerEncoderLayer(width, heads, inner, 0, "gelu", batch_first=True, **options)
    last = nn.LayerNorm(width) if block.norm_first else None
    return nn.TransformerEncoder(block, count, last, enable_nested_tensor=False)


def pad(field: Fields, ids: str = "ids") -> tuple[Tensor, Tensor, Tensor]:
    """A row of ids for each example, which of them are real, and the flat places of those."""
    lengths = torch.tensor(lengths_of(field))
    padded = rnn.pad_sequence(sequences_of(field, range(len(lengths)), ids), batch_first=True)
    is_real = torch.arange(padded.shape[1]) < lengths.unsqueeze(1)
    return padded, is_real, is_real.flatten().nonzero().flatten()


def run_unpadded(
    block: Any, x: Tensor, is_real: Tensor, places: Tensor, causal: bool = False
) -> Tensor:
    """On the real tokens' rows. Only the attention itself sees any padding."""

    def attend(rows: Tensor) -> Tensor:
        own = block.self_attn
        packed = linear(rows, own.in_proj_weight, own.in_proj_bias)
        spread = packed.new_zeros(is_real.numel(), packed.shape[1]).index_copy_(0, places, packed)
        heads = spread.view(*is_real.shape, 3, own.num_heads, -1).permute(2, 0, 3, 1, 4)
        mask = None if causal else is_real[:, None, None]
        mixed = scaled_dot_product_attention(*heads, attn_mask=mask, is_causal=causal)
        return own.out_proj(mixed.transpose(1, 2).reshape(len(spread), -1).index_select(0, places))

    def feed(rows: Tensor) -> Tensor:
        return block.linear2(gelu(block.linear1(rows)))

    for part, norm in ((attend, block.norm1), (feed, block.norm2)):
        x = x + part(norm(x)) if block.norm_first else norm(x + part(x))
    return x


class MeanClassifier(Workload):
    """A softmax over the mean of an encoder's rows."""

    def __init__(self, weights: Weights, padded: bool) -> None:
        super().__init__()
        self.label = linear_for(weights, "label")
        self.padded = padded

    def encode_padded(self, ids: Tensor, is_real: Tensor) -> Tensor:
        raise NotImplementedError

    def encode_rows(self, ids: Tensor, positions: Tensor, *padding: Tensor) -> Tensor:
        raise NotImplementedError

    def compile_parts(self) -> None:
        self.compile(dynamic=True)

    def prepare(self, fields: Fields, device: str) -> tuple[Any, ...]:
        ids, is_real, places = pad(fields["text"])
        lengths = is_real.sum(1, keepdim=True)
        batch = ids, is_real, places, lengths, torch.tensor(fields["label"]["ids"])
        return tuple(part.to(device) for part in batch)

    def forward(
        self, ids: Tensor, is_real: Tensor, places: Tensor, lengths: Tensor, labels: Tensor
    ) -> Tensor:
        longest = ids.shape[1]
        if self.padded:
            sums = (self.encode_padded(ids, is_real) * is_real.unsqueeze(2)).sum(1)
        else:
            x = self.encode_rows(ids.flatten()[places], places % longest, is_real, places)
            sums = x.new_zeros(len(ids), x.shape[1]).index_add(0, places // longest, x)
        return softmax_loss(self.label, sums / lengths, labels)


class Encoder(MeanClassifier):
    """Padded, it is torch.nn's own."""

    def __init__(self, weights: Weights, sparse: bool, padded: bool) -> None:
        super().__init__(weights, padded)
        self.words = embedding_for(weights, "words", sparse)
        self.positions = nn.Parameter(torch.empty_like(weights["states.positions"]))
        self.states = blocks_for(weights, "states", heads=4, norm_first=True)

    def own_weights(self, weights: Weights) -> Weights:
        return stack_weights(weights)

    def encode_padded(self, ids: Tensor, is_real: Tensor) -> Tensor:
        return self.states(self.words(ids) + self.positions[: ids.shape[1]], None, ~is_real)

    def encode_rows(self, ids: Tensor, positions: Tensor, *padding: Tensor) -> Tensor:
        x = self.words(ids) + self.positions.index_select(0, positions)
        for block in self.states.layers:
            x = run_unpadded(block, x, *padding)
        return self.states.norm(x)


class Finetune(MeanClassifier):
    """Padded, it is the BertModel of `transformers`."""

    adam_rate = 0.0001
    HEADS = 12
    EPSILON = 1e-12
    EMBEDDINGS = (
        ("words", "word_embeddings.weight"),
        ("positions", "position_embeddings.weight"),
        ("types", "token_type_embeddings.weight"),
        ("norm_weight", "LayerNorm.weight"),
        ("norm_bias", "LayerNorm.bias"),
    )

    def __init__(self, weights: Weights, sparse: bool, padded: bool) -> None:
        super().__init__(weights, padded)
        inner, width = weights["encoder.feed_inner_weight_l0"].shape
        if padded:
            from transformers import BertConfig, BertModel

            layers = sum(name.startswith("encoder.feed_inner_weight") for name in weights)
            config = BertConfig(
                vocab_size=len(weights["encoder.words"]),
                hidden_size=width,
                num_hidden_layers=layers,
                num_attention_heads=self.HEADS,
                intermediate_size=inner,
                hidden_dropout_prob=0,
                attention_probs_dropout_prob=0,
            )
            self.bert = BertModel(config, add_pooling_layer=False)
        else:
            self.bert = nn.Module()
            self.bert.embeddings = nn.ModuleDict({"LayerNorm": nn.LayerNorm(width, self.EPSILON)})
            for ours, theirs in self.EMBEDDINGS[:3]:
                table = nn.Embedding(*weights[f"encoder.{ours}"].shape)
                self.bert.embeddings[theirs.removesuffix(".weight")] = table
            self.bert.encoder = blocks_for(
                weights, "encoder", self.HEADS, layer_norm_eps=self.EPSILON
            )
        self.bert.embeddings.word_embeddings.sparse = sparse

    def own_weights(self, weights: Weights) -> Weights:
        stack = "bert.encoder.layer" if self.padded else "bert.encoder.layers"
        own = block_weights(weights, "encoder", stack, is_bert=self.padded)
        for ours, theirs in self.EMBEDDINGS:
            own[f"bert.embeddings.{theirs}"] = weights[f"encoder.{ours}"]
        return own | {name: one for name, one in weights.items() if name.startswith("label.")}

    def encode_padded(self, ids: Tensor, is_real: Tensor) -> Tensor:
        return self.bert(ids, is_real).last_hidden_state

    def encode_rows(self, ids: Tensor, positions: Tensor, *padding: Tensor) -> Tensor:
        tables = self.bert.embeddings
        x = tables.word_embeddings(ids) + tables.position_embeddings(positions)
        x = tables.LayerNorm(x + tables.token_type_embeddings.weight[0])
        for block in self.bert.encoder.layers:
            x = run_unpadded(block, x, *padding)
        return x
