"""What the results and benchmark scripts share: running troupe, timing, and printing tables."""

import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[2]
BINARIES = ROOT / "build/release/bin"
LOSS_TOLERANCE = 1e-3

Key = TypeVar("Key")
Figure = TypeVar("Figure")


def output_of(*command: str | Path) -> str:
    """Exits with the command's messages if it fails."""
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))}\n{result.stderr}")
    return result.stdout


def troupe_command(*arguments: str | Path, settings: Iterable[str] = ()) -> list[str | Path]:
    changes = [word for setting in settings for word in ("--set", setting)]
    return [BINARIES / "troupe", *arguments, *changes]


def troupe(*arguments: str | Path, settings: Iterable[str] = ()) -> Any:
    """Returns the JSON object that the command prints."""
    return json.loads(output_of(*troupe_command(*arguments, settings=settings)))


@contextmanager
def on_one_core() -> Iterator[None]:
    """For this process, and all threads of those that it starts."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def print_header(*names: str) -> None:
    print_row(names)
    print_row(["---"] * len(names))


def print_row(cells: Sequence[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_table(names: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print_header(*names)
    for row in rows:
        print_row(row)
    print(flush=True)


def logged_steps(run: Path) -> list[Any]:
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def logged_losses(run: Path) -> list[float]:
    return [step["loss"] for step in logged_steps(run)]


def speed_after(warm_up: int, run: Path) -> float:
    """Tokens a second, in a run that logged every step."""
    steps = logged_steps(run)
    first, last = steps[warm_up - 1], steps[-1]
    tokens = last["seconds"] * last["tokens_per_s"] - first["seconds"] * first["tokens_per_s"]
    return float(tokens / (last["seconds"] - first["seconds"]))


def seconds_to_first_step(run: Path, train: Callable[[], object]) -> float:
    """From the start of a command that trains into this folder, until it has logged a step."""
    shutil.rmtree(run, ignore_errors=True)
    log = run / "metrics.jsonl"
    with ThreadPoolExecutor() as pool:
        start = time.perf_counter()
        training = pool.submit(train)
        while not (training.done() or (log.exists() and log.stat().st_size)):
            time.sleep(0.001)
        seconds = time.perf_counter() - start
        training.result()
    return seconds


def loss_gap(sides: str, ours: list[float], theirs: list[float]) -> float:
    """Exits unless the two compute the same thing, without which their speeds mean nothing."""
    gaps = [abs(a - b) for a, b in zip(ours, theirs, strict=True)]
    if not all(gap <= LOSS_TOLERANCE for gap in gaps):
        sys.exit(f"{sides} do not compute the same losses:\n{ours}\n{theirs}")
    return max(gaps)


def compare_losses(sides: str, ours: list[float], theirs: list[float]) -> None:
    gap = loss_gap(sides, ours, theirs)
    print(f"The first {len(ours)} losses of {sides} differ by at most {gap:.1e}.\n")


def take_turns(rounds: int, setups: Mapping[Key, Callable[[], Figure]]) -> dict[Key, list[Figure]]:
    """Runs the set-ups in turn, so that they meet the same noise."""
    figures: dict[Key, list[Figure]] = {key: [] for key in setups}
    for _ in range(rounds):
        for key, run in setups.items():
            figures[key].append(run())
    return figures


def print_speeds(speeds: Mapping[str, list[float]]) -> dict[str, float]:
    """Returns the medians."""
    medians = {name: statistics.median(runs) for name, runs in speeds.items()}
    rows = [
        [name, f"{medians[name]:,.0f}", f"{min(runs):,.0f} to {max(runs):,.0f}"]
        for name, runs in speeds.items()
    ]
    print_table(["Set-up", "Each second", "Range"], rows)
    return medians


def measure(rounds: int, setups: Mapping[str, Callable[[], float]]) -> dict[str, float]:
    return print_speeds(take_turns(rounds, setups))


@dataclass(frozen=True)
class Ratio:
    name: str
    value: float
    at_least: float = -math.inf
    at_most: float = math.inf

    @property
    def is_met(self) -> bool:
        return self.at_least <= self.value <= self.at_most

    @property
    def target(self) -> str:
        if math.isinf(self.at_least) and math.isinf(self.at_most):
            return "none"
        has_floor = math.isfinite(self.at_least)
        bound = f"at least {self.at_least:g}" if has_floor else f"at most {self.at_most:g}"
        return bound if self.is_met else f"{bound}: missed"

    def __str__(self) -> str:
        return f"{self.value:.2f} ({self.target})"


def report(*ratios: Ratio) -> int:
    """Returns the exit status: 1 if a target is missed."""
    rows = [[ratio.name, f"{ratio.value:.2f}", ratio.target] for ratio in ratios]
    print_table(["Ratio", "Measured", "Target"], rows)
    return 0 if all(ratio.is_met for ratio in ratios) else 1
