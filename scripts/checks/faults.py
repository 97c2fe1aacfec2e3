"""Kills, stops and cuts off parts of jobs at seeded moments, and checks that each job still ends
with the bytes of an undisturbed run. It needs hosts, and processes that are all its own:

    scripts/cluster 3 python3 scripts/checks/faults.py --rounds 200
"""

import argparse
import contextlib
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fault_jobs import EVAL_PERIOD, JOBS, SAVES_AT_THE_END, STEPS, write_jobs

ROOT = Path(__file__).resolve().parents[2]
HOSTS = ["h1", "h2", "h3"]
HANG_S = 120
STRAY_S = 5
FAULTS = [
    "kill a worker",
    "cut a host off",
    "kill the launcher",
    "stop a server",
    "stop a worker",
    "kill a server",
    "cut two hosts apart",
    "stop the launcher",
    "terminate the launcher",
]
MOMENTS = ["in a step", "in mid-save", "in an evaluation", "in the final save", "in start-up"]
TOO_LATE = "after the job's end"


class RoundError(Exception):
    pass


def wait_until(condition: Callable[[], object], what: str, seconds: float = HANG_S) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise RoundError(f"{what} took over {seconds} s")
        time.sleep(0.001)


def other_processes() -> dict[int, bytes]:
    """By id, the environments of all that are alive here but this script and its ancestors."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if int(folder.name) > os.getpid() and (
                environment := (folder / "environ").read_bytes()
            ):
                found[int(folder.name)] = environment
    return found


def pid_of_rank(rank: int) -> int | None:
    processes = other_processes()
    variable = f"OMPI_COMM_WORLD_RANK={rank}\0".encode()
    return next((pid for pid, environment in processes.items() if variable in environment), None)


def set_link(command: str) -> None:
    subprocess.run(command.split(), check=True)


@dataclass
class Round:
    troupe: Path
    folder: Path
    number: int

    def __post_init__(self) -> None:
        self.rng = random.Random(self.number)
        self.fault = FAULTS[self.number % len(FAULTS)]
        self.moment = self.rng.choice(MOMENTS)
        is_final = self.moment == "in the final save"
        self.job = SAVES_AT_THE_END if is_final else self.rng.choice(sorted(JOBS))
        self.out = self.folder / f"round-{self.number}"
        self.log = self.folder / f"round-{self.number}.log"

    def start(self, *words: str) -> subprocess.Popen[bytes]:
        """With ranks and a placement drawn anew."""
        self.servers = 1 if "server" in self.fault else self.rng.randrange(2)
        if "cut" in self.fault or self.rng.random() < 0.25:
            self.workers = len(HOSTS) - self.servers
            shape = ["--hosts", ",".join(HOSTS)]
        else:
            self.workers = self.rng.randint(2 - self.servers, 3)
            shape = ["--workers", str(self.workers)]
        # A lost host may take the only server with it, but never two of three hosts.
        tables = self.rng.choice(["sharded", "server" if self.servers else "replicated"])
        shape += ["--servers", str(self.servers), "--set", f"cluster.tables={tables}"]
        command = ["train", f"{self.job}.yaml", "--out", str(self.out), *shape, *words]
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [self.troupe, *command], cwd=self.folder, stdout=log, stderr=log
            )

    def await_moment(self, launcher: subprocess.Popen[bytes]) -> None:
        metrics = self.out / "metrics.jsonl"

        def logged() -> list[str]:
            return metrics.read_text().splitlines() if metrics.exists() else []

        if self.moment == "in start-up":
            wait_until(lambda: pid_of_rank(self.workers + self.servers - 1), "starting the ranks")
            drawn = time.monotonic() + self.rng.uniform(0, 0.3)
            # On a fast machine, a whole job can take less than that.
            wait_until(lambda: time.monotonic() > drawn or logged(), "getting to the fault")
            return
        step = self.rng.randrange(1, STEPS * 3 // 4)

        def has_come() -> bool:
            lines = logged()
            steps = sum('"rate"' in line for line in lines)
            if self.moment == "in the final save":
                return steps == STEPS and any(self.out.glob("model/weights*.part"))
            if steps < step:
                return False
            drafts = list(self.out.glob("model/*.part"))
            if self.moment == "in an evaluation":
                return steps % EVAL_PERIOD == 0 and '"dev"' not in lines[-1] and not drafts
            drafts += self.out.glob("checkpoints/*.*.part")
            return self.moment == "in a step" or bool(drafts)

        wait_until(lambda: has_come() or launcher.poll() is not None, "getting to the fault")
        if launcher.poll() is not None:
            self.moment = TOO_LATE

    def strike(self, launcher: subprocess.Popen[bytes]) -> None:
        verb = self.fault.split()[0]
        sent = {"kill": signal.SIGKILL, "stop": signal.SIGSTOP}.get(verb, signal.SIGTERM)
        if self.fault == "cut a host off":
            set_link(f"ip link set {self.rng.choice(HOSTS)} nomaster")
        elif self.fault == "cut two hosts apart":
            for host in self.rng.sample(HOSTS, 2):
                set_link(f"bridge link set dev {host} isolated on")
            wait_until(lambda: launcher.poll() is not None or self.has_restarted(), "noticing")
            mend_links()
        elif self.fault.endswith("launcher"):
            launcher.send_signal(sent)
            if sent == signal.SIGSTOP:
                time.sleep(self.rng.uniform(0, 3))  # Shorter or longer than the timeout.
                launcher.send_signal(signal.SIGCONT)
        else:
            rank = self.workers if "server" in self.fault else self.rng.randrange(self.workers)
            if pid := pid_of_rank(rank):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, sent)

    def has_restarted(self) -> bool:
        return "Restart 1" in self.log.read_text()

    def await_end(self, launcher: subprocess.Popen[bytes]) -> int:
        wait_until(lambda: launcher.poll() is not None, "the job")
        wait_until(lambda: not other_processes(), "ending its processes", STRAY_S)
        if left := list(Path("/dev/shm").iterdir()):
            raise RoundError(f"it left {left}")
        if state := {0: "done", 1: "failed", 75: "stopped"}.get(launcher.returncode):
            if json.loads((self.out / "status.json").read_text())["state"] != state:
                raise RoundError(f"its status does not say {state}")
            if f"<dd>{state}</dd>" not in (self.out / "report.html").read_text():
                raise RoundError(f"its report does not say {state}")
        return launcher.returncode

    def play(self) -> str:
        """Returns how the job got to its end."""
        launcher = self.start()
        self.await_moment(launcher)
        self.strike(launcher)
        status = self.await_end(launcher)
        mend_links()
        allowed = {"kill the launcher": -signal.SIGKILL, "terminate the launcher": 75}
        # A job that has never got through its start is not restarted.
        if status not in (0, allowed.get(self.fault, 1 if self.moment == "in start-up" else 0)):
            raise RoundError(f"it ended with status {status}")
        if status != 0 and self.await_end(self.start("--resume")) != 0:
            raise RoundError("--resume failed")
        if results_of(self.out) != results_of(self.folder / self.job):
            raise RoundError("its results differ from the undisturbed run's")
        if drafts := list(self.out.rglob("*.part")):
            raise RoundError(f"it left {drafts}")
        shutil.rmtree(self.out)
        if status != 0:
            return "--resume"
        return "restarted" if self.has_restarted() else "went on"


def mend_links() -> None:
    for host in HOSTS:
        set_link(f"ip link set {host} master switch")
        set_link(f"bridge link set dev {host} isolated off")


def results_of(run: Path) -> object:
    summary = json.loads((run / "summary.json").read_text())
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    logged = [(line["step"], line.get("dev"), line.get("best")) for line in lines]
    figures = [summary[key] for key in ("steps", "examples", "tokens", "saved_step", "dev")]
    return (run / "model/weights.safetensors").read_bytes(), figures, logged


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=len(FAULTS))
    parser.add_argument("--first", type=int, default=0, help="a round's number is its seed")
    parser.add_argument("--troupe", type=Path, default=ROOT / "build/release/bin/troupe")
    options = parser.parse_args()
    if socket.gethostname() != "head" or os.getppid() != 1:
        parser.error(f"run it under `scripts/cluster {len(HOSTS)}`")

    troupe = options.troupe.resolve()
    endings: Counter[tuple[str, str]] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        write_jobs(Path(scratch))
        for job in [*JOBS, SAVES_AT_THE_END]:
            command = [troupe, "train", f"{job}.yaml", "--out", job]
            subprocess.run(command, cwd=scratch, check=True, capture_output=True)
        for number in range(options.first, options.first + options.rounds):
            one = Round(troupe, Path(scratch), number)
            print(f"round {number}, {one.job}: {one.fault} {one.moment}", file=sys.stderr)
            try:
                way = one.play()
            except RoundError as error:
                sys.exit(f"{one.log.read_text()}\nround {number} failed: {error}")
            endings.update([(one.fault, way), (one.moment, way)])

    ways = ["restarted", "--resume", "went on"]
    for title, names in (("Fault", sorted(FAULTS)), ("Moment", [*MOMENTS, TOO_LATE])):
        rows = [[name, *(str(endings[name, way]) for way in ways)] for name in names]
        for row in ([title, *ways], ["---"] * (1 + len(ways)), *rows):
            print("|", " | ".join(row), "|")
        print()
    return 0


if __name__ == "__main__":
    sys.exit(main())
