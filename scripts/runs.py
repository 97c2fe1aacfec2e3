"""What the results and benchmark scripts share: running troupe, timing, and printing tables."""

import json
import math
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BINARIES = ROOT / "build/release/bin"
LOSS_TOLERANCE = 1e-3


def output_of(*command: str | Path) -> str:
    """Exits with the command's messages if it fails."""
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))}\n{result.stderr}")
    return result.stdout


def troupe(*arguments: str | Path, settings: Iterable[str] = ()) -> Any:
    """Returns the JSON object that the command prints."""
    changes = [word for setting in settings for word in ("--set", setting)]
    return json.loads(output_of(BINARIES / "troupe", *arguments, *changes))


def print_header(*names: str) -> None:
    print_row(names)
    print_row(["---"] * len(names))


def print_row(cells: Sequence[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def logged_losses(run: Path) -> list[float]:
    return [json.loads(line)["loss"] for line in (run / "metrics.jsonl").read_text().splitlines()]


def compare_losses(sides: str, ours: list[float], theirs: list[float]) -> None:
    """Exits unless the two compute the same thing, without which their speeds mean nothing."""
    gaps = [abs(a - b) for a, b in zip(ours, theirs, strict=True)]
    print(f"The first {len(gaps)} losses of {sides} differ by at most {max(gaps):.1e}.\n")
    if not all(gap <= LOSS_TOLERANCE for gap in gaps):
        sys.exit("the two do not compute the same thing")


def measure(rounds: int, setups: Mapping[str, Callable[[], float]]) -> dict[str, float]:
    """Runs the set-ups in turn, so that they meet the same noise. Returns their median speeds."""
    speeds: dict[str, list[float]] = {name: [] for name in setups}
    for _ in range(rounds):
        for name, run in setups.items():
            speeds[name].append(run())
    medians = {name: statistics.median(runs) for name, runs in speeds.items()}
    print_header("Set-up", "Each second", "Range")
    for name, runs in speeds.items():
        print_row([name, f"{medians[name]:,.0f}", f"{min(runs):,.0f} to {max(runs):,.0f}"])
    print()
    return medians


@dataclass(frozen=True)
class Ratio:
    name: str
    value: float
    at_least: float = 0
    at_most: float = math.inf


def report(*ratios: Ratio) -> int:
    """Returns the exit status: 1 if a target is missed."""
    print_header("Ratio", "Measured", "Target")
    for ratio in ratios:
        target = f"at least {ratio.at_least}" if ratio.at_least else f"at most {ratio.at_most}"
        print_row([ratio.name, f"{ratio.value:.2f}", target])
    return 0 if all(ratio.at_least <= ratio.value <= ratio.at_most for ratio in ratios) else 1
