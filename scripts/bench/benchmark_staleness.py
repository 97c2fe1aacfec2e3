"""Trains a classifier on two workers and two servers while one worker pauses at random.

Run it as `scripts/cluster 4 --rate 1gbit python3 scripts/bench/benchmark_staleness.py`. It exits
with 1 if a ratio misses its target.
"""

import argparse
import contextlib
import json
import os
import random
import signal
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from runs import ROOT, Ratio, print_header, print_row, report, troupe

STALENESS = 4
MEAN_GAP_S = 0.4
MEAN_PAUSE_S = 0.08


def pause_at_random(status: Path, seed: int, done: threading.Event) -> None:
    rng = random.Random(seed)
    while not done.wait(rng.expovariate(1 / MEAN_GAP_S)):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            state = json.loads(status.read_text())
            if state["state"] != "running":
                return
            os.kill(state["ranks"][1]["pid"], signal.SIGSTOP)
            time.sleep(rng.expovariate(1 / MEAN_PAUSE_S))
            os.kill(state["ranks"][1]["pid"], signal.SIGCONT)


def train(data: Path, staleness: int, seed: int) -> Any:
    settings = [f"data.train={data / 'train.txt.gz'}", f"data.dev={data / 'dev.txt'}"]
    settings += ["cluster.tables=server", "cluster.dense=server", f"cluster.staleness={staleness}"]
    settings += ["train.epochs=4", f"train.seed={seed}"]
    shape = ["--hosts", "h1,h2,h3,h4", "--servers", "2", "--threads", "1"]
    with tempfile.TemporaryDirectory() as out:
        done = threading.Event()
        pauser = threading.Thread(
            target=pause_at_random, args=(Path(out, "status.json"), seed, done)
        )
        pauser.start()
        try:
            config = ROOT / "configs/bench/classify.yaml"
            return troupe("train", config, "--out", out, *shape, settings=settings)
        finally:
            done.set()
            pauser.join()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT / "data", help="it holds sst2/")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    runs: dict[int, list[Any]] = {0: [], STALENESS: []}
    for seed in range(1, arguments.seeds + 1):
        for staleness, summaries in runs.items():
            summaries.append(train(arguments.data / "sst2", staleness, seed))

    print_header("Staleness", "Tokens a second", "Dev accuracy", "By seed", "Stalest step")
    speeds, scores = [], []
    for staleness, summaries in runs.items():
        accuracies = [summary["dev"]["accuracy"] for summary in summaries]
        speeds.append(statistics.median(summary["tokens_per_s"] for summary in summaries))
        scores.append(statistics.mean(accuracies))
        stalest = max(summary["max_staleness"] for summary in summaries)
        by_seed = ", ".join(f"{accuracy:.3f}" for accuracy in accuracies)
        print_row(
            [str(staleness), f"{speeds[-1]:,.0f}", f"{scores[-1]:.3f}", by_seed, str(stalest)]
        )
    print()
    return report(
        Ratio("speed over synchronous steps", speeds[1] / speeds[0], at_least=1.2),
        Ratio("dev accuracy over synchronous steps", scores[1] / scores[0], at_least=0.98),
        Ratio("stalest step over the bound", stalest / STALENESS, at_most=1),
    )


if __name__ == "__main__":
    sys.exit(main())
