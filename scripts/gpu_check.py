"""Tests the kernels on this machine's first GPU, and times the workloads there beside PyTorch.

It needs a Python that has torch. It stops at its time limit, says what it left out, and exits with
1 if anything failed or was left out. `--device cpu` rehearses it without a GPU.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from runs import BINARIES, ROOT, print_header, print_row
from workloads import DATA_FILES, Workload

BATCH_SIZES = {"classify": 64, "tag": 32, "lm": 20, "g2p": 64, "sparse": 512}
WARM_UP_STEPS = 5
# The first is the one whose losses must equal Troupe's.
SETUPS = {"lm": "packed-sparse packed-dense", "sparse": "packed-sparse"}
OTHER_SETUPS = "packed-sparse packed-dense padded-dense"
TEST_SECONDS = 60


def run_test(*command: str | Path) -> None:
    result = subprocess.run(
        command, check=False, capture_output=True, text=True, timeout=TEST_SECONDS
    )
    lines = (result.stdout + result.stderr).splitlines()
    print("\n".join(lines[-40:] if result.returncode != 0 or "doctor" in command else lines[-2:]))
    if result.returncode != 0:
        sys.exit(f"it ended with status {result.returncode}")


def sanitize(tool: str) -> None:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    program = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:{toolkit}")
    if program is None:
        sys.exit("compute-sanitizer is not installed")
    checks = [BINARIES / "gpu_tests", "--gtest_filter=Kernels.EachMatchesTheCpu"]
    run_test(program, "--tool", tool, "--error-exitcode", "1", *checks)


def speed_after_warm_up(run: Path) -> float:
    steps = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    first, last = steps[WARM_UP_STEPS - 1], steps[-1]
    tokens = last["seconds"] * last["tokens_per_s"] - first["seconds"] * first["tokens_per_s"]
    return float(tokens / (last["seconds"] - first["seconds"]))


def time_workload(
    name: str, batch: int, arguments: argparse.Namespace, rows: list[list[str]]
) -> None:
    settings = [f"train.batch_size={batch}", "train.epochs=", f"train.max_steps={arguments.steps}"]
    device = f"--device {arguments.device}" + (" --tf32" if arguments.tf32 else "")
    setups = SETUPS.get(name, OTHER_SETUPS)
    with tempfile.TemporaryDirectory() as scratch:
        workload = Workload(name, arguments.data, Path(scratch), *settings)
        workload.prepare_peer()
        workload.train(f"{device} --workers 1 --threads 1")
        ours = speed_after_warm_up(workload.out)
        peer = workload.run_peer(f"{setups} {device}")
        best = max(setups.split(), key=lambda setup: peer[setup]["tokens_per_s"])
        theirs = peer[best]["tokens_per_s"]
        if not arguments.tf32:
            workload.check_losses(peer["version"], peer["packed-sparse"]["losses"])
    rows.append([name, str(batch), f"{ours:,.0f}", f"{theirs:,.0f}", best, f"{ours / theirs:.2f}"])


def attempt(name: str, task: Callable[[], None], deadline: float) -> bool:
    print(f"## {name}", flush=True)
    try:
        if time.monotonic() >= deadline:
            raise TimeoutError
        signal.setitimer(signal.ITIMER_REAL, deadline - time.monotonic() + 0.01)
        task()
    except (TimeoutError, subprocess.TimeoutExpired):
        print("LEFT OUT: the time is up")
        return False
    except SystemExit as failure:
        print(f"FAILED: {failure}")
        return False
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return True


def time_is_up(*_: object) -> None:
    raise TimeoutError


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument(
        "--tf32", action="store_true", help="on both sides; losses are not compared"
    )
    parser.add_argument("--data", type=Path, default=ROOT / "data")
    parser.add_argument("--steps", type=int, default=45, help=f"{WARM_UP_STEPS} are not timed")
    parser.add_argument("--seconds", type=float, default=470, help="the time limit")
    arguments = parser.parse_args()
    if arguments.steps <= WARM_UP_STEPS:
        parser.error(f"--steps must be above {WARM_UP_STEPS}")
    start = time.monotonic()
    signal.signal(signal.SIGALRM, time_is_up)

    rows: list[list[str]] = []
    tasks = {"troupe doctor": partial(run_test, BINARIES / "troupe", "doctor")}
    if arguments.device == "cuda" or "TROUPE_CUDA_PLUGIN" in os.environ:
        tasks["kernel tests"] = partial(
            run_test, BINARIES / "gpu_tests", "--gtest_filter=-Plugin.*"
        )
    for factor in (1, 8):
        for name in DATA_FILES:
            batch = factor * BATCH_SIZES[name]
            tasks[f"{name}, batches of {batch}"] = partial(
                time_workload, name, batch, arguments, rows
            )
    if arguments.device == "cuda":
        for tool in ("memcheck", "racecheck"):
            tasks[f"compute-sanitizer {tool}"] = partial(sanitize, tool)
    unmet = [
        name for name, task in tasks.items() if not attempt(name, task, start + arguments.seconds)
    ]

    print(f"## Tokens a second on --device {arguments.device}")
    print_header("Workload", "Batch", "Troupe", "PyTorch's best", "Its set-up", "Ratio")
    for row in rows:
        print_row(row)
    print(
        f"\n{time.monotonic() - start:.0f} s. Failed or left out: {'; '.join(unmet) or 'nothing'}."
    )
    return 1 if unmet else 0


if __name__ == "__main__":
    sys.exit(main())
