"""Trains each shipped config on two workers, and prints the table of docs/results.md.

It exits with 1 if a figure misses its target. The `cooking` row needs Debian's fasttext.
"""

import argparse
import gzip
import re
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from runs import ROOT, output_of, print_header, print_row, troupe


@dataclass(frozen=True)
class Task:
    name: str
    config: str
    train: str
    dev: str | None  # None keeps the config's own, and "" trains without one.
    test: str
    metric: str
    target: float | None


# fmt: off
TASKS = [
    Task("trec", "classify_lstm", "train.txt", "", "test.txt", "accuracy", 0.89),
    Task("sst2", "classify_lstm", "train.txt.gz", "dev.txt", "test.txt", "accuracy", 0.80),
    Task("cooking", "classify_bag", "train.txt.gz", "", "dev.txt", "p_at_1", 0.607),
    Task("conll2000", "tag_conll", "train.txt.gz", None, "test.txt.gz", "f1", 0.92),
    Task("ud-turkish", "tag_conllu", "train.conllu.gz", "dev.conllu.gz", "test.conllu.gz",
         "accuracy", 0.938),
    Task("ud-english-partut", "tag_conllu", "train.conllu.gz", "dev.conllu", "test.conllu",
         "accuracy", None),
]
# fmt: on
MOST_OF_FASTTEXTS_TIME = 0.5


def run_troupe(task: Task, data: Path, out: Path, seed: int) -> tuple[float, float]:
    """The score on the test file, and the seconds that the whole train command took."""
    settings = [f"data.train={data / task.train}", f"train.seed={seed}"]
    if task.dev is not None:
        settings.append(f"data.dev={data / task.dev if task.dev else ''}")
    config = ROOT / "configs" / f"{task.config}.yaml"
    start = time.perf_counter()
    troupe("train", config, "--out", out, "--workers", "2", settings=settings)
    seconds = time.perf_counter() - start
    return troupe("eval", out / "model", data / task.test)[task.metric], seconds


def run_fasttext(task: Task, data: Path, scratch: Path) -> tuple[float, float]:
    """The same for fastText, set up as at the end of its tutorial: bigrams, rate 1, 25 epochs."""

    def prepared(name: str) -> Path:
        raw = (data / name).read_bytes()
        text = (gzip.decompress(raw) if name.endswith(".gz") else raw).decode()
        path = scratch / f"{name}.prepared"
        path.write_text(re.sub(r"([.!?,'/()])", r" \1 ", text).lower(), encoding="utf-8")
        return path

    train, test, model = prepared(task.train), prepared(task.test), scratch / "fasttext"
    options = ["-lr", "1.0", "-epoch", "25", "-wordNgrams", "2", "-thread", "2"]
    start = time.perf_counter()
    output_of("fasttext", "supervised", "-input", train, "-output", model, *options)
    seconds = time.perf_counter() - start
    scores = output_of("fasttext", "test", f"{model}.bin", test).split()
    return float(scores[scores.index("P@1") + 1]), seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT / "data", help="a folder for each set")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=[task.name for task in TASKS])
    arguments = parser.parse_args()

    misses = []
    print_header("Data set", "Config", "Metric", "Score", "Target", "Seconds")
    for task in TASKS:
        if arguments.only and task.name not in arguments.only:
            continue
        data = arguments.data / task.name
        with tempfile.TemporaryDirectory() as scratch:
            score, seconds = run_troupe(task, data, Path(scratch) / "run", arguments.seed)
            figures = [f"{score:.4f}", str(task.target or ""), f"{seconds:.1f}"]
            print_row([task.name, task.config, task.metric, *figures])
            if task.target and score < task.target:
                misses.append(f"{task.name} {task.metric}")
            if task.config == "classify_bag":
                peer_score, peer_seconds = run_fasttext(task, data, Path(scratch))
                figures = [f"{peer_score:.3f}", "", f"{peer_seconds:.1f}"]
                print_row([task.name, "fastText", task.metric, *figures])
                if seconds > MOST_OF_FASTTEXTS_TIME * peer_seconds:
                    misses.append(f"{task.name} time")
    if misses:
        print(f"missed: {', '.join(misses)}", file=sys.stderr)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
