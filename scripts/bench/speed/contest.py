"""Troupe and PyTorch on one workload: their timed runs, and the check of their losses."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from peer import Peer, Setup
from runs import logged_steps, loss_gap, on_one_core
from speed.scouting import Scout
from workloads import CHECKED_STEPS, ONE_THREAD, Workload, for_steps, sorting

WARM_UP_STEPS = 3
PYTORCH_SHARE = 0.75  # Its runs can be shorter than Troupe's, since its first steps are not timed.
SCOUTING_SECONDS = 0.1  # Of Troupe's steps, so PyTorch takes some times as long.
FEWEST_STEPS = 3


@dataclass(frozen=True)
class TroupeSetup:
    workers: int = 1
    threads: int = 1
    by_length: bool = False
    pinned: bool = False  # To one core, which the Loader then shares.

    def __str__(self) -> str:
        cores = {(1, 1): "1 thread", (1, 2): "2 threads", (2, 1): "2 workers"}
        where = "1 core" if self.pinned else cores[self.workers, self.threads]
        return f"{where}, {'sorted' if self.by_length else 'shuffled'}"


def label(setup: TroupeSetup | Setup) -> str:
    return f"{'Troupe' if isinstance(setup, TroupeSetup) else 'PyTorch'}, {setup}"


def steps_in(seconds: float, step_seconds: float) -> int:
    return max(round(seconds / step_seconds), FEWEST_STEPS)


class Contest:
    """A timed run of Troupe lasts about `seconds * length`."""

    def __init__(self, workload: Workload, peer: Peer, seconds: float, length: float) -> None:
        self.workload, self.peer, self.seconds = workload, peer, seconds * length
        workload.save_first_weights()
        self.step_seconds = workload.time_step()
        self.losses = workload.first_losses()
        pilot = logged_steps(workload.out)[-1]
        self.step_tokens: float = pilot["seconds"] * pilot["tokens_per_s"] / pilot["step"]
        self.troupe_peaks_mib: dict[TroupeSetup, list[float]] = {}
        self.loss_gap = 0.0
        self.check_losses(Setup())
        brief = steps_in(SCOUTING_SECONDS * length, self.step_seconds)
        self.scout = Scout(partial(self.time_pytorch, steps=brief, warm_up=1))

    def time_troupe(self, setup: TroupeSetup) -> float:
        steps = steps_in(self.seconds * setup.workers * setup.threads, self.step_seconds)
        with on_one_core() if setup.pinned else nullcontext():
            summary = self.workload.run(
                f"--device cpu --workers {setup.workers} --threads {setup.threads}",
                *for_steps(steps),
                sorting(setup.by_length),
                "train.log_every_steps=",
            )
        self.troupe_peaks_mib.setdefault(setup, []).append(sum(summary["peak_rss_mb"]))
        return float(summary["tokens_per_s"])

    def time_lone_pair(self) -> float:
        """Two jobs at once, each on half batches: as two workers whose exchanges are free."""
        half = f"train.batch_size={self.workload.batch_size // 2}"
        settings = [*for_steps(steps_in(2 * self.seconds, self.step_seconds)), half]
        pair = [self.workload.writing_to(name) for name in ("left", "right")]
        with ThreadPoolExecutor() as pool:
            runs = [
                pool.submit(one.train, ONE_THREAD, *settings, "train.log_every_steps=")
                for one in pair
            ]
        return sum(run.result() for run in runs)

    def compare_losses(self, setup: Setup, losses: list[float]) -> None:
        theirs = losses[:CHECKED_STEPS]
        sides = f"On {self.workload.name}, Troupe and PyTorch ({setup})"
        self.loss_gap = max(self.loss_gap, loss_gap(sides, self.losses[: len(theirs)], theirs))

    def check_losses(self, setup: Setup) -> None:
        result = self.peer.train(self.workload, setup, CHECKED_STEPS, WARM_UP_STEPS)
        self.compare_losses(setup, result["losses"])

    def time_pytorch(self, setup: Setup, steps: int, warm_up: int = WARM_UP_STEPS) -> float:
        """Every run of a set-up that should compute Troupe's losses is held to them."""
        result = self.peer.train(self.workload, setup, warm_up + steps, warm_up)
        if setup.is_exact:
            self.compare_losses(setup, result["losses"])
        return float(result["tokens_per_s"])

    def pytorch_steps(self, setup: Setup) -> int:
        step_seconds = self.step_tokens / self.scout.best_speed(setup)
        return steps_in(PYTORCH_SHARE * self.seconds, step_seconds)

    def runs(
        self, ours: Iterable[TroupeSetup], theirs: Iterable[Setup]
    ) -> dict[str, Callable[[], float]]:
        """By label. Each gives tokens a second."""
        runs: dict[str, Callable[[], float]] = {
            label(setup): partial(self.time_troupe, setup) for setup in ours
        }
        for setup in dict.fromkeys(theirs):
            runs[label(setup)] = partial(self.time_pytorch, setup, self.pytorch_steps(setup))
            if setup.compiled:
                runs[label(setup)]()  # Some batch may need compiling again, which is not timed.
        return runs

    def figures(self) -> dict[str, Any]:
        scouted = {label(setup): speeds for setup, speeds in self.scout.speeds.items()}
        peaks = {label(setup): peaks for setup, peaks in self.troupe_peaks_mib.items()}
        return {"loss_gap": self.loss_gap, "scouted_tokens_per_s": scouted, "peaks_mib": peaks}
