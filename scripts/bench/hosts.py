"""Runs on the hosts of scripts/cluster, watched while they are in full swing."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runs import output_of, troupe, troupe_command
from workloads import ONE_THREAD, Workload, for_steps

WARM_UP_STEPS = 3
FEWEST_STEPS = 8


@dataclass(frozen=True)
class Cluster:
    """The servers have a host each."""

    workers: int
    servers: int = 0
    per_host: int = 1

    @property
    def hosts(self) -> list[str]:
        return [f"h{number + 1}" for number in range(self.workers // self.per_host + self.servers)]

    @property
    def ranks(self) -> list[str]:
        return f"--workers {self.workers} --servers {self.servers}".split()

    @property
    def flags(self) -> list[str]:
        return ["--hosts", self.slots, *self.ranks, *ONE_THREAD.split()]

    @property
    def slots(self) -> str:
        counts = [self.per_host] * (self.workers // self.per_host) + [1] * self.servers
        return ",".join(f"{host}:{count}" for host, count in zip(self.hosts, counts, strict=True))


@dataclass(frozen=True)
class Step:
    seconds: float
    tokens: float
    sent: list[float]  # Bytes, by host.

    @property
    def tokens_per_s(self) -> float:
        return self.tokens / self.seconds


def set_rate(gbit_s: float) -> None:
    output_of("set-rate", f"{gbit_s * 1000:g}mbit")


def bytes_sent(hosts: list[str]) -> list[int]:
    """As the switch has received them."""
    lines = [
        line.replace(":", " ").split() for line in Path("/proc/net/dev").read_text().splitlines()
    ]
    received = {name: count for name, count, *_ in lines}
    return [int(received[host]) for host in hosts]


@contextmanager
def running(workload: Workload, cluster: Cluster, *settings: str) -> Iterator[Iterator[Any]]:
    """Gives each logged step as it comes. The run is killed afterwards, and saves nothing."""
    shutil.rmtree(workload.out, ignore_errors=True)
    words = ["--out", str(workload.out), *cluster.flags]
    command = troupe_command(
        "train", workload.config, *words, settings=[*workload.settings, *settings]
    )
    messages, log = workload.scratch / "messages", workload.out / "metrics.jsonl"

    def wait() -> None:
        if job.poll() is not None:
            sys.exit(f"the run ended early:\n{messages.read_text()}")
        time.sleep(0.002)

    def steps() -> Iterator[Any]:
        while not log.exists():
            wait()
        with log.open() as lines:
            while True:
                line = lines.readline()
                while not line.endswith("\n"):
                    wait()
                    line += lines.readline()
                yield json.loads(line)

    with messages.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as job:
        try:
            yield steps()
        finally:
            job.kill()
    ranks = json.loads((workload.out / "status.json").read_text())["ranks"]
    while any(Path(f"/proc/{rank['pid']}/exe").exists() for rank in ranks):
        time.sleep(0.01)


def mean_step(workload: Workload, cluster: Cluster, *settings: str, seconds: float = 2) -> Step:
    with running(workload, cluster, *for_steps(10**6), *settings) as steps:
        first = next(step for step in steps if step["step"] >= WARM_UP_STEPS)
        before = bytes_sent(cluster.hosts)
        last = next(
            step
            for step in steps
            if step["seconds"] > first["seconds"] + seconds
            and step["step"] >= first["step"] + FEWEST_STEPS
        )
        after = bytes_sent(cluster.hosts)
    count = last["step"] - first["step"]
    tokens = last["seconds"] * last["tokens_per_s"] - first["seconds"] * first["tokens_per_s"]
    return Step(
        (last["seconds"] - first["seconds"]) / count,
        tokens / count,
        [(new - old) / count for new, old in zip(after, before, strict=True)],
    )


def plan_for(workload: Workload, cluster: Cluster, gbit_s: float, *settings: str) -> Any:
    links = [f"cluster.link_gbit_s={gbit_s}", f"cluster.workers_per_host={cluster.per_host}"]
    everything = [*workload.settings, *links, *settings]
    return troupe("plan", workload.config, "--json", *cluster.ranks, settings=everything)
