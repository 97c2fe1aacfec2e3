"""PyTorch's side of the benchmarks, which peer.py starts. It imports and compiles once.

Each line of input is a task's name and arguments in JSON, and gets a line of JSON in answer.
"""

import argparse
import gc
import json
import os
import sys
from collections.abc import Callable
from typing import Any

import torch

from pytorch_search import pronounce
from pytorch_train import train

TASKS: dict[str, Callable[..., Any]] = {
    "version": lambda: torch.__version__,
    "train": train,
    "pronounce": pronounce,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rank", type=int)
    parser.add_argument("ranks", type=int)
    parser.add_argument("meeting", help="a file that the ranks share, and that does not exist yet")
    arguments = parser.parse_args()
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Gloo prints lines of its own.

    torch.set_flush_denormal(True)
    torch.sparse.check_sparse_tensor_invariants.disable()
    if arguments.ranks > 1:
        torch.distributed.init_process_group(
            "gloo", f"file://{arguments.meeting}", rank=arguments.rank, world_size=arguments.ranks
        )
    for name, given in map(json.loads, sys.stdin):
        answer = TASKS[name](**given)
        gc.collect()  # Before the answer, after which the cores are Troupe's.
        gc.freeze()  # Or each collection would go through all of PyTorch's own objects.
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
