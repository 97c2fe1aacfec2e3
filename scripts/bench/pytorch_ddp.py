"""One rank of the `sparse` benchmark in PyTorch DDP over Gloo. Rank 0 prints JSON."""

import argparse
import itertools
import json
import time
from pathlib import Path

import torch
import torch.distributed as dist

from pytorch_models import Fields, lengths_of, make_model, read_weights, sequences_of

WARM_UP_STEPS = 5


def share_of(fields: Fields, rank: int, ranks: int) -> Fields:
    examples = range(len(fields["label"]["ids"]))[rank::ranks]
    ids = torch.cat(sequences_of(fields["text"], examples)).tolist()
    offsets = [0, *itertools.accumulate(lengths_of(fields["text"])[rank::ranks])]
    labels = fields["label"]["ids"][rank::ranks]
    return {"text": {"ids": ids, "offsets": [offsets]}, "label": {"ids": labels}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("batches", type=Path, help="as print_batches writes them")
    parser.add_argument("address", help="of rank 0, as tcp://HOST:PORT")
    parser.add_argument("rank", type=int)
    parser.add_argument("ranks", type=int)
    arguments = parser.parse_args()
    rank, ranks = arguments.rank, arguments.ranks
    dist.init_process_group("gloo", init_method=arguments.address, rank=rank, world_size=ranks)

    bag = make_model("sparse", read_weights(arguments.weights))
    model = torch.nn.parallel.DistributedDataParallel(bag, init_sync=False)
    (optimizer,) = bag.optimizers()
    batches = list(map(json.loads, arguments.batches.read_text().splitlines()))
    shares = [bag.prepare(share_of(fields, rank, ranks), "cpu") for fields in batches]

    losses, ends = [], []
    for (ids, offsets, labels), fields in zip(shares, batches, strict=True):
        optimizer.zero_grad()
        loss = model(ids, offsets, labels) * len(labels) / len(fields["label"]["ids"])
        (loss * ranks).backward()  # DDP takes the mean over the ranks.
        optimizer.step()
        losses.append(loss.item())
        ends.append(time.perf_counter())

    totals = torch.tensor(losses)
    dist.all_reduce(totals)
    tokens = sum(len(fields["text"]["ids"]) for fields in batches[WARM_UP_STEPS:])
    speed = tokens / (ends[-1] - ends[WARM_UP_STEPS - 1])
    result = {"version": torch.__version__, "losses": totals.tolist(), "tokens_per_s": speed}
    if rank == 0:
        print(json.dumps(result))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
