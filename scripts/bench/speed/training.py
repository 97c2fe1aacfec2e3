"""The five workloads beside PyTorch's best set-ups: speed, share of the peak, and memory."""

import math
import sys
from dataclasses import replace
from functools import partial
from typing import Any

from peer import Peer, Setup
from runs import Ratio, print_speeds, print_table, take_turns
from speed.contest import WARM_UP_STEPS, Contest, TroupeSetup, label
from speed.operations import measure_peak, operations_done, operations_per_token
from speed.part import Findings, Options
from speed.scouting import is_packed_on_one_thread, orders_for
from workloads import Workload

RUN_SECONDS = 2.0
MIB = 1 << 20
PEAK = "The core's peak, MFLOP"
LONE_PAIR = "Troupe, 2 lone workers on half batches"

ONE_THREAD = "1 thread, over PyTorch packed on the same batches"
ONE_CORE = "1 core for the Loader too, over FBGEMM"
TWO_CORES = "2 cores, Troupe's fastest over PyTorch's fastest"
SECOND_WORKER = "2 workers over 1"
OVER_ONE_CORE = "2 workers over 1 that is held to a core"
UNJOINED = "2 lone workers on half batches, over 1"
SECOND_THREAD = "2 threads over 1"
OVER_DDP = "2 workers, over PyTorch DDP on the same batches"
SHARE = "1 thread, percent of the core's peak, nominal"
TRUE_SHARE = "The same from the operations done"
MEMORY = "Peak memory over its limit"
DENSE = ("classify", "tag", "g2p", "lm")
TARGETS: dict[str, dict[str, float]] = {
    ONE_THREAD: {"classify": 3, "tag": 3, "g2p": 2.8, "lm": 1.4, "sparse": 4},
    ONE_CORE: {"sparse": 4},
    TWO_CORES: {"classify": 1.3, "tag": 2.5, "g2p": 1.7, "lm": 1.5, "sparse": 4},
    SECOND_THREAD: {"tag": 1.75},
    SECOND_WORKER: dict.fromkeys(DENSE, 1.85) | {"sparse": 1.3},
    OVER_ONE_CORE: {"sparse": 1.6},
    UNJOINED: {},
    OVER_DDP: {"classify": 3.5, "tag": 5, "g2p": 3, "lm": 1.5, "sparse": 12},
    SHARE: {"classify": 70, "tag": 70, "g2p": 65, "lm": 65},
    TRUE_SHARE: {},
}
# The targets were set for these operations a token. That of `g2p` is rough.
STATED_OPERATIONS = {"classify": 1.57e6, "tag": 2.98e6, "g2p": 5.6e6, "lm": 15.8e6}
STATED_OPERATIONS |= {"click": 1.51e6, "sasrec": 0.69e6}


def checked_operations(workload: Workload) -> float | None:
    counted = operations_per_token(workload)
    if counted and not math.isclose(counted, STATED_OPERATIONS[workload.name], rel_tol=0.03):
        sys.exit(f"{workload.name} has {counted:.3g} operations a token, unlike its targets' model")
    return counted


def measure_memory(contest: Contest, setup: Setup, options: Options) -> dict[str, Any]:
    """PyTorch's is that of a process which has done nothing else, and has loaded no compiler."""
    workload, steps = contest.workload, WARM_UP_STEPS + contest.pytorch_steps(setup)
    python = (options.tables_python or sys.executable) if setup.fused_by else options.memory_python
    with Peer(python=python) as peer:
        version = peer.ask("version")
        theirs = peer.train(workload, replace(setup, compiled=False), steps, WARM_UP_STEPS)
    limit = theirs["peak_rss_mib"] / 3
    if workload.name == "sparse":
        table_bytes = 4 * max(math.prod(parameter["shape"]) for parameter in workload.parameters())
        limit = (1.1 * 2 * table_bytes + 100e6) / MIB  # Adagrad has a moment for each element.
    return {
        "troupe_mib": max(contest.troupe_peaks_mib[TroupeSetup()]),
        "pytorch_mib": theirs["peak_rss_mib"],
        "limit_mib": limit,
        "pytorch_version": version,
    }


def compete(workload: Workload, peer: Peer, options: Options) -> dict[str, Any]:
    print(f"### {workload.name}\n", flush=True)
    operations = checked_operations(workload)
    contest = Contest(workload, peer, RUN_SECONDS, options.length)
    find_fastest = partial(contest.scout.find_fastest, workload.name)
    packed = find_fastest(is_packed_on_one_thread)
    ddp = find_fastest(lambda setup: setup.ranks == 2 and not setup.by_length)
    # Threads and DDP are too close for brief tries to choose between, so the best of each is timed.
    theirs = [packed, ddp, find_fastest(lambda setup: setup.ranks == 2)]
    theirs.append(find_fastest(lambda setup: setup.ranks == 1))
    ours = [TroupeSetup()] + [
        TroupeSetup(workers, threads, by_length)
        for by_length in orders_for(workload.name)
        for workers, threads in ((2, 1), (1, 2))
    ]
    pinned = [TroupeSetup(pinned=True)] if workload.name in TARGETS[ONE_CORE] else []
    runs = {PEAK: lambda: measure_peak() / 1e6} | contest.runs(ours + pinned, theirs)
    if workload.name in DENSE:
        runs[LONE_PAIR] = contest.time_lone_pair
    speeds = take_turns(options.rounds, runs)
    print(f"Tokens a second. The first losses differ by at most {contest.loss_gap:.1e}.\n")
    medians = print_speeds(speeds)

    one_thread, two_workers = (medians[label(TroupeSetup(workers))] for workers in (1, 2))
    fastest = [max(medians[label(setup)] for setup in side) for side in (ours[1:], theirs)]
    quotients = {
        ONE_THREAD: [one_thread, medians[label(packed)]],
        TWO_CORES: fastest,
        SECOND_THREAD: [medians[label(TroupeSetup(threads=2))], one_thread],
        SECOND_WORKER: [two_workers, one_thread],
        OVER_DDP: [two_workers, medians[label(ddp)]],
    }
    if pinned:
        quotients[ONE_CORE] = [medians[label(pinned[0])], medians[label(packed)]]
        quotients[OVER_ONE_CORE] = [two_workers, medians[label(pinned[0])]]
    if LONE_PAIR in medians:
        quotients[UNJOINED] = [medians[LONE_PAIR], one_thread]
    if operations:
        quotients[TRUE_SHARE] = [100 * one_thread * operations_done(workload) / 1e6, medians[PEAK]]
        quotients[SHARE] = [100 * one_thread * operations / 1e6, medians[PEAK]]
    return {
        **contest.figures(),
        "operations_per_token": operations,
        "speeds": speeds,
        "quotients": quotients,
        "memory": measure_memory(contest, packed, options),
    }


def judge(name: str, figures: dict[str, Any]) -> dict[str, Ratio]:
    ratios = {
        row: Ratio(f"{name}: {row}", ours / theirs, at_least=TARGETS[row].get(name, -math.inf))
        for row, (ours, theirs) in figures["quotients"].items()
    }
    used = figures["memory"]["troupe_mib"] / figures["memory"]["limit_mib"]
    return ratios | {MEMORY: Ratio(f"{name}: {MEMORY}", used, at_most=1)}


def run(options: Options) -> Findings:
    figures = {}
    with Peer(ranks=2, tables_python=options.tables_python) as peer:
        version = peer.ask("version")
        for name in options.workloads:
            with options.workload(name) as workload:
                figures[name] = compete(workload, peer, options)

    columns = [judge(name, figures[name]) for name in figures]
    print(f"### Beside PyTorch {version}\n")
    print_table(
        ["Ratio", *figures],
        [[row, *(str(ratios.get(row, "")) for ratios in columns)] for row in [*TARGETS, MEMORY]],
    )
    memories = [own["memory"] for own in figures.values()]
    rows = {
        "Troupe": "troupe_mib",
        f"PyTorch {memories[0]['pytorch_version']}": "pytorch_mib",
        "Troupe's limit": "limit_mib",
    }
    print_table(
        ["Peak MiB on 1 thread", *figures],
        [[row, *(f"{memory[key]:,.0f}" for memory in memories)] for row, key in rows.items()],
    )
    return Findings(
        {"pytorch_version": version, "workloads": figures},
        [ratio for ratios in columns for ratio in ratios.values()],
    )
