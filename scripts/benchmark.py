"""Times configs/bench/classify.yaml beside PyTorch, in turns, from the same weights and batches.

Run it with a Python that has torch. It exits with 1 if a ratio misses its target.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

from runs import ROOT, Ratio, measure, report
from workloads import CHECKED_STEPS, Workload


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT / "data", help="it holds sst2/")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        workload = Workload("classify", arguments.data, Path(scratch))
        workload.prepare_peer()
        workload.train("--device cpu", f"train.max_steps={CHECKED_STEPS}")
        peer = workload.run_peer(f"packed-sparse --steps {CHECKED_STEPS}")
        workload.check_losses(peer["version"], peer["packed-sparse"]["losses"])

        def time_pytorch(setup: str) -> float:
            return float(workload.run_peer(setup)[setup]["tokens_per_s"])

        speeds = measure(
            arguments.rounds,
            {
                "Troupe, 1 thread": partial(workload.train, "--device cpu --threads 1"),
                "Troupe, 2 threads": partial(workload.train, "--device cpu --threads 2"),
                "Troupe, 2 workers": partial(
                    workload.train, "--device cpu --threads 1 --workers 2"
                ),
                "PyTorch packed, sparse table": partial(time_pytorch, "packed-sparse"),
                "PyTorch packed, dense table": partial(time_pytorch, "packed-dense"),
                "PyTorch padded, sparse table": partial(time_pytorch, "padded-sparse"),
            },
        )
    one_thread, _, two_workers, *pytorch = speeds.values()
    return report(
        Ratio("1 thread over PyTorch's best", one_thread / max(pytorch), at_least=2),
        Ratio("2 workers over 1", two_workers / one_thread, at_least=1.5),
    )


if __name__ == "__main__":
    sys.exit(main())
