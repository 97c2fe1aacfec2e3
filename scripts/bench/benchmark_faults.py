"""What safety costs: reproducible mode, checkpoints of a 2 GiB table, and a restart.

The checkpoints need 6 GiB of memory and 14 GiB of disk. It exits with 1 if a target is missed.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from runs import ROOT, Ratio, measure, report, troupe_command
from workloads import Workload, for_steps

ROWS = (2 << 30) // (64 * 4)
PERIOD_S = 30
POLL_S = 0.005


def reproducible_mode(data: Path, scratch: Path) -> list[Ratio]:
    ratios = []
    for name in ("classify", "tag"):
        workload = Workload(name, data, scratch, *for_steps(200), "train.log_every_steps=")
        for workers in (1, 2):
            options = f"--workers {workers} --threads 1 --device cpu"
            setups = {
                f"{name} on {workers}, {mode}": partial(workload.train, options, *settings)
                for mode, settings in (
                    ("default", []),
                    ("reproducible", ["train.reproducible=true"]),
                )
            }
            default, reproducible = measure(5, setups).values()
            label = f"reproducible over default, {name} on {workers}"
            ratios.append(Ratio(label, reproducible / default, at_least=0.9))
    return ratios


class EndlessRun:
    def __init__(self, workload: Workload, options: str, *settings: str) -> None:
        self.out = workload.out
        (self.out / "status.json").unlink(missing_ok=True)
        endless = [*workload.settings, "train.epochs=1000000", "train.max_steps=", *settings]
        words = ["--out", str(self.out), "--overwrite", *options.split()]
        command = troupe_command("train", workload.config, *words, settings=endless)
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)

    def __enter__(self) -> "EndlessRun":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def status_above(self, **least: int) -> Any:
        while self.process.poll() is None:
            if (path := self.out / "status.json").exists():
                status = json.loads(path.read_text())
                if all(status[key] > value for key, value in least.items()):
                    return status
            time.sleep(POLL_S)
        sys.exit("troupe train failed")


def peak_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def checkpoints(data: Path, scratch: Path) -> list[Ratio]:
    """One run, whose periods are in turn without a checkpoint and with one."""
    workload = Workload("sparse", data, scratch, f"data.fields.text.buckets={ROWS}")
    settings = ["checkpoint.keep=2", "train.log_every_steps=100"]
    with EndlessRun(workload, "--threads 1 --device cpu", *settings) as run:
        pid = run.status_above(step=500)["ranks"][0]["pid"]
        memory_before = peak_mib(pid)

        def steps_a_second(saves: bool) -> float:
            first = run.status_above()
            if saves:
                run.process.send_signal(signal.SIGUSR1)
            time.sleep(PERIOD_S)
            last = run.status_above()
            if saves != (last["checkpoint_step"] > first["checkpoint_step"]):
                sys.exit(f"the checkpoint was not done within {PERIOD_S} s")
            return float(last["step"] - first["step"]) / PERIOD_S

        setups = {"steps, no checkpoint": False, f"steps, one every {PERIOD_S} s": True}
        speeds = measure(
            3, {name: partial(steps_a_second, saves) for name, saves in setups.items()}
        )
        print(f"The peak memory rose from {memory_before:.0f} to {peak_mib(pid):.0f} MiB.\n")
    quiet, saving = speeds.values()
    return [Ratio("speed with checkpoints over without", saving / quiet, at_least=0.9)]


def restart(data: Path, scratch: Path) -> list[Ratio]:
    workload = Workload("classify", data, scratch)
    settings = ["checkpoint.every_steps=20", "cluster.max_restarts=5"]
    seconds = []
    with EndlessRun(workload, "--workers 2 --device cpu", *settings) as run:
        status = run.status_above(checkpoint_step=0)
        for restarts in range(5):
            began = time.monotonic()
            os.kill(status["ranks"][restarts % 2]["pid"], signal.SIGKILL)
            status = run.status_above(step=run.status_above(restarts=restarts)["step"])
            seconds.append(time.monotonic() - began)
    print(f"The median restart took {statistics.median(seconds):.2f} s.\n")
    return [Ratio("seconds from a kill to the next step, at worst", max(seconds), at_most=5)]


def main() -> int:
    parts = {"reproducible": reproducible_mode, "checkpoints": checkpoints, "restart": restart}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT / "data")
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    options = parser.parse_args()
    ratios = []
    for name in options.only:
        with tempfile.TemporaryDirectory() as scratch:
            ratios += parts[name](options.data, Path(scratch))
    return report(*ratios)


if __name__ == "__main__":
    sys.exit(main())
