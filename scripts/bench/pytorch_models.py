"""The benchmark workloads in PyTorch, with the names that Troupe gives their parameters.

`prepare` does all that can be done to a batch before the clock starts. `forward` gives its loss.
"""

import itertools
import json
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils import rnn

Weights = dict[str, Tensor]
Fields = dict[str, Any]  # A batch, as print_batches writes it.
IGNORED = -100


def read_weights(path: Path) -> Weights:
    """From a safetensors file of float32, so that nothing but PyTorch has to be installed."""
    data = bytearray(path.read_bytes())
    start = 8 + struct.unpack_from("<Q", data)[0]
    weights = {}
    for name, entry in json.loads(data[8:start]).items():
        begin, end = entry["data_offsets"]
        flat = torch.frombuffer(memoryview(data)[start + begin : start + end], dtype=torch.float32)
        weights[name] = flat.view(entry["shape"])
    return weights


def lengths_of(field: Fields) -> list[int]:
    return [end - start for start, end in itertools.pairwise(field["offsets"][0])]


def longest_first(field: Fields) -> list[int]:
    lengths = lengths_of(field)
    return sorted(range(len(lengths)), key=lambda example: -lengths[example])


def sequences_of(field: Fields, order: Iterable[int], ids: str = "ids") -> list[Tensor]:
    sequences = torch.tensor(field[ids]).split(lengths_of(field))
    return [sequences[example] for example in order]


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


def sparse_adam(tables: list[Tensor]) -> torch.optim.Optimizer:
    """SparseAdam adds epsilon before it corrects the bias, and Adam after. This makes up for it."""
    optimizer = torch.optim.SparseAdam(tables)
    steps = itertools.count(1)

    def scale_epsilon(*_: object) -> None:
        optimizer.param_groups[0]["eps"] = 1e-8 * (1 - 0.999 ** next(steps)) ** 0.5

    optimizer.register_step_pre_hook(scale_epsilon)
    return optimizer


class Workload(nn.Module):
    tokens_field = "text"

    def optimizers(self) -> list[torch.optim.Optimizer]:
        """Adam. A sparse table's moments are left alone where it is not looked up, as in Troupe."""
        sparse = [m.weight for m in self.modules() if isinstance(m, nn.Embedding) and m.sparse]
        dense = [p for p in self.parameters() if all(p is not table for table in sparse)]
        fused = torch.optim.Adam(dense, fused=True)
        return [fused, sparse_adam(sparse)] if sparse else [fused]

    def prepare(self, fields: Fields, device: str) -> tuple[Any, ...]:
        raise NotImplementedError


class Classify(Workload):
    def __init__(self, weights: Weights, sparse: bool, padded: bool) -> None:
        super().__init__()
        self.words = nn.Embedding(len(weights["words.weight"]), 128, sparse=sparse)
        self.states = nn.LSTM(128, 128, bidirectional=True)
        self.label = nn.Linear(512, len(weights["label.bias"]))
        self.pool = self.pool_padded if padded else self.pool_packed

    def prepare(self, fields: Fields, device: str) -> tuple[Any, ...]:
        order = longest_first(fields["text"])
        labels = torch.tensor(fields["label"]["ids"])[order]
        return Texts(sequences_of(fields["text"], order), device), labels.to(device)

    def pool_packed(self, texts: Texts) -> list[Tensor]:
        states = texts.encode(self.words, self.states).data
        zeros = states.new_zeros(len(texts.lengths), states.shape[1])
        owners = texts.owners.unsqueeze(1).expand_as(states)
        largest = zeros.scatter_reduce(0, owners, states, "amax", include_self=False)
        return [zeros.index_add(0, texts.owners, states) / texts.lengths, largest]

    def pool_padded(self, texts: Texts) -> list[Tensor]:
        """The backward direction reads the padding, so this is not quite the same function."""
        states = self.states(self.words(texts.padded))[0]
        mean = states.masked_fill(texts.is_pad, 0).sum(0) / texts.lengths
        return [mean, states.masked_fill(texts.is_pad, -torch.inf).max(0).values]

    def forward(self, texts: Texts, labels: Tensor) -> Tensor:
        return cross_entropy(self.label(torch.cat(self.pool(texts), dim=1)), labels)


class Tag(Workload):
    tokens_field = "word"

    def __init__(self, weights: Weights, sparse: bool, padded: bool) -> None:
        super().__init__()
        self.words = nn.Embedding(len(weights["words.weight"]), 128, sparse=sparse)
        self.states = nn.GRU(128, 128, num_layers=2, bidirectional=True)
        self.tag = nn.Linear(256, len(weights["tag.bias"]))
        self.padded = padded

    def prepare(self, fields: Fields, device: str) -> tuple[Any, ...]:
        order = longest_first(fields["word"])
        tags = sequences_of(fields["tag"], order)
        padded = rnn.pad_sequence(tags, padding_value=IGNORED).flatten()
        flat = padded if self.padded else rnn.pack_sequence(tags).data
        return Texts(sequences_of(fields["word"], order), device), flat.to(device)

    def forward(self, texts: Texts, tags: Tensor) -> Tensor:
        if self.padded:
            states = self.states(self.words(texts.padded))[0].flatten(0, 1)
        else:
            states = texts.encode(self.words, self.states).data
        return cross_entropy(self.tag(states), tags)


class Lm(Workload):
    """Its windows are all full but an epoch's last, so there is nothing to pack."""

    def __init__(self, weights: Weights, sparse: bool, padded: bool) -> None:
        super().__init__()
        self.words = nn.Embedding(len(weights["words.weight"]), 200, sparse=sparse)
        self.states = nn.LSTM(200, 200, num_layers=2)
        self.next = nn.Linear(200, len(weights["next.bias"]))
        self.carried: tuple[Tensor, ...] | None = None

    def optimizers(self) -> list[torch.optim.Optimizer]:
        return [torch.optim.SGD(self.parameters(), lr=1)]

    def prepare(self, fields: Fields, device: str) -> tuple[Any, ...]:
        text = fields["text"]
        streams = range(len(lengths_of(text)))
        previous = rnn.pad_sequence(sequences_of(text, streams, "previous"))
        targets = rnn.pad_sequence(sequences_of(text, streams), padding_value=IGNORED)
        return previous.to(device), targets.flatten().to(device)

    def forward(self, previous: Tensor, targets: Tensor) -> Tensor:
        states, last = self.states(self.words(previous), self.carried)
        self.carried = tuple(state.detach() for state in last)
        return cross_entropy(self.next(states.flatten(0, 1)), targets)


class AttentionCell(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTMCell(64 + 256, 256)
        self.mixed = nn.Linear(512, 256)

    def forward(self, sounds: Tensor, memory: Tensor, is_pad: Tensor) -> Tensor:
        """The memory is [examples, letters, 256]."""
        h = c = fed = memory.new_zeros(len(memory), 256)
        outputs = []
        for sound in sounds:
            h, c = self.lstm(torch.cat([sound, fed], dim=1), (h, c))
            scores = torch.bmm(memory, h.unsqueeze(2)).masked_fill(is_pad, -torch.inf)
            context = torch.bmm(scores.softmax(1).transpose(1, 2), memory).squeeze(1)
            fed = torch.tanh(self.mixed(torch.cat([context, h], dim=1)))
            outputs.append(fed)
        return torch.cat(outputs)


class G2p(Workload):
    tokens_field = "word"

    def __init__(self, weights: Weights, sparse: bool, padded: bool) -> None:
        super().__init__()
        self.letters = nn.Embedding(len(weights["letters.weight"]), 64, sparse=sparse)
        self.encoder = nn.LSTM(64, 128, bidirectional=True)
        self.sounds = nn.Embedding(len(weights["sounds.weight"]), 64, sparse=sparse)
        self.decoder = AttentionCell()
        self.next = nn.Linear(256, len(weights["next.bias"]))
        self.padded = padded

    def prepare(self, fields: Fields, device: str) -> tuple[Any, ...]:
        order = longest_first(fields["word"])
        previous = rnn.pad_sequence(sequences_of(fields["phonemes"], order, "previous"))
        targets = rnn.pad_sequence(sequences_of(fields["phonemes"], order), padding_value=IGNORED)
        words = Texts(sequences_of(fields["word"], order), device)
        return words, previous.to(device), targets.flatten().to(device)

    def forward(self, words: Texts, previous: Tensor, targets: Tensor) -> Tensor:
        if self.padded:
            memory = self.encoder(self.letters(words.padded))[0]
        else:
            memory = rnn.pad_packed_sequence(words.encode(self.letters, self.encoder))[0]
        memory = memory.transpose(0, 1).contiguous()
        states = self.decoder(self.sounds(previous), memory, words.is_pad.transpose(0, 1))
        return cross_entropy(self.next(states), targets)


class Sparse(Workload):
    def __init__(self, weights: Weights, sparse: bool, padded: bool) -> None:
        super().__init__()
        table = torch.empty_like(weights["words.weight"])
        self.words = nn.EmbeddingBag.from_pretrained(table, freeze=False, sparse=sparse)
        self.label = nn.Linear(64, len(weights["label.bias"]))

    def optimizers(self) -> list[torch.optim.Optimizer]:
        return [torch.optim.Adagrad(self.parameters(), lr=0.1)]

    def prepare(self, fields: Fields, device: str) -> tuple[Any, ...]:
        lists = fields["text"]["ids"], fields["text"]["offsets"][0][:-1], fields["label"]["ids"]
        return tuple(torch.tensor(values, device=device) for values in lists)

    def forward(self, ids: Tensor, offsets: Tensor, labels: Tensor) -> Tensor:
        return cross_entropy(self.label(self.words(ids, offsets)), labels)


WORKLOADS = {"classify": Classify, "tag": Tag, "lm": Lm, "g2p": G2p, "sparse": Sparse}


def make_model(name: str, weights: Weights, sparse: bool = True, padded: bool = False) -> Workload:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.sparse.check_sparse_tensor_invariants.disable()
    model: Workload = WORKLOADS[name](weights, sparse, padded)
    model.load_state_dict(weights)
    return model
