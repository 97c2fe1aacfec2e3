"""Trains on 100 MB and on 1 GB of text, with the cache cold and warm, and compares peak memory.

It needs 3 GB of disk, and exits with 1 if a ratio misses its target.
"""

import argparse
import itertools
import random
import resource
import sys
import tempfile
import time
from pathlib import Path

from runs import ROOT, Ratio, print_header, print_row, report, troupe

CONFIG = ROOT / "configs/bench/sparse.yaml"
WORDS = 50_000
DISTINCT_LINES = 50_000


def write_text(path: Path, megabytes: int) -> None:
    """Lines of 5 to 40 words, which follow Zipf's law. The vocabulary is the same at any size."""
    rng = random.Random(0)
    words = [f"w{number}" for number in range(WORDS)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, WORDS + 1)))
    block = "".join(
        f"{line % 2} {' '.join(rng.choices(words, cum_weights=weights, k=rng.randint(5, 40)))}\n"
        for line in range(DISTINCT_LINES)
    )
    with path.open("w") as file:
        for _ in range(round(megabytes * 1e6 / len(block))):
            file.write(block)


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def peak_mib(folder: Path, name: str, changes: list[str]) -> float:
    settings = [f"data.train={folder / 'text.txt'}", f"data.cache={folder / 'cache'}"]
    settings += ["data.fields=", "model.words.embedding.dim=16", *changes]
    began, used = time.monotonic(), processor_seconds()
    words = ["--out", str(folder / "run"), "--overwrite", "--threads", "1", "--device", "cpu"]
    summary = troupe("train", CONFIG, *words, settings=settings)
    peak: float = summary["peak_rss_mb"][0]
    seconds = [time.monotonic() - began, processor_seconds() - used]
    cache = sum(file.stat().st_size for file in (folder / "cache").iterdir())
    figures = [summary["examples"], cache / 1e6, peak]
    print_row([name, *(f"{one:,.0f}" for one in figures), *(f"{one:.1f}" for one in seconds)])
    return peak


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    changes: list[str] = parser.parse_args().set

    print_header("Run", "Examples", "Cache, MB", "Peak, MiB", "Seconds", "Processor seconds")
    runs = {"cold, 1 step": ["train.max_steps=1"], "warm, 1,000 steps": ["train.max_steps=1000"]}
    peaks: dict[str, list[float]] = {name: [] for name in runs}
    for megabytes in (100, 1000):
        with tempfile.TemporaryDirectory() as scratch:
            write_text(Path(scratch) / "text.txt", megabytes)
            for name, own in runs.items():
                title = f"{megabytes:,} MB, {name}"
                peaks[name].append(peak_mib(Path(scratch), title, own + changes))
    print()
    return report(
        *(
            Ratio(f"Peak at 1 GB to that at 100 MB, {name}", large / small, at_most=1.2)
            for name, (small, large) in peaks.items()
        )
    )


if __name__ == "__main__":
    sys.exit(main())
