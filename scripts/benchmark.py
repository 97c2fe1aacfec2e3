"""Times configs/bench/classify.yaml beside PyTorch, in turns, from the same weights and batches.

Run it with a Python that has torch and safetensors. It exits with 1 if a ratio misses its target.
"""

import argparse
import json
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from runs import (
    BINARIES,
    ROOT,
    Ratio,
    compare_losses,
    logged_losses,
    measure,
    output_of,
    report,
    troupe,
)

CONFIG = ROOT / "configs/bench/classify.yaml"
PEER = ROOT / "scripts/bench/pytorch_classify.py"
CHECKED_STEPS = 10


class Workload:
    """The first weights and the batches of the config, in files that both sides read."""

    def __init__(self, data: Path, scratch: Path) -> None:
        self.settings = [f"data.train={data / 'sst2/train.txt.gz'}", "train.log_every_steps=1"]
        self.out = scratch / "run"
        self.weights = scratch / "weights.safetensors"
        self.batches = scratch / "batches.jsonl"
        self.train(1, 1, "train.max_steps=0")
        (self.out / "model/weights.safetensors").rename(self.weights)
        self.batches.write_text(output_of(BINARIES / "print_batches", CONFIG, *self.settings))

    def train(self, workers: int, threads: int, *settings: str) -> float:
        """Tokens a second."""
        shape = ["--workers", str(workers), "--threads", str(threads), "--device", "cpu"]
        summary = troupe(
            "train",
            CONFIG,
            "--out",
            self.out,
            "--overwrite",
            *shape,
            settings=[*self.settings, *settings],
        )
        return float(summary["tokens_per_s"])

    def run_pytorch(self, *options: str) -> Any:
        return json.loads(output_of(sys.executable, PEER, self.weights, self.batches, *options))

    def check_losses(self) -> None:
        self.train(1, 1, f"train.max_steps={CHECKED_STEPS}")
        peer = self.run_pytorch("--sparse", "--steps", str(CHECKED_STEPS))
        compare_losses(
            f"Troupe and PyTorch {peer['version']}", logged_losses(self.out), peer["losses"]
        )

    def time_pytorch(self, *options: str) -> float:
        return float(self.run_pytorch(*options)["tokens_per_s"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT / "data", help="it holds sst2/")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        workload = Workload(arguments.data, Path(scratch))
        workload.check_losses()
        speeds = measure(
            arguments.rounds,
            {
                "Troupe, 1 thread": partial(workload.train, 1, 1),
                "Troupe, 2 threads": partial(workload.train, 1, 2),
                "Troupe, 2 workers": partial(workload.train, 2, 1),
                "PyTorch packed, sparse table": partial(workload.time_pytorch, "--sparse"),
                "PyTorch packed, dense table": workload.time_pytorch,
                "PyTorch padded, sparse table": partial(
                    workload.time_pytorch, "--sparse", "--padded"
                ),
            },
        )
    one_thread, _, two_workers, *pytorch = speeds.values()
    return report(
        Ratio("1 thread over PyTorch's best", one_thread / max(pytorch), at_least=2),
        Ratio("2 workers over 1", two_workers / one_thread, at_least=1.5),
    )


if __name__ == "__main__":
    sys.exit(main())
