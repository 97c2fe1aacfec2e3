"""Times a Transformer encoder on one thread beside PyTorch, and compares their peak memory.

Run it on an idle machine, with a Python that has torch. It exits with 1 if a target is missed.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from peer import Peer, Setup
from runs import ROOT, Ratio, measure, report
from speed.contest import WARM_UP_STEPS, Contest, TroupeSetup, label
from workloads import Workload

RUN_SECONDS = 5.0
USUAL = Setup(padded=True, sparse=False)
# Each with a sparse table too, as that saves PyTorch's Adam the rows that no batch touches.
TUNED = [
    Setup(by_length, padded, sparse)
    for by_length, padded in [(False, False), (True, False), (True, True)]
    for sparse in (True, False)
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT / "data", help="with sst2")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--length", type=float, default=1, help="scales the length of the runs")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch, Peer() as peer:
        workload = Workload("encoder", arguments.data, Path(scratch))
        contest = Contest(workload, peer, RUN_SECONDS, arguments.length)
        fastest = contest.scout.race(TUNED)
        contest.scout.race([USUAL])
        speeds = measure(arguments.rounds, contest.runs([TroupeSetup()], [USUAL, fastest]))
        print(f"PyTorch {peer.ask('version')}. The first losses differ by {contest.loss_gap:.1e}.")
        with Peer() as fresh:
            steps = WARM_UP_STEPS + contest.pytorch_steps(USUAL)
            their_peak = fresh.train(workload, USUAL, steps, WARM_UP_STEPS)["peak_rss_mib"]

    ours = speeds[label(TroupeSetup())]
    our_peak = max(contest.troupe_peaks_mib[TroupeSetup()])
    print(f"Peak MiB: Troupe {our_peak:,.0f}, PyTorch {their_peak:,.0f}.")
    return report(
        Ratio("Over PyTorch as usually written", ours / speeds[label(USUAL)], at_least=2.8),
        Ratio("Over its fastest set-up", ours / speeds[label(fastest)], at_least=1.4),
        Ratio("Peak memory over PyTorch's", our_peak / their_peak, at_most=0.5),
    )


if __name__ == "__main__":
    sys.exit(main())
