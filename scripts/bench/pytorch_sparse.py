"""One rank of the `sparse` benchmark in PyTorch DDP over Gloo. Rank 0 prints JSON."""

import argparse
import json
import time
from pathlib import Path

import torch
import torch.distributed as dist
from safetensors.torch import load_file
from torch import nn

WARM_UP_STEPS = 3


class Bag(nn.Module):
    def __init__(self, weights: dict[str, torch.Tensor]) -> None:
        super().__init__()
        table = weights["words.weight"].clone()
        self.words = nn.EmbeddingBag.from_pretrained(table, freeze=False, sparse=True)
        self.label = nn.Linear(table.shape[1], len(weights["label.bias"]))
        self.label.load_state_dict({name: weights[f"label.{name}"] for name in ("weight", "bias")})

    def forward(self, ids: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
        return self.label(self.words(ids, offsets))


def read_share(line: str, rank: int, ranks: int) -> tuple[list[torch.Tensor], int, int]:
    """This rank's ids, offsets and labels, then the examples and the tokens of the whole batch."""
    fields = json.loads(line)
    lengths = torch.tensor(fields["text"]["offsets"][0]).diff()
    texts = torch.tensor(fields["text"]["ids"]).split(lengths.tolist())[rank::ranks]
    own = lengths[rank::ranks]
    labels = torch.tensor(fields["label"]["ids"])[rank::ranks]
    return [torch.cat(texts), own.cumsum(0) - own, labels], len(lengths), int(lengths.sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("batches", type=Path, help="as print_batches writes them")
    parser.add_argument("address", help="of rank 0, as tcp://HOST:PORT")
    parser.add_argument("rank", type=int)
    parser.add_argument("ranks", type=int)
    arguments = parser.parse_args()
    rank, ranks = arguments.rank, arguments.ranks
    torch.set_num_threads(1)
    torch.sparse.check_sparse_tensor_invariants.disable()
    dist.init_process_group("gloo", init_method=arguments.address, rank=rank, world_size=ranks)

    bag = Bag(load_file(arguments.weights))
    model = nn.parallel.DistributedDataParallel(bag, init_sync=False)
    optimizer = torch.optim.Adagrad(model.parameters(), lr=0.1)
    shares = [read_share(line, rank, ranks) for line in arguments.batches.read_text().splitlines()]

    losses, ends = [], []
    for (ids, offsets, labels), examples, _ in shares:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(ids, offsets), labels, reduction="sum") / examples
        (loss * ranks).backward()  # DDP takes the mean over the ranks.
        optimizer.step()
        losses.append(loss.item())
        ends.append(time.perf_counter())

    totals = torch.tensor(losses)
    dist.all_reduce(totals)
    tokens = sum(share[2] for share in shares[WARM_UP_STEPS:])
    speed = tokens / (ends[-1] - ends[WARM_UP_STEPS - 1])
    result = {"version": torch.__version__, "losses": totals.tolist(), "tokens_per_s": speed}
    if rank == 0:
        print(json.dumps(result))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
