"""The benchmark workloads in PyTorch, with the names that Troupe gives their parameters.

A model takes its sizes from the weights. `prepare` does all that can be done to a batch before the
clock starts, and `forward` gives its loss.
"""

import itertools
import json
import mmap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear
from torch.nn.utils import rnn

from pytorch_tables import FUSED_TABLES

Weights = dict[str, Tensor]
Fields = dict[str, Any]  # A batch, as print_batches writes it.
IGNORED = -100


def map_weights(path: Path) -> Weights:
    """A safetensors file of float32. It leaves memory with the last of its tensors."""
    with path.open("rb") as file:
        data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    start = 8 + int.from_bytes(data[:8], "little")
    weights = {}
    header = json.loads(bytes(data[8:start]))
    header.pop("__metadata__", None)
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        flat = torch.frombuffer(data[start + begin : start + end], dtype=torch.float32)
        weights[name] = flat.view(entry["shape"])
    return weights


def embedding_for(weights: Weights, name: str, sparse: bool) -> nn.Embedding:
    return nn.Embedding(*weights[f"{name}.weight"].shape, sparse=sparse)


def linear_for(weights: Weights, name: str) -> nn.Linear:
    outputs, inputs = weights[f"{name}.weight"].shape
    return nn.Linear(inputs, outputs)


def recurrent_for(weights: Weights, name: str, kind: type[nn.RNNBase]) -> nn.RNNBase:
    inputs, hidden = (weights[f"{name}.weight_{side}_l0"].shape[1] for side in ("ih", "hh"))
    layers = next(n for n in itertools.count() if f"{name}.weight_hh_l{n}" not in weights)
    return kind(inputs, hidden, layers, bidirectional=f"{name}.weight_hh_l0_reverse" in weights)


def lengths_of(field: Fields) -> list[int]:
    return [end - start for start, end in itertools.pairwise(field["offsets"][0])]


def longest_first(field: Fields) -> list[int]:
    lengths = lengths_of(field)
    return sorted(range(len(lengths)), key=lambda example: -lengths[example])


def sequences_of(field: Fields, order: Iterable[int], ids: str = "ids") -> list[Tensor]:
    sequences = torch.tensor(field[ids]).split(lengths_of(field))
    return [sequences[example] for example in order]


def lay_out(targets: list[Tensor], padded: bool) -> Tensor:
    """Position by position, as the rows of states are."""
    if padded:
        return rnn.pad_sequence(targets, padding_value=IGNORED).flatten()
    return rnn.pack_sequence(targets).data


class Texts:
    """Sequences, the longest first, on a device."""

    def __init__(self, texts: list[Tensor], device: str) -> None:
        lengths = torch.tensor([len(text) for text in texts])
        self.packed = rnn.pack_sequence(texts).to(device)
        self.padded = rnn.pad_sequence(texts).to(device)  # [time, examples]
        self.lengths = lengths.unsqueeze(1).to(device)
        self.is_pad = (torch.arange(len(texts[0])).unsqueeze(1) >= lengths).unsqueeze(2).to(device)
        sizes = self.packed.batch_sizes.tolist()
        self.owners = torch.cat([torch.arange(size) for size in sizes]).to(device)  # By packed row.

    def encode(self, table: nn.Module, layer: nn.Module) -> rnn.PackedSequence:
        return layer(rnn.PackedSequence(table(self.packed.data), self.packed.batch_sizes))[0]


def sparse_adam(tables: list[Tensor], rate: float) -> torch.optim.Optimizer:
    """SparseAdam adds epsilon before it corrects the bias, and Adam after. This makes up for it."""
    optimizer = torch.optim.SparseAdam(tables, rate)
    steps = itertools.count(1)

    def scale_epsilon(*_: object) -> None:
        optimizer.param_groups[0]["eps"] = 1e-8 * (1 - 0.999 ** next(steps)) ** 0.5

    optimizer.register_step_pre_hook(scale_epsilon)
    return optimizer


class Workload(nn.Module):
    tokens_field = "text"
    targets_field = "label"
    adam_rate = 0.001

    def split_parameters(self) -> tuple[list[Tensor], list[Tensor]]:
        """Those with dense gradients, which a fused optimizer can take, and the others."""
        sparse = [m.weight for m in self.modules() if getattr(m, "sparse", False)]
        return [p for p in self.parameters() if all(p is not table for table in sparse)], sparse

    def optimizers(self) -> list[torch.optim.Optimizer]:
        """Adam. A sparse table's moments are left alone where it is not looked up, as in Troupe."""
        dense, sparse = self.split_parameters()
        fused = torch.optim.Adam(dense, self.adam_rate, fused=True)
        return [fused, sparse_adam(sparse, self.adam_rate)] if sparse else [fused]

    def own_weights(self, weights: Weights) -> Weights:
        """Troupe's parameters under this model's names."""
        return weights

    def prepare(self, fields: Fields, device: str) -> tuple[Any, ...]:
        raise NotImplementedError

    def compile_parts(self) -> None:
        """torch.compile takes neither nn.LSTM and nn.GRU nor sparse gradients: this is the rest."""
        raise NotImplementedError


def softmax_loss(layer: nn.Linear, states: Tensor, targets: Tensor) -> Tensor:
    return cross_entropy(layer(states), targets)


def pool_packed(states: Tensor, owners: Tensor, lengths: Tensor) -> Tensor:
    zeros = states.new_zeros(len(lengths), states.shape[1])
    spread = owners.unsqueeze(1).expand_as(states)
    largest = zeros.scatter_reduce(0, spread, states, "amax", include_self=False)
    return torch.cat([zeros.index_add(0, owners, states) / lengths, largest], dim=1)


def pool_padded(states: Tensor, is_pad: Tensor, lengths: Tensor) -> Tensor:
    mean = states.masked_fill(is_pad, 0).sum(0) / lengths
    return torch.cat([mean, states.masked_fill(is_pad, -torch.inf).max(0).values], dim=1)


class Classify(Workload):
    def __init__(self, weights: Weights, sparse: bool, padded: bool) -> None:
        super().__init__()
        self.words = embedding_for(weights, "words", sparse)
        self.states = recurrent_for(weights, "states", nn.LSTM)
        self.label = linear_for(weights, "label")
        self.padded = padded
        self.pool = pool_padded if padded else pool_packed

    def compile_parts(self) -> None:
        self.pool = torch.compile(self.pool, dynamic=True)

    def prepare(self, fields: Fields, device: str) -> tuple[Any, ...]:
        order = longest_first(fields["text"])
        labels = torch.tensor(fields["label"]["ids"])[order]
        return Texts(sequences_of(fields["text"], order), device), labels.to(device)

    def forward(self, texts: Texts, labels: Tensor) -> Tensor:
        if self.padded:
            states, places = self.states(self.words(texts.padded))[0], texts.is_pad
        else:
            states, places = texts.encode(self.words, self.states).data, texts.owners
        return softmax_loss(self.label, self.pool(states, places, texts.lengths), labels)


class ComposedLstm(Classify):
    """A user's own cell, which cuDNN cannot run. The input's product is taken outside the loop."""

    def forward(self, texts: Texts, labels: Tensor) -> Tensor:
        input_weight, state_weight, input_bias, state_bias = self.states.parameters()
        from_x = linear(self.words(texts.packed.data), input_weight, input_bias + state_bias)
        h = c = from_x.new_zeros(len(labels), self.states.hidden_size)
        states = []
        for step in from_x.split(texts.packed.batch_sizes.tolist()):
            i, f, g, o = torch.addmm(step, h[: len(step)], state_weight.T).chunk(4, dim=1)
            c = f.sigmoid() * c[: len(step)] + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
            states.append(h)
        pooled = self.pool(torch.cat(states), texts.owners, texts.lengths)
        return softmax_loss(self.label, pooled, labels)


class Tag(Workload):
    tokens_field = "word"
    targets_field = "tag"

    def __init__(self, weights: Weights, sparse: bool, padded: bool) -> None:
        super().__init__()
        self.words = embedding_for(weights, "words", sparse)
        self.states = recurrent_for(weights, "states", nn.GRU)
        self.tag = linear_for(weights, "tag")
        self.padded = padded
        self.loss = softmax_loss

    def compile_parts(self) -> None:
        self.loss = torch.compile(self.loss, dynamic=True)

    def prepare(self, fields: Fields, device: str) -> tuple[Any, ...]:
        order = longest_first(fields["word"])
        tags = lay_out(sequences_of(fields["tag"], order), self.padded)
        return Texts(sequences_of(fields["word"], order), device), tags.to(device)

    def forward(self, texts: Texts, tags: Tensor) -> Tensor:
        if self.padded:
            states = self.states(self.words(texts.padded))[0].flatten(0, 1)
        else:
            states = texts.encode(self.words, self.states).data
        return self.loss(self.tag, states, tags)


def advance_by_pairs(sums: Tensor, steps: Tensor, scores: Tensor) -> Tensor:
    """A step of a CRF's forward algorithm, as it is usually written."""
    return (sums.unsqueeze(2) + steps).logsumexp(1) + scores


def advance_by_product(sums: Tensor, factors: Tensor, scores: Tensor) -> Tensor:
    """The same, but faster, from the exponentials of the transitions."""
    best = sums.detach().amax(1, keepdim=True)
    return ((sums - best).exp() @ factors).log() + best + scores


class CrfScores(nn.Linear):
    """The last row of the transitions is the start, and their last column the end."""

    def __init__(self, weights: Weights, name: str) -> None:
        tags, inputs = weights[f"{name}.weight"].shape
        super().__init__(inputs, tags)
        self.transitions = nn.Parameter(torch.empty(tags + 1, tags + 1))


class Crf(Workload):
    """In both forms the forward algorithm drops each sequence at its end, and so needs no mask."""

    tokens_field = "word"
    targets_field = "tag"

    def __init__(self, weights: Weights, sparse: bool, padded: bool) -> None:
        super().__init__()
        self.words = embedding_for(weights, "words", sparse)
        self.states = recurrent_for(weights, "states", nn.LSTM)
        self.tag = CrfScores(weights, "tag")
        self.padded = padded
        self.advance = advance_by_product if padded else advance_by_pairs

    def compile_parts(self) -> None:
        self.advance = torch.compile(self.advance, dynamic=True)

    def prepare(self, fields: Fields, device: str) -> tuple[Any, ...]:
        order = longest_first(fields["word"])
        tags = sequences_of(fields["tag"], order)
        edge = torch.tensor([self.tag.out_features])
        before = torch.cat([torch.cat([edge, one]) for one in tags])
        after = torch.cat([torch.cat([one, edge]) for one in tags])
        texts = Texts(sequences_of(fields["word"], order), device)
        return texts, *(ids.to(device) for ids in (lay_out(tags, False), before, after))

    def forward(self, texts: Texts, tags: Tensor, before: Tensor, after: Tensor) -> Tensor:
        transitions = self.tag.transitions
        steps = transitions[:-1, :-1]
        if self.padded:
            states = self.states(self.words(texts.padded))[0]
            scores, steps = self.tag(states)[~texts.is_pad.squeeze(2)], steps.exp()
        else:
            scores = self.tag(texts.encode(self.words, self.states).data)
        first, *rest = scores.split(texts.packed.batch_sizes.tolist())
        sums, ended = first + transitions[-1, :-1], []
        for row in rest:
            if len(row) < len(sums):
                sums, done = sums.split([len(row), len(sums) - len(row)])
                ended.append(done)
            sums = self.advance(sums, steps, row)
        totals = (torch.cat([sums, *ended]) + transitions[:-1, -1]).logsumexp(1)
        right = scores.gather(1, tags.unsqueeze(1)).sum() + transitions[before, after].sum()
        return (totals.sum() - right) / len(tags)


class Lm(Workload):
    """Its windows are all full but an epoch's last, so there is nothing to pack."""

    targets_field = "text"

    def __init__(self, weights: Weights, sparse: bool, padded: bool) -> None:
        super().__init__()
        self.words = embedding_for(weights, "words", sparse)
        self.states = recurrent_for(weights, "states", nn.LSTM)
        self.next = linear_for(weights, "next")
        self.carried: tuple[Tensor, ...] | None = None
        self.loss = softmax_loss

    def compile_parts(self) -> None:
        self.loss = torch.compile(self.loss, dynamic=False)

    def optimizers(self) -> list[torch.optim.Optimizer]:
        dense, sparse = self.split_parameters()
        fused = torch.optim.SGD(dense, lr=1, fused=True)
        return [fused, torch.optim.SGD(sparse, lr=1)] if sparse else [fused]

    def prepare(self, fields: Fields, device: str) -> tuple[Any, ...]:
        text = fields["text"]
        streams = range(len(lengths_of(text)))
        previous = rnn.pad_sequence(sequences_of(text, streams, "previous"))
        return previous.to(device), lay_out(sequences_of(text, streams), padded=True).to(device)

    def forward(self, previous: Tensor, targets: Tensor) -> Tensor:
        states, last = self.states(self.words(previous), self.carried)
        self.carried = tuple(state.detach() for state in last)
        return self.loss(self.next, states.flatten(0, 1), targets)


class AttentionCell(nn.Module):
    """One step. The memory is [examples, letters, hidden], and `is_pad` [examples, 1, letters]."""

    def __init__(self, weights: Weights, name: str) -> None:
        super().__init__()
        inputs, hidden = (weights[f"{name}.lstm.weight_{side}"].shape[1] for side in ("ih", "hh"))
        self.lstm = nn.LSTMCell(inputs, hidden)
        self.mixed = linear_for(weights, f"{name}.mixed")

    def attend(self, h: Tensor, memory: Tensor, is_pad: Tensor) -> Tensor:
        """The rows of `h` are equally many queries for each example."""
        queries = h.view(len(memory), -1, h.shape[1])
        scores = torch.bmm(queries, memory.transpose(1, 2)).masked_fill(is_pad, -torch.inf)
        context = torch.bmm(scores.softmax(2), memory).flatten(0, 1)
        return torch.tanh(self.mixed(torch.cat([context, h], dim=1)))

    def forward(
        self, sound: Tensor, h: Tensor, c: Tensor, fed: Tensor, memory: Tensor, is_pad: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        h, c = self.lstm(torch.cat([sound, fed], dim=1), (h, c))
        return h, c, self.attend(h, memory, is_pad)


class G2p(Workload):
    tokens_field = "word"
    targets_field = "phonemes"

    def __init__(self, weights: Weights, sparse: bool, padded: bool) -> None:
        super().__init__()
        self.letters = embedding_for(weights, "letters", sparse)
        self.encoder = recurrent_for(weights, "encoder", nn.LSTM)
        self.sounds = embedding_for(weights, "sounds", sparse)
        self.decoder = AttentionCell(weights, "decoder")
        self.next = linear_for(weights, "next")
        self.padded = padded

    def compile_parts(self) -> None:
        self.decoder.compile(dynamic=True)

    def prepare(self, fields: Fields, device: str) -> tuple[Any, ...]:
        """Packing needs one order for the words and another for their phonemes."""
        by_word, by_sound = longest_first(fields["word"]), longest_first(fields["phonemes"])
        words = Texts(sequences_of(fields["word"], by_word), device)
        places = torch.tensor(by_word).argsort()[by_sound].to(device)
        sounds = Texts(sequences_of(fields["phonemes"], by_sound, "previous"), device)
        targets = lay_out(sequences_of(fields["phonemes"], by_sound), self.padded)
        return words, places, sounds, targets.to(device)

    def encode(self, words: Texts, places: Tensor) -> tuple[Tensor, Tensor]:
        """The decoder's memory and its padding, for the words in those places."""
        if self.padded:
            memory = self.encoder(self.letters(words.padded))[0]
        else:
            memory = rnn.pad_packed_sequence(words.encode(self.letters, self.encoder))[0]
        return memory.transpose(0, 1).index_select(0, places), words.is_pad.permute(1, 2, 0)[places]

    def forward(self, words: Texts, places: Tensor, sounds: Texts, targets: Tensor) -> Tensor:
        memory, is_pad = self.encode(words, places)
        if self.padded:
            steps = self.sounds(sounds.padded).unbind()
        else:
            steps = self.sounds(sounds.packed.data).split(sounds.packed.batch_sizes.tolist())
        h, c, fed = (memory.new_zeros(len(memory), memory.shape[2]) for _ in range(3))
        outputs = []
        for sound in steps:
            if len(sound) < len(h):
                h, c, fed, memory, is_pad = (x[: len(sound)] for x in (h, c, fed, memory, is_pad))
            h, c, fed = self.decoder(sound, h, c, fed, memory, is_pad)
            outputs.append(fed)
        return softmax_loss(self.next, torch.cat(outputs), targets)


class AdagradWorkload(Workload):
    adagrad_rate = 0.1

    def optimizers(self) -> list[torch.optim.Optimizer]:
        """On a GPU, a `fused` of None leaves PyTorch to update all tensors at once."""
        dense, sparse = self.split_parameters()
        fused = torch.optim.Adagrad(dense, self.adagrad_rate, fused=dense[0].is_cpu or None)
        return [fused, torch.optim.Adagrad(sparse, self.adagrad_rate)] if sparse else [fused]


class Sparse(AdagradWorkload):
    def __init__(self, weights: Weights, sparse: bool, padded: bool, fused_by: str = "") -> None:
        super().__init__()
        self.fused = None
        if fused_by:
            tables = [weights.pop("words.weight")]
            self.fused = FUSED_TABLES[fused_by](tables, self.adagrad_rate, mean=True)
        else:
            table = torch.empty_like(weights["words.weight"])
            self.words = nn.EmbeddingBag.from_pretrained(table, freeze=False, sparse=sparse)
        self.label = linear_for(weights, "label")

    def prepare(self, fields: Fields, device: str) -> tuple[Any, ...]:
        lists = fields["text"]["ids"], fields["text"]["offsets"][0], fields["label"]["ids"]
        ids, offsets, labels = (torch.tensor(values, device=device) for values in lists)
        return self.fused.prepare(ids, offsets) if self.fused else (ids, offsets[:-1]), labels

    def forward(self, bags: Any, labels: Tensor) -> Tensor:
        means = self.fused.look_up(bags) if self.fused else self.words(*bags)
        return softmax_loss(self.label, means, labels)
