"""The time of each kernel in one training step on a GPU, from Nsight Compute."""

import csv
import os
import re
import shutil
import sys
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from runs import output_of, print_table, troupe_command
from workloads import Workload, for_steps


def toolkit_program(name: str) -> str:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    return shutil.which(name, path=f"{os.environ['PATH']}:{toolkit}") or sys.exit(
        f"{name} is not installed"
    )


def last_step(launches: list[dict[str, str]]) -> list[dict[str, str]]:
    """A step ends with its updates."""
    updates = ["update_kernel" in launch["Kernel Name"] for launch in launches] + [False]
    ends = [at + 1 for at, (this, after) in enumerate(pairwise(updates)) if this and not after]
    return launches[ends[-2] : ends[-1]]


def print_kernel_times(workload: Workload) -> None:
    log = workload.scratch / "kernels.csv"
    profiler = [toolkit_program("ncu"), "--csv", "--log-file", str(log), "--print-units", "base"]
    profiler += ["--metrics", "gpu__time_duration.sum", "--target-processes", "all"]
    profiler += ["--clock-control", "none", "--cache-control", "none"]
    options = ["--out", str(workload.out), "--overwrite", "--device", "cuda", "--workers", "1"]
    settings = [*workload.settings, *for_steps(3)]
    output_of(*profiler, *troupe_command("train", workload.config, *options, settings=settings))

    lines = [line for line in log.read_text().splitlines() if line.startswith('"')]
    microseconds: dict[str, list[float]] = defaultdict(list)
    for launch in last_step(list(csv.DictReader(lines))):
        name = re.sub(r"^void |[<(].*", "", launch["Kernel Name"].replace("<unnamed>", ""))
        time = float(launch["Metric Value"].replace(",", "")) / 1000
        microseconds[name.rpartition("::")[2][:48]].append(time)
    microseconds["all"] = [time for times in microseconds.values() for time in times]
    rows = sorted(microseconds.items(), key=lambda row: -sum(row[1]))
    print_table(
        ["Kernel", "Launches", "Microseconds", "The longest"],
        ([name, str(len(times)), f"{sum(times):.0f}", f"{max(times):.0f}"] for name, times in rows),
    )
