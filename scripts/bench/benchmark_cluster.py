"""Times Troupe's placements, and all workloads beside PyTorch, on four hosts at 1 Gbit/s.

Run it as `scripts/cluster 4 PYTHON scripts/bench/benchmark_cluster.py`, with a Python that has
torch and transformers. It exits with 1 if a ratio misses its target.
"""

import argparse
import shlex
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from click_log import write_click_log
from hosts import WARM_UP_STEPS, Cluster, mean_step, set_rate
from peer import Peer, Setup
from runs import ROOT, Ratio, loss_gap, measure, report
from speed.part import add_tables_python
from workloads import CHECKED_STEPS, CLICK_BATCH, ONE_THREAD, Workload, for_steps

HOSTS = Cluster(4).hosts
LINKS = "cluster.link_gbit_s=1"
WITH_TABLES = ["sparse", "click"]
WORKLOADS = ["classify", "tag", "g2p", "lm", "encoder", "finetune", "crf", "sasrec", *WITH_TABLES]
PLACEMENTS = {
    "replicated": (Cluster(4), "cluster.tables=replicated"),
    "sharded": (Cluster(4), "cluster.tables=sharded"),
    "a server": (Cluster(3, 1), "cluster.tables=server"),
    "bfloat16": (Cluster(4), "cluster.send_as=bfloat16"),
}


def on_host(rank: int, command: list[str]) -> list[str]:
    return ["on-host", HOSTS[rank], f"exec env GLOO_SOCKET_IFNAME=eth0 {shlex.join(command)}"]


def time_troupe(workload: Workload, cluster: Cluster, *settings: str) -> float:
    return mean_step(workload, cluster, LINKS, *settings).tokens_per_s


def pytorch_runs(workload: Workload, peers: dict[str, Peer]) -> dict[str, Callable[[], float]]:
    """Each run that should compute Troupe's losses is held to them."""
    workload.save_first_weights()
    workload.run(ONE_THREAD, *for_steps(CHECKED_STEPS))
    losses = workload.first_losses()
    steps = WARM_UP_STEPS + {"finetune": 2, "sparse": 25, "click": 15}.get(workload.name, 7)

    def time(peer: Peer, setup: Setup) -> float:
        result = peer.train(workload, setup, steps, WARM_UP_STEPS)
        if setup.is_exact:
            theirs = result["losses"][:CHECKED_STEPS]
            loss_gap(f"On {workload.name}, Troupe and {setup}", losses[: len(theirs)], theirs)
        return float(result["tokens_per_s"])

    setups = [("DDP", Setup(ranks=4))]
    if workload.name in WITH_TABLES:
        setups.append(("TorchRec", Setup(ranks=4, fused_by="sharded TorchRec")))
    elif workload.name != "lm":
        setups.append(("DDP", Setup(ranks=4, padded=True)))
    return {f"PyTorch, {setup}": partial(time, peers[peer], setup) for peer, setup in setups}


def compete(workload: Workload, peers: dict[str, Peer], rounds: int) -> list[Ratio]:
    name = workload.name
    print(f"### {name}\n", flush=True)
    ours = {"Troupe": partial(time_troupe, workload, Cluster(4))}
    if name in ("classify", "sparse"):
        ours |= {
            f"Troupe, {how}": partial(time_troupe, workload, *rest)
            for how, rest in PLACEMENTS.items()
        }
    theirs = pytorch_runs(workload, peers)
    speeds = measure(rounds, ours | theirs)
    best = max(speeds[setup] for setup in theirs)
    ratios = [Ratio(f"{name}: over PyTorch's fastest", speeds["Troupe"] / best, at_least=1)]
    if len(ours) > 1:
        fixed = max(speeds[f"Troupe, {how}"] for how in PLACEMENTS if how != "bfloat16")
        ratios.append(Ratio(f"{name}: auto over the best placement", speeds["Troupe"] / fixed, 0.9))
    if name == "sparse":
        share = speeds["Troupe, a server"] / speeds["Troupe, sharded"]
        ratios.append(Ratio("sparse: a server over sharded", share, at_least=0.48))
    return ratios


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT / "data")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    add_tables_python(parser)
    arguments = parser.parse_args()
    set_rate(1)
    clicks = partial(write_click_log, rows=200 * CLICK_BATCH)
    ratios = []
    with Peer(4, place=on_host) as ddp:
        print(f"## Beside PyTorch {ddp.ask('version', 4)}\n")
        for name in arguments.only:
            with ExitStack() as stack:
                scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                peers = {"DDP": ddp, "TorchRec": ddp}
                if name in WITH_TABLES and arguments.tables_python:
                    peers["TorchRec"] = stack.enter_context(
                        Peer(4, arguments.tables_python, on_host)
                    )
                workload = Workload(name, arguments.data, scratch, write_clicks=clicks)
                ratios += compete(workload, peers, arguments.rounds)
    return report(*ratios)


if __name__ == "__main__":
    sys.exit(main())
