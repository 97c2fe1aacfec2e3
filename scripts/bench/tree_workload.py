"""The `tree` workload: the example's Tree-LSTM on the sentiment treebank, in shuffled batches."""

import gzip
import json
import random
import sys
from pathlib import Path
from typing import Any

from runs import BINARIES, ROOT, output_of

# DyNet adds Adam's epsilon before it corrects the bias, and Troupe after, as PyTorch does. Many of
# this model's first gradients are below the usual 1e-8, so only a far smaller one compares alike.
EPSILON = 1e-14


class TreeWorkload:
    def __init__(self, data: Path, scratch: Path) -> None:
        lines = gzip.decompress((data / "sst2/train.trees.gz").read_bytes()).splitlines()
        random.Random(1).shuffle(lines)
        self.trees = scratch / "trees.txt"
        self.trees.write_bytes(b"\n".join(lines))
        self.first_weights = scratch / "first"

    def train(self, batch: int, steps: int, device: str = "cpu") -> Any:
        """Sums over the steps after the fifth, and the losses of all."""
        arguments = [self.trees, batch, steps, device, self.first_weights]
        return json.loads(output_of(BINARIES / "bench_tree", *map(str, arguments)))

    def run_peer(self, batch: int, steps: int) -> Any:
        """The same in DyNet, from the weights that `train` started with."""
        arguments = [ROOT / "scripts/bench/dynet_tree.py", self.trees, batch, steps]
        printed = output_of(sys.executable, *map(str, arguments), self.first_weights)
        return json.loads(printed.splitlines()[-1])
