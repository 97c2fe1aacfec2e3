"""Times preparing data, starting from it and loading it, on generated text and on `click`.

It needs two idle cores, 4 GB of disk and about four minutes, and exits with 1 if a figure misses
its target. --scale 0.1 gives a quick look.
"""

import argparse
import itertools
import random
import resource
import shutil
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from click_log import ROWS, write_click_log
from runs import (
    BINARIES,
    ROOT,
    Ratio,
    measure,
    output_of,
    report,
    seconds_to_first_step,
    speed_after,
    troupe,
)

TEXT_CONFIG = ROOT / "configs/bench/sparse.yaml"
CLICK_CONFIG = ROOT / "configs/bench/click.yaml"
BAG_OF_WORDS = ["data.fields=", "model.words.embedding.dim=16"]
WORDS = 50_000
DISTINCT_LINES = 50_000
# After this, Troupe trusts a file's times to show any change.
SECONDS_TO_SETTLE = 2
ROUNDS = 3


def write_text(path: Path, megabytes: float) -> Path:
    """Lines of 5 to 40 words, which follow Zipf's law. The vocabulary is the same at any size."""
    rng = random.Random(0)
    words = [f"w{number}" for number in range(WORDS)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, WORDS + 1)))
    block = "".join(
        f"{line % 2} {' '.join(rng.choices(words, cum_weights=weights, k=rng.randint(5, 40)))}\n"
        for line in range(DISTINCT_LINES)
    )
    with path.open("w") as file:
        for _ in range(max(round(megabytes * 1e6 / len(block)), 1)):
            file.write(block)
    return path


def repeat_rows(log: Path, out: Path, times: int) -> Path:
    header, rows = log.read_bytes().split(b"\n", 1)
    with out.open("wb") as file:
        file.writelines([header + b"\n", *[rows] * times])
    return out


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@dataclass(frozen=True)
class Preparation:
    megabytes_a_second: float
    megabytes_a_processor_second: float
    size_ratio: float


class Data:
    """A file, with a cache and a run's folder of its own."""

    def __init__(self, config: Path, file: Path, *settings: str) -> None:
        self.config = config
        self.file = file
        self.cache = file.with_suffix(".cache")
        self.out = file.with_suffix(".run")
        self.settings = [f"data.train={file}", f"data.cache={self.cache}", *settings]
        self.settings += ["train.epochs=", "train.max_steps=1", "checkpoint.at_end=false"]

    def prepare(self, threads: int) -> Preparation:
        shutil.rmtree(self.cache, ignore_errors=True)
        time.sleep(max(self.file.stat().st_ctime + SECONDS_TO_SETTLE - time.time(), 0))
        began, used = time.monotonic(), processor_seconds()
        words = ["--json", "--threads", str(threads)]
        prepared = troupe("prepare", self.config, *words, settings=self.settings)["train"]
        seconds, used = time.monotonic() - began, processor_seconds() - used
        size = self.file.stat().st_size
        return Preparation(size / 1e6 / seconds, size / 1e6 / used, prepared["bytes"] / size)

    def train(self, steps: int, *settings: str, workers: int = 1) -> Any:
        words = ["--out", str(self.out), "--overwrite", "--threads", "1", "--device", "cpu"]
        changes = [*self.settings, f"train.max_steps={steps}", *settings]
        return troupe("train", self.config, *words, f"--workers={workers}", settings=changes)

    def training_speed(self) -> float:
        self.train(140, "train.log_every_steps=1")
        return speed_after(20, self.out)

    def loading_speed(self) -> float:
        changes = [*self.settings, "train.max_steps=3000"]
        return float(output_of(BINARIES / "bench_loader", self.config, *changes))

    def seconds_to_start(self) -> float:
        return seconds_to_first_step(self.out, lambda: self.train(1, "train.log_every_steps=1"))


def measure_text(folder: Path, scale: float) -> list[Ratio]:
    large = Data(TEXT_CONFIG, write_text(folder / "large.txt", 1000 * scale), *BAG_OF_WORDS)
    small = Data(TEXT_CONFIG, write_text(folder / "small.txt", 100 * scale), *BAG_OF_WORDS)
    alone, both = large.prepare(threads=1), large.prepare(threads=2)
    start = statistics.median(large.seconds_to_start() for _ in range(ROUNDS))
    small.prepare(threads=2)
    small_peak, large_peak = (data.train(1000)["peak_rss_mb"][0] for data in (small, large))
    print(f"Training takes {large_peak:.0f} MiB, and {small_peak:.0f} on a tenth of the text.")
    rate = alone.megabytes_a_processor_second
    return [
        Ratio("Preparing text, MB for each second of processor time", rate, at_least=50),
        Ratio("MB a second on two cores, over that", both.megabytes_a_second / rate, at_least=1.8),
        Ratio("The prepared text's size over the file's", alone.size_ratio, at_most=0.9),
        Ratio("Seconds from a second start to its first step", start, at_most=1),
        Ratio("Peak memory, over that with a tenth of it", large_peak / small_peak, at_most=1.2),
    ]


def measure_vocabulary(folder: Path) -> list[Ratio]:
    """Hashed words have a table of the same size, and no vocabulary."""
    lines = (" ".join(f"word{line * 10 + at}" for at in range(10)) for line in range(100_000))
    file = folder / "words.txt"
    file.write_text("".join(f"{number % 2} {line}\n" for number, line in enumerate(lines)))
    peaks = []
    for fields in ("", "{text: {hash_words: true, buckets: 1000001}}"):
        data = Data(TEXT_CONFIG, file, *BAG_OF_WORDS, f"data.fields={fields}")
        data.prepare(threads=2)
        peaks.append(data.train(100, workers=2)["peak_rss_mb"][1])
    return [Ratio("MiB that a million words add to rank 1", peaks[0] - peaks[1], at_most=10)]


def measure_clicks(folder: Path, scale: float) -> list[Ratio]:
    log = Data(CLICK_CONFIG, write_click_log(folder / "log.csv", round(ROWS * scale)))
    short = Data(CLICK_CONFIG, write_click_log(folder / "short.csv", 20_000))
    long = Data(CLICK_CONFIG, repeat_rows(log.file, folder / "long.csv", 10))
    alone = log.prepare(threads=1)
    long.prepare(threads=2)
    rate = alone.megabytes_a_processor_second
    print(f"`click` is prepared at {rate:.0f} MB for each second of processor time.\n")
    sizes = {"the log": log, "ten times the log": long, "20,000 rows": short}
    loads = {f"Loader, {name}": partial(Data.loading_speed, data) for name, data in sizes.items()}
    loaded, loaded_long, _ = measure(ROUNDS, loads).values()
    trainings = {"Training, the log": log.training_speed, "20,000 rows": short.training_speed}
    whole, part = measure(ROUNDS, trainings).values()
    return [
        Ratio("The Loader on `click`, thousands of examples a second", loaded / 1e3, at_least=500),
        Ratio("The same with ten times the data", loaded_long / 1e3, at_least=500),
        Ratio("Training on the whole log, over that on 20,000 rows", whole / part, at_least=0.95),
        Ratio("The prepared log's size over the file's", alone.size_ratio, at_most=0.9),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of the data's sizes")
    scale: float = parser.parse_args().scale
    figures: list[Ratio] = []
    for part in (
        partial(measure_text, scale=scale),
        measure_vocabulary,
        partial(measure_clicks, scale=scale),
    ):
        with tempfile.TemporaryDirectory() as scratch:
            figures += part(Path(scratch))
    return report(*figures)


if __name__ == "__main__":
    sys.exit(main())
