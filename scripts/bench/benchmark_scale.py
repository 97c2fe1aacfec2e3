"""Checks the collectives, the cost model and the servers on many hosts, and predicts for more.

Run it as `scripts/cluster 32 python3 scripts/bench/benchmark_scale.py`. It exits with 1 if a figure
misses its target.
"""

import argparse
import json
import math
import os
import signal
import statistics
import sys
import tempfile
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from hosts import Cluster, mean_step, plan_for, running, set_rate
from runs import BINARIES, ROOT, Ratio, logged_steps, output_of, print_table, report, troupe
from workloads import ONE_THREAD, Workload, for_steps

UNLIMITED = 100  # Gbit/s
Workloads = Callable[[str], Workload]

PERCEPTRON = """
data: {format: table, column_types: {x: vector}}
model:
  x: {numbers: x}
  hidden: {mlp: {input: x, sizes: [64, 32]}}
  label: {softmax: {input: hidden, target: label}}
train: {batch_size: 64, pieces: 32}
"""


def compare_collectives(_: Workloads) -> list[Ratio]:
    shapes = {
        "2 on a host": Cluster(2, per_host=2),
        "8 on a host": Cluster(8, per_host=8),
        "4 hosts": Cluster(4),
        "8 hosts": Cluster(8),
        "4 hosts of 4": Cluster(16, per_host=4),
    }
    set_rate(1)
    columns = []
    for cluster in shapes.values():
        mpirun = ["mpirun", "--allow-run-as-root", "--bind-to", "none", "--host", cluster.slots]
        lines = map(json.loads, output_of(*mpirun, BINARIES / "bench_collectives").splitlines())
        columns.append(
            {
                one["bytes"]: statistics.median(one["mpi"]) / statistics.median(one["halving"])
                for one in lines
            }
        )
    rows = [[f"{size:,}", *(f"{one[size]:.2f}" for one in columns)] for size in columns[0]]
    print_table(["MPI's time over halving's, by bytes", *shapes], rows)
    return []


def messages_in_step(config: Path, cluster: Cluster, *settings: str) -> float:
    """Of the busiest rank, as Open MPI counts them. That includes those of its own collectives."""
    steps = [2, 12]
    counts: list[list[int]] = []
    for count in steps:
        with tempfile.TemporaryDirectory() as scratch:
            monitoring = {"": "ob1,monitoring", "_monitoring_enable": "1"}
            monitoring |= {
                "_monitoring_enable_output": "3",
                "_monitoring_filename": f"{scratch}/rank",
            }
            command = [
                "env",
                *(f"OMPI_MCA_pml{name}={value}" for name, value in monitoring.items()),
            ]
            command += [str(BINARIES / "troupe"), "train", str(config), "--out", f"{scratch}/run"]
            changes = [word for one in [*settings, *for_steps(count)] for word in ("--set", one)]
            output_of(*command, *cluster.flags, *changes)
            files = [Path(f"{scratch}/rank.{rank}.prof") for rank in range(cluster.workers)]
            tables = [[line.split() for line in file.read_text().splitlines()] for file in files]
            counts.append(
                [sum(int(row[5]) for row in rows if row[:1] in (["E"], ["I"])) for rows in tables]
            )
    most: int = max(late - early for early, late in zip(*counts, strict=True))
    return most / (steps[1] - steps[0])


def count_messages(workloads: Workloads) -> list[Ratio]:
    scratch = workloads("classify").scratch
    rows = [{"x": [math.sin(n * at) for at in range(32)], "label": n % 2} for n in range(1280)]
    (scratch / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    config = scratch / "perceptron.yaml"
    config.write_text(PERCEPTRON)
    set_rate(UNLIMITED)
    return [
        Ratio(
            f"Messages of a rank in a step, {where}, {mode}",
            messages_in_step(config, cluster, f"data.train={scratch}/rows.jsonl", setting),
            at_most=20,
        )
        for where, cluster in {
            "one host": Cluster(32, per_host=32),
            "32 hosts": Cluster(32),
        }.items()
        for mode, setting in {
            "default": "train.seed=1",
            "reproducible": "train.reproducible=true",
        }.items()
    ]


def check_cost_model(workloads: Workloads) -> list[Ratio]:
    sharded = "cluster.tables=sharded"
    cases = [("classify", Cluster(hosts), 0.05, sharded) for hosts in (4, 8, 16)]
    cases += [("sparse", Cluster(hosts), 0.1 / hosts * 2, sharded) for hosts in (4, 8, 16)]
    cases += [("sparse", Cluster(8, servers), 0.1, "cluster.tables=server") for servers in (1, 4)]
    cases.append(("classify", Cluster(16, per_host=4), 0.05, sharded))
    rows, byte_errors, time_errors, served = [], [], [], {}
    for name, cluster, gbit_s, setting in cases:
        workload = workloads(name)
        set_rate(gbit_s)
        plan = plan_for(workload, cluster, gbit_s, setting)
        step = mean_step(workload, cluster, setting, seconds=4)
        predicted = sum(rank["sent_bytes_per_step"] for rank in plan["ranks"])
        if cluster.per_host > 1:
            predicted = plan["link_bytes_per_step"] * len(cluster.hosts)
        byte_errors.append(abs(predicted / sum(step.sent) - 1))
        time_errors.append(abs(plan["exchange_seconds"] / step.seconds - 1))
        served[cluster.servers] = step.tokens_per_s
        shape = [len(cluster.hosts), cluster.workers, cluster.servers, gbit_s * 1000]
        sizes = [f"{size / 1e6:.2f}" for size in (predicted, sum(step.sent))]
        times = [f"{seconds * 1e3:.0f}" for seconds in (plan["exchange_seconds"], step.seconds)]
        rows.append([name, *(f"{number:g}" for number in shape), *sizes, *times])
    heads = ["MB predicted", "MB counted", "ms of exchange predicted", "ms a step"]
    print_table(["Workload", "Hosts", "Workers", "Servers", "Mbit/s", *heads], rows)
    return [
        Ratio("Worst error of the bytes, percent", 100 * max(byte_errors), at_most=5),
        Ratio("Worst error of the time, percent", 100 * max(time_errors), at_most=25),
        Ratio("Four servers over one", served[4] / served[1], at_least=3),
    ]


def kill_and_resume(workloads: Workloads) -> list[Ratio]:
    """64 ranks lose one after a checkpoint, and 24 finish their run."""
    workload, steps = workloads("classify"), 24
    common = [
        *for_steps(steps),
        "train.batch_size=128",
        "checkpoint.every_steps=8",
        "cluster.max_restarts=0",
    ]
    set_rate(UNLIMITED)
    ratios = []
    for mode, settings in {
        "float32": common,
        "reproducible": [*common, "train.reproducible=true", "train.pieces=64"],
    }.items():
        workload.run(ONE_THREAD, *settings)
        alone, weights = logged_steps(workload.out), workload.saved_weights.read_bytes()
        with running(workload, Cluster(64, per_host=4), *settings) as logged:
            next(
                step
                for step in logged
                if step["step"] >= 12 and any(workload.out.glob("checkpoints/*/manifest*"))
            )
            ranks = json.loads((workload.out / "status.json").read_text())["ranks"]
            os.kill(ranks[37]["pid"], signal.SIGKILL)
        fewer = Cluster(24, per_host=4)
        words = ["--out", str(workload.out), "--resume", *fewer.flags]
        troupe("train", workload.config, *words, settings=[*workload.settings, *settings])
        pairs = zip(alone, logged_steps(workload.out), strict=True)
        gap = max(abs(one["loss"] - many["loss"]) for one, many in pairs)
        is_same = workload.saved_weights.read_bytes() == weights
        print(f"{mode}: losses differ by at most {gap:.1e}; the same bytes: {is_same}\n")
        ratios.append(
            Ratio(f"{mode}: gap to one worker's losses, millionths", gap * 1e6, at_most=10)
        )
    return [*ratios, Ratio("reproducible: the same bytes", is_same, at_least=1)]


def predict(workloads: Workloads) -> list[Ratio]:
    """A step is its slowest worker's computing, and then the exchange."""
    rows = []
    for name, each in {"classify": 16, "lm": 20, "sparse": 32}.items():
        workload = workloads(name)
        workload.run(ONE_THREAD, *for_steps(40), f"train.batch_size={each}")
        ends = [
            (one["seconds"], one["seconds"] * one["tokens_per_s"])
            for one in logged_steps(workload.out)[3:]
        ]
        spent = [(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(ends)]
        compute = statistics.mean(seconds for seconds, _ in spent)
        costs = [seconds / tokens for seconds, tokens in spent]
        jitter = statistics.stdev(costs) / statistics.mean(costs)
        for workers in (8, 64, 256, 1024):
            plan = plan_for(
                workload, Cluster(workers, per_host=8), 25, f"train.batch_size={each * workers}"
            )
            # Blom's estimate of the largest of so many normal values.
            worst = statistics.NormalDist().inv_cdf((workers - 0.375) / (workers + 0.25))
            slowest = 1 + math.hypot(plan["token_imbalance"] - 1, worst * jitter)
            step = compute * slowest + plan["exchange_seconds"]
            figures = [
                plan["link_bytes_per_step"] / 1e6,
                compute * 1e3,
                slowest,
                plan["exchange_seconds"] * 1e3,
            ]
            rows.append(
                [
                    name,
                    f"{workers:,}",
                    *(f"{one:.2f}" for one in figures),
                    f"{workers * compute / step:,.0f}",
                ]
            )
    heads = [
        "MB on a link",
        "ms of computing",
        "Slowest over mean",
        "ms of exchange",
        "Over one worker",
    ]
    print_table(["Predicted", "Workers", *heads], rows)
    return []


PARTS = {
    "collectives": compare_collectives,
    "messages": count_messages,
    "model": check_cost_model,
    "resume": kill_and_resume,
    "predictions": predict,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT / "data", help="it holds sst2/ and ptb/")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        for part in arguments.only:
            ratios += PARTS[part](lambda name: Workload(name, arguments.data, Path(scratch)))
    return report(*ratios)


if __name__ == "__main__":
    sys.exit(main())
