"""Times the placements on four hosts with links of 1 Gbit/s, and checks `troupe plan` against them.

Run it as `scripts/cluster 4 --rate 1gbit PYTHON scripts/bench/benchmark_cluster.py`, with a
Python that has torch. It exits with 1 if a ratio misses its target.
"""

import argparse
import json
import shlex
import sys
import tempfile
from functools import partial
from pathlib import Path

from peer import Peer, Setup
from runs import ROOT, Ratio, compare_losses, measure, output_of, print_table, report, troupe
from workloads import CHECKED_STEPS, Workload

HOSTS = ["h1", "h2", "h3", "h4"]
PLACEMENTS = ["auto", "replicated", "sharded", "server"]
STEPS = {"classify": 108, "lm": 15, "sparse": 82}


def bytes_sent_by_hosts() -> list[int]:
    links = [output_of("ip", "-n", host, "-s", "-j", "link", "show", "eth0") for host in HOSTS]
    return [json.loads(link)[0]["stats64"]["tx"]["bytes"] for link in links]


def ranks_for(placement: str) -> str:
    servers = 1 if placement == "server" else 0
    return f"--workers {len(HOSTS) - servers} --servers {servers} --threads 1 --device cpu"


def on_host(rank: int, command: list[str]) -> list[str]:
    return ["on-host", HOSTS[rank], f"exec env GLOO_SOCKET_IFNAME=eth0 {shlex.join(command)}"]


class Trial:
    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.link_bytes: dict[tuple[str, bool], list[int]] = {}

    def train(self, placement: str, *settings: str) -> float:
        before = bytes_sent_by_hosts()
        options = f"--hosts {','.join(HOSTS)} {ranks_for(placement)}"
        speed = self.workload.train(options, f"cluster.tables={placement}", *settings)
        sent = [new - old for new, old in zip(bytes_sent_by_hosts(), before, strict=True)]
        self.link_bytes[placement, speed > 0] = sent
        return speed

    def train_ddp(self) -> float:
        workload = self.workload
        with Peer(len(HOSTS), place=on_host) as peer:
            result = peer.train(workload, Setup(ranks=len(HOSTS)), STEPS[workload.name], warm_up=5)
            sides = f"Troupe and PyTorch {peer.ask('version')} on {workload.name}"
        compare_losses(sides, workload.first_losses(), result["losses"][:CHECKED_STEPS])
        return float(result["tokens_per_s"])

    def check_plan(self, placement: str, speed: float) -> tuple[list[str], float]:
        """A row of the table, and the worst host's error in bytes."""
        workload = self.workload
        summary = json.loads((workload.out / "summary.json").read_text())
        settings = [*workload.settings, f"cluster.tables={placement}"]
        plan = troupe(
            "plan", workload.config, "--json", *ranks_for(placement).split(), settings=settings
        )
        predicted = [rank["sent_bytes_per_step"] for rank in plan["ranks"]]
        totals = zip(
            self.link_bytes[placement, True], self.link_bytes[placement, False], strict=True
        )
        counted = [(total - idle) / summary["steps"] for total, idle in totals]
        error = max(abs(a / b - 1) for a, b in zip(predicted, counted, strict=True))

        chosen = f"auto: {plan['parameters'][0]['placement']}" if placement == "auto" else placement
        sizes = [f"{sum(sizes) / 1e6:.2f}" for sizes in (predicted, counted)]
        step_seconds = summary["tokens"] / summary["steps"] / speed
        times = [f"{seconds * 1e3:.1f}" for seconds in (plan["exchange_seconds"], step_seconds)]
        return [workload.name, chosen, *sizes, f"{error:.1%}", *times], error


def run(workload: Workload, rounds: int) -> tuple[list[list[str]], list[Ratio]]:
    name, trial = workload.name, Trial(workload)
    # Starting and saving send bytes too, which a run of no steps counts.
    for placement in PLACEMENTS:
        trial.train(placement, "train.max_steps=0")
    setups = {f"{name}, {placement}": partial(trial.train, placement) for placement in PLACEMENTS}
    if name == "sparse":
        workload.save_first_weights()
        setups["PyTorch DDP"] = partial(trial.train_ddp)
    speeds = list(measure(rounds, setups).values())

    rows, errors = zip(*map(trial.check_plan, PLACEMENTS, speeds), strict=True)
    ratios = [
        Ratio(f"{name}: error of the predicted bytes", max(errors), at_most=0.1),
        Ratio(f"{name}: auto over the best", speeds[0] / max(speeds[1 : len(PLACEMENTS)]), 0.9),
    ]
    if name == "sparse":
        ratios.append(Ratio(f"{name}: auto over PyTorch DDP", speeds[0] / speeds[-1], at_least=3))
    return list(rows), ratios


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT / "data", help="it holds sst2/ and ptb/")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=STEPS, default=list(STEPS))
    arguments = parser.parse_args()
    rows, ratios = [], []
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as scratch:
            settings = f"train.max_steps={STEPS[name]}", "cluster.link_gbit_s=1"
            more_rows, more = run(
                Workload(name, arguments.data, Path(scratch), *settings), arguments.rounds
            )
        rows += more_rows
        ratios += more
    heads = ["MB predicted", "MB counted", "Worst host", "ms of exchange predicted", "ms a step"]
    print_table(["Workload", "Tables", *heads], rows)
    return report(*ratios)


if __name__ == "__main__":
    sys.exit(main())
