"""Times the Tree-LSTM beside the core's peak and DyNet, in turns, on one thread.

Run it with a Python that has DyNet (`pip install dyNET38`). It exits with 1 if a ratio misses its
target.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from runs import ROOT, Ratio, compare_losses, measure, report
from speed.operations import measure_peak
from tree_workload import TreeWorkload

BATCH, STEPS = 64, 133  # One epoch.
LARGE_BATCH, LARGE_STEPS = 2048, 7  # Over a million nodes in a graph.
PEER_STEPS = 35
CHECKED_STEPS = 10


def graph_seconds(run: Any) -> float:
    return float(run["building_seconds"] + run["batching_seconds"])


def median_of(runs: list[Any], figure: Callable[[Any], float]) -> float:
    return statistics.median(map(figure, runs))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT / "data", help="it holds sst2/")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    runs: list[Any] = []
    large_runs: list[Any] = []
    peer_runs: list[Any] = []
    with tempfile.TemporaryDirectory() as scratch:
        workload = TreeWorkload(arguments.data, Path(scratch))
        compare_losses(
            "Troupe and DyNet",
            workload.train(BATCH, CHECKED_STEPS)["losses"],
            workload.run_peer(BATCH, CHECKED_STEPS)["losses"],
        )

        def speed(run: Any, batch: int, kept: list[Any]) -> float:
            kept.append(run)
            return float(batch * run["steps"] / run["seconds"])

        speeds = measure(
            arguments.rounds,
            {
                "The core's peak, MFLOP": lambda: measure_peak() / 1e6,
                "Troupe, trees": lambda: speed(workload.train(BATCH, STEPS), BATCH, runs),
                f"Troupe in batches of {LARGE_BATCH}, trees": lambda: speed(
                    workload.train(LARGE_BATCH, LARGE_STEPS), LARGE_BATCH, large_runs
                ),
                "DyNet, trees": lambda: speed(
                    workload.run_peer(BATCH, PEER_STEPS), BATCH, peer_runs
                ),
            },
        )
    peak, ours, _, theirs = speeds.values()
    peer_core = median_of(
        peer_runs, lambda run: BATCH * run["steps"] / (run["seconds"] - run["building_seconds"])
    )
    small, large = (
        median_of(each, lambda run: graph_seconds(run) / run["nodes"])
        for each in (runs, large_runs)
    )
    step = {name: runs[0][name] / runs[0]["steps"] for name in runs[0] if name != "losses"}
    print(
        f"A tree is {step['operations'] / BATCH / 1e6:.1f} MFLOP. A step has {step['nodes']:,.0f} "
        f"nodes in {step['batches']:.0f} batches, and {step['copied_merges']:.0f} of its "
        f"{step['merges']:.0f} merges copy.\nBuilding and batching take {small * 1e9:.0f} ns a "
        f"node, and {large * 1e9:.0f} ns in a graph of "
        f"{large_runs[0]['nodes'] / large_runs[0]['steps']:,.0f}.\nTroupe is {ours / theirs:.1f} "
        f"times as fast as DyNet, and {ours / peer_core:.1f} times if DyNet's building, which is "
        "in Python, is not counted.\n"
    )
    operations = median_of(runs, lambda run: run["operations"] / run["seconds"])
    graph_share = median_of(runs, lambda run: graph_seconds(run) / run["seconds"])
    return report(
        Ratio("Percent of the core's peak", 100 * operations / (peak * 1e6), at_least=50),
        Ratio("Percent of a step in building and batching", 100 * graph_share, at_most=15),
        Ratio("Their time for a node, in a graph 32 times as large", large / small, at_most=2),
    )


if __name__ == "__main__":
    sys.exit(main())
