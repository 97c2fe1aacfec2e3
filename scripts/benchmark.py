"""Times configs/bench/classify.yaml beside PyTorch, in turns, from the same weights and batches.

Run it with a Python that has torch and safetensors. It exits with 1 if a ratio misses its target.
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from runs import BINARIES, ROOT, output_of, print_header, print_row, troupe

CONFIG = ROOT / "configs/bench/classify.yaml"
PEER = ROOT / "scripts/bench/pytorch_classify.py"
CHECKED_STEPS = 10
LOSS_TOLERANCE = 1e-3

ONE_THREAD = "Troupe, 1 thread"
TWO_WORKERS = "Troupe, 2 workers"
PACKED = ["PyTorch packed, sparse table", "PyTorch packed, dense table"]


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
        lines = (self.out / "metrics.jsonl").read_text().splitlines()
        ours = [json.loads(line)["loss"] for line in lines]
        peer = self.run_pytorch("--sparse", "--steps", str(CHECKED_STEPS))
        gap = max(abs(a - b) for a, b in zip(ours, peer["losses"], strict=True))
        print(
            f"PyTorch {peer['version']}: the first {len(ours)} losses differ by at most {gap:.1e}\n"
        )
        if not gap <= LOSS_TOLERANCE:
            sys.exit("the two sides do not compute the same thing")


def measure(workload: Workload, rounds: int) -> dict[str, list[float]]:
    def pytorch(*options: str) -> float:
        return float(workload.run_pytorch(*options)["tokens_per_s"])

    setups: dict[str, Callable[[], float]] = {
        ONE_THREAD: partial(workload.train, 1, 1),
        "Troupe, 2 threads": partial(workload.train, 1, 2),
        TWO_WORKERS: partial(workload.train, 2, 1),
        PACKED[0]: partial(pytorch, "--sparse"),
        PACKED[1]: pytorch,
        "PyTorch padded, sparse table": partial(pytorch, "--sparse", "--padded"),
    }
    speeds: dict[str, list[float]] = {name: [] for name in setups}
    for _ in range(rounds):
        for name, run in setups.items():
            speeds[name].append(run())
    return speeds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT / "data", help="it holds sst2/")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        workload = Workload(arguments.data, Path(scratch))
        workload.check_losses()
        speeds = measure(workload, arguments.rounds)

    medians = {name: statistics.median(runs) for name, runs in speeds.items()}
    print_header("Set-up", "Tokens a second", "Range")
    for name, runs in speeds.items():
        print_row([name, f"{medians[name]:,.0f}", f"{min(runs):,.0f} to {max(runs):,.0f}"])

    best_packed = max(medians[name] for name in PACKED)
    ratios = [
        ("1 thread over PyTorch's best packed", medians[ONE_THREAD] / best_packed, 2.0),
        ("2 workers over 1", medians[TWO_WORKERS] / medians[ONE_THREAD], 1.5),
    ]
    print()
    print_header("Ratio", "Measured", "Target")
    for name, ratio, target in ratios:
        print_row([name, f"{ratio:.2f}", str(target)])
    return 0 if all(ratio >= target for _, ratio, target in ratios) else 1


if __name__ == "__main__":
    sys.exit(main())
