"""Trains a table of 4 GiB on four workers of this machine, and one a tenth the size.

It needs 10 GiB of memory and 5 GiB of disk, and exits with 1 if a ratio misses its target.
"""

import math
import os
import random
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from runs import BINARIES, ROOT, Ratio, measure, report, troupe

CONFIG = ROOT / "configs/bench/sparse.yaml"
MIB = 1 << 20
WORKERS = 4
WIDTH = 512
ROWS = 4096 * MIB // (4 * WIDTH)
WORDS_IN_LINE = 16
WORDS_FOR_EACH_ROW = 4
TIMED_STEPS = 150


def write_words(path: Path, lines: int) -> Path:
    """Words that never repeat, and so fall evenly on the rows."""
    rng = random.Random(lines)
    with path.open("w") as file:
        for line in range(lines):
            file.write(f"{line % 2} {rng.randbytes(6 * WORDS_IN_LINE).hex(' ', 6)}\n")
    return path


def peak_mib(*words: str | Path) -> float:
    """Of the largest process of a troupe command."""
    process = subprocess.Popen([BINARIES / "troupe", *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"troupe {words[0]} failed")
    return usage.ru_maxrss / 1024


def run(data: Path, rows: int, command: str, *words: str | Path) -> Any:
    settings = [f"data.train={data}", f"data.fields.text.buckets={rows}", "train.epochs=1"]
    settings += ["data.fields.text.ngrams=1", f"model.words.embedding.dim={WIDTH}"]
    settings += ["checkpoint.at_end=false"]
    return troupe(command, CONFIG, *words, "--workers", str(WORKERS), settings=settings)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        train = ("train", "--threads", "1", "--overwrite", "--out", str(scratch / "run"))
        data = write_words(scratch / "all.txt", ROWS * WORDS_FOR_EACH_ROW // WORDS_IN_LINE)
        few = write_words(scratch / "few.txt", 512 * TIMED_STEPS)
        one_batch = write_words(scratch / "batch.txt", 512)

        planned = run(data, ROWS, "plan", "--json")["ranks"][0]["memory_bytes"] / MIB
        training = max(run(data, ROWS, *train)["peak_rss_mb"])
        scoring = peak_mib("eval", scratch / "run/model", one_batch, "--workers", str(WORKERS))
        predicting = peak_mib("predict", scratch / "run/model", write_words(scratch / "one.txt", 1))
        print(f"About {1 - math.exp(-WORDS_FOR_EACH_ROW):.0%} of the rows were trained.")
        print(f"MiB at the peak: {training:.0f} in training ({planned:.0f} planned), ", end="")
        print(f"{scoring:.0f} in eval, {predicting:.0f} in predict.\n")

        def speed(rows: int) -> float:
            return float(run(few, rows, *train)["tokens_per_s"])

        sizes = {"0.4 GiB": partial(speed, ROWS // 10), "4 GiB": partial(speed, ROWS)}
        small, large = measure(3, sizes).values()

    rows_mib = ROWS * WIDTH * 4 / MIB / WORKERS
    spare_mib = 200e6 / MIB
    return report(
        Ratio(
            "training's peak over its limit",
            training / (1.25 * 2 * rows_mib + spare_mib),
            at_most=1,
        ),
        Ratio("eval's peak over its limit", scoring / (1.25 * rows_mib + spare_mib), at_most=1),
        Ratio("error of the planned memory", abs(planned / training - 1), at_most=0.1),
        Ratio("a step's time at ten times the rows", small / large, at_most=1.3),
    )


if __name__ == "__main__":
    sys.exit(main())
