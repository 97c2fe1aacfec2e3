"""The `classify` benchmark in PyTorch, on one thread. Prints its losses and its speed as JSON."""

import argparse
import json
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn.utils import rnn

WARM_UP_STEPS = 5


@dataclass
class Batch:
    """All that can be prepared before the clock starts."""

    packed: rnn.PackedSequence
    padded: torch.Tensor  # [time, examples]
    owners: torch.Tensor  # The example of each packed row.
    lengths: torch.Tensor  # [examples, 1]
    is_pad: torch.Tensor  # [time, examples, 1]
    labels: torch.Tensor


def read_batch(line: str) -> Batch:
    fields = json.loads(line)
    lengths = torch.tensor(fields["text"]["offsets"][0]).diff()
    order = lengths.argsort(descending=True, stable=True)
    texts = torch.tensor(fields["text"]["ids"]).split(lengths.tolist())
    texts, lengths = [texts[at] for at in order], lengths[order]
    packed = rnn.pack_sequence(texts)
    return Batch(
        packed=packed,
        padded=rnn.pad_sequence(texts),
        owners=torch.cat([torch.arange(size) for size in packed.batch_sizes]),
        lengths=lengths.unsqueeze(1),
        is_pad=(torch.arange(lengths[0]).unsqueeze(1) >= lengths).unsqueeze(2),
        labels=torch.tensor(fields["label"]["ids"])[order],
    )


class Classifier(nn.Module):
    """Its parameters have the names that Troupe gives them."""

    def __init__(self, weights: dict[str, torch.Tensor], sparse: bool, padded: bool) -> None:
        super().__init__()
        rows, width = weights["words.weight"].shape
        hidden = weights["states.weight_hh_l0"].shape[1]
        self.words = nn.Embedding(rows, width, sparse=sparse)
        self.states = nn.LSTM(width, hidden, bidirectional=True)
        self.label = nn.Linear(4 * hidden, len(weights["label.bias"]))
        self.load_state_dict(weights)
        self.pool = self.pool_padded if padded else self.pool_packed

    def pool_packed(self, batch: Batch) -> list[torch.Tensor]:
        words = rnn.PackedSequence(self.words(batch.packed.data), batch.packed.batch_sizes)
        states = self.states(words)[0].data
        zeros = states.new_zeros(len(batch.labels), states.shape[1])
        owners = batch.owners.unsqueeze(1).expand_as(states)
        largest = zeros.scatter_reduce(0, owners, states, "amax", include_self=False)
        return [zeros.index_add(0, batch.owners, states) / batch.lengths, largest]

    def pool_padded(self, batch: Batch) -> list[torch.Tensor]:
        """The backward direction reads the padding, so this is not quite the same function."""
        states = self.states(self.words(batch.padded))[0]
        mean = states.masked_fill(batch.is_pad, 0).sum(0) / batch.lengths
        return [mean, states.masked_fill(batch.is_pad, -torch.inf).max(0).values]

    def forward(self, batch: Batch) -> torch.Tensor:
        scores = self.label(torch.cat(self.pool(batch), dim=1))
        return nn.functional.cross_entropy(scores, batch.labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("batches", type=Path, help="as print_batches writes them")
    parser.add_argument("--sparse", action="store_true", help="sparse gradients for the table")
    parser.add_argument("--padded", action="store_true")
    parser.add_argument("--steps", type=int)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)

    model = Classifier(load_file(arguments.weights), arguments.sparse, arguments.padded)
    table, *dense = model.parameters()
    optimizers = [torch.optim.Adam(dense if arguments.sparse else [table, *dense], fused=True)]
    if arguments.sparse:
        optimizers.append(torch.optim.SparseAdam([table]))
    lines = arguments.batches.read_text().splitlines()[: arguments.steps]
    batches = [read_batch(line) for line in lines]

    losses, ends = [], []
    for batch in batches:
        model.zero_grad()
        loss = model(batch)
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
        losses.append(loss.item())
        ends.append(time.perf_counter())

    tokens = sum(len(batch.owners) for batch in batches[WARM_UP_STEPS:])
    speed = tokens / (ends[-1] - ends[WARM_UP_STEPS - 1])
    print(json.dumps({"version": torch.__version__, "losses": losses, "tokens_per_s": speed}))


if __name__ == "__main__":
    main()
