"""Times `click` and `sasrec` on one thread, beside each way to write them in PyTorch.

Run it on an idle machine, with a Python that has torch. `click` also needs FBGEMM and TorchRec. It
exits with 1 if a target is missed.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from peer import Peer, Setup
from runs import ROOT, Ratio, print_speeds, report, take_turns
from speed.contest import Contest, TroupeSetup, label
from speed.operations import measure_peak, operations_done
from speed.part import Options, add_tables_python
from speed.training import PEAK, RUN_SECONDS, checked_operations

CLICK_SETUPS = [Setup(), Setup(fused_by="TorchRec"), Setup(fused_by="FBGEMM")]
USUAL = Setup(sparse=False, padded=True)


def time_setups(contest: Contest, theirs: list[Setup], rounds: int) -> tuple[list[float], float]:
    """Troupe's speed over that of each set-up, and its nominal percentage of the core's peak."""
    operations = checked_operations(contest.workload)
    assert operations
    runs = {PEAK: lambda: measure_peak() / 1e6} | contest.runs([TroupeSetup()], theirs)
    speeds = take_turns(rounds, runs)
    print(f"The first losses differ by at most {contest.loss_gap:.1e}.\n")
    medians = print_speeds(speeds)
    ours = medians[label(TroupeSetup())]
    share = 100 * ours * operations / 1e6 / medians[PEAK]
    done = share * operations_done(contest.workload) / operations
    print(f"By the operations done, Troupe is at {done:.0f}% of the peak.\n")
    return [ours / medians[label(setup)] for setup in theirs], share


def compete_on_click(contest: Contest, rounds: int) -> list[Ratio]:
    """Either of two targets is enough, so the one that is nearer to being met is judged."""
    theirs = [contest.scout.race([setup, replace(setup, compiled=True)]) for setup in CLICK_SETUPS]
    print("Examples a second.", end=" ")
    over, share = time_setups(contest, theirs, rounds)
    either = [
        Ratio("click: over PyTorch's fastest", min(over), at_least=2),
        Ratio("click: percent of the core's peak", share, at_least=70),
    ]
    nearer = max(either, key=lambda ratio: ratio.value / ratio.at_least)
    return [ratio if ratio is nearer else Ratio(ratio.name, ratio.value) for ratio in either]


def compete_on_sasrec(contest: Contest, rounds: int) -> list[Ratio]:
    def fastest(by_length: bool, padded: bool) -> Setup:
        form = Setup(by_length, padded)
        return contest.scout.find_fastest("sasrec", lambda one: replace(one, sparse=True) == form)

    contest.check_losses(Setup(padded=True))  # No causal block reads the padding.
    theirs = [contest.scout.race([USUAL]), fastest(False, False), fastest(True, True)]
    print("Tokens a second.", end=" ")
    over, share = time_setups(contest, theirs, rounds)
    return [
        Ratio("sasrec: over PyTorch as usual", over[0]),
        Ratio("sasrec: over PyTorch with the padding removed by hand", over[1], at_least=4),
        Ratio("sasrec: over its fastest set-up", min(over), at_least=2),
        Ratio("sasrec: percent of the core's peak", share),
    ]


CONTESTS = {"click": compete_on_click, "sasrec": compete_on_sasrec}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--workloads", nargs="+", choices=CONTESTS, default=list(CONTESTS))
    add("--rounds", type=int, default=3)
    add("--length", type=float, default=1, help="scales the length of the runs; 0.1 is a rehearsal")
    add("--data", type=Path, default=ROOT / "data", help="with amazon-beauty")
    add_tables_python(parser)
    options = Options(**vars(parser.parse_args()))
    ratios = []
    with Peer(tables_python=options.tables_python) as peer:
        print(f"## Beside PyTorch {peer.ask('version')}\n")
        for name in options.workloads:
            print(f"### {name}\n", flush=True)
            with options.workload(name) as workload:
                contest = Contest(workload, peer, RUN_SECONDS, options.length)
                ratios += CONTESTS[name](contest, options.rounds)
    return report(*ratios)


if __name__ == "__main__":
    sys.exit(main())
