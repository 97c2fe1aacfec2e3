"""Counts what a step asks of an emulated sm_90 GPU, and checks its losses against the CPU's.

It needs no GPU, takes about ten minutes, and exits with 1 if a count misses its target.
"""

import argparse
import os
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from click_log import TABLE_SIZES, write_click_log
from runs import ROOT, logged_losses, loss_gap, print_header, print_row, troupe, troupe_command
from workloads import CHECKED_STEPS, Workload, for_steps

PLUGIN = ROOT / "build/release/tests/cuda/libtroupe_cuda_emulated.so"
MOST_LAUNCHES = {"classify": 60, "composed_lstm": 60, "tag": 100, "lm": 100, "g2p": 250}
MOST_LAUNCHES |= {"sparse": 15, "click": 70, "click260": 70, "sasrec": 100}
COLUMNS = ["launches", "products", "uploads", "bytes up", "bytes down"]
FIRST_STEPS = 2


def run_emulated(config: Path, out: Path, settings: Sequence[str]) -> dict[str, int]:
    options = ["--out", str(out), "--overwrite", "--device", "cuda", "--workers", "1"]
    command = troupe_command("train", config, *options, settings=settings)
    environment = os.environ | {"TROUPE_EMULATED_COUNTS": "1"}
    run = subprocess.run(command, env=environment, check=False, capture_output=True, text=True)
    line = re.search("emulated GPU 0: (.*)", run.stderr)
    if run.returncode != 0 or line is None:
        sys.exit(run.stderr)
    return {name: int(count) for count, name in re.findall(r"(\d+) ([^,]+)", line[1])}


def workload_for(name: str, data: Path, scratch: Path) -> Workload:
    """The log of `click260` has ten id columns for each one of `click`."""
    sizes = TABLE_SIZES * (10 if name == "click260" else 1)
    log = partial(write_click_log, rows=20_000, sizes=sizes)
    smaller = ["data.fields.text.buckets=400000"] if name == "sparse" else []
    return Workload(name.removesuffix("260"), data, scratch, *smaller, write_clicks=log)


def count_step(name: str, data: Path, scratch: Path) -> bool:
    """Prints the means of steps 3 to 10, and returns whether they meet the target."""
    workload = workload_for(name, data, scratch)
    config, settings, out = workload.config, workload.settings, workload.out
    first = run_emulated(config, out, [*settings, *for_steps(FIRST_STEPS)])
    settings = [*settings, *for_steps(CHECKED_STEPS)]
    whole = run_emulated(config, out, settings)
    losses = logged_losses(out)
    troupe("train", config, "--out", out, "--overwrite", "--device", "cpu", settings=settings)
    gap = loss_gap("the emulated GPU and the CPU", losses, logged_losses(out))

    step = {key: (whole[key] - first[key]) / (CHECKED_STEPS - FIRST_STEPS) for key in COLUMNS}
    both = step["launches"] + step["products"]
    counts = [f"{step[key]:,.0f}" for key in COLUMNS]
    print_row([name, f"{both:.0f}", str(MOST_LAUNCHES[name]), *counts, f"{gap:.0e}"])
    return both <= MOST_LAUNCHES[name]


def print_hit_rates(scratch: Path) -> None:
    """An id is floor(S^u) for u uniform in [0, 1), so its chance falls as one over its rank."""
    rows, steps, lines_in_step, width = 1_000_000, 600, 64, 4
    draw = random.Random(0).random
    lines = [[int(rows ** draw()) for _ in range(32)] for _ in range(steps * lines_in_step)]
    text = scratch / "zipf.txt"
    text.write_text(
        "".join(f"{at % 2} {' '.join(map(str, ids))}\n" for at, ids in enumerate(lines))
    )
    wanted = [
        row
        for first in range(0, len(lines), lines_in_step)
        for row in {row for ids in lines[first : first + lines_in_step] for row in ids}
    ]
    settings = [
        f"data.train={text}",
        f"data.fields.text={{hash_words: true, buckets: {rows}, ngrams: 1}}",
    ]
    settings += [f"model.words.embedding.dim={width}", f"train.batch_size={lines_in_step}"]
    settings += ["train.epochs=1", "checkpoint.at_end=false", "cluster.gpu_tables_mb=0"]
    print_header("Rows in the cache", "Hit rate", "With the likeliest rows there from the start")
    for cached in (rows // 100, rows // 20):
        size = (
            f"cluster.gpu_cache_mb={cached * 2 * 4 * width / 2**20}"  # Values and Adagrad's sums.
        )
        options = [
            "--out",
            str(scratch / "run"),
            "--overwrite",
            "--device",
            "cuda",
            "--workers",
            "1",
        ]
        summary = troupe(
            "train", ROOT / "configs/bench/sparse.yaml", *options, settings=[*settings, size]
        )
        ideal = sum(row <= cached for row in wanted) / len(wanted)
        print_row([f"{cached:,}", f"{summary['cache_hit_rate']:.3f}", f"{ideal:.3f}"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(MOST_LAUNCHES)} and cache")
    parser.add_argument("--data", type=Path, default=ROOT / "data")
    arguments = parser.parse_args()
    parts = arguments.parts or [*MOST_LAUNCHES, "cache"]
    os.environ["TROUPE_CUDA_PLUGIN"] = str(PLUGIN)
    with tempfile.TemporaryDirectory() as scratch:
        print_header("Config", "Launches and products", "At most", *COLUMNS, "Gap in the losses")
        met = [
            count_step(name, arguments.data, Path(scratch))
            for name in MOST_LAUNCHES
            if name in parts
        ]
        if "cache" in parts:
            print()
            print_hit_rates(Path(scratch))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
