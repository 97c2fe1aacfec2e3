"""Times three sequence models on one thread, beside PyTorch as usually written and at its best.

Run it on an idle machine, with a Python that has torch and transformers. It exits with 1 if a
target is missed.
"""

import argparse
import sys
from pathlib import Path

from peer import Peer, Setup
from runs import ROOT, Ratio, print_speeds, report, take_turns
from speed.contest import Contest, TroupeSetup, label
from speed.operations import measure_peak, operations_done
from speed.part import Options
from speed.training import PEAK, RUN_SECONDS, measure_memory

# Over PyTorch as usually written, which takes the same batches, and over its fastest set-up.
TARGETS = {"encoder": (2.8, 1.4), "finetune": (1.9, 1.25), "crf": (4, 1.8)}
USUAL = dict.fromkeys(TARGETS, Setup(sparse=False, padded=True)) | {"crf": Setup(sparse=False)}


def compete(name: str, peer: Peer, options: Options) -> list[Ratio]:
    print(f"### {name}\n", flush=True)
    with options.workload(name) as workload:
        contest = Contest(workload, peer, RUN_SECONDS, options.length)
        usual = contest.scout.race([USUAL[name]])
        fastest = contest.scout.find_fastest(name, lambda setup: setup.threads == setup.ranks == 1)
        runs = contest.runs([TroupeSetup()], [usual, fastest])
        speeds = take_turns(options.rounds, runs | {PEAK: lambda: measure_peak() / 1e6})
        operations = operations_done(workload)
        memory = measure_memory(contest, usual, options)
    print(f"Tokens a second. The first losses differ by at most {contest.loss_gap:.1e}.\n")
    medians = print_speeds(speeds)
    ours = medians[label(TroupeSetup())]
    over_usual, over_fastest = TARGETS[name]
    share = memory["troupe_mib"] / memory["pytorch_mib"]
    return [
        Ratio(f"{name}: over PyTorch as usual", ours / medians[label(usual)], over_usual),
        Ratio(f"{name}: over its fastest set-up", ours / medians[label(fastest)], over_fastest),
        Ratio(f"{name}: peak memory over PyTorch's", share, at_most=0.5),
        Ratio(f"{name}: percent of the core's peak", 100 * ours * operations / 1e6 / medians[PEAK]),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--workloads", nargs="+", choices=TARGETS, default=list(TARGETS))
    add("--rounds", type=int, default=3)
    add("--length", type=float, default=1, help="scales the length of the runs; 0.1 is a rehearsal")
    add("--data", type=Path, default=ROOT / "data")
    add("--memory-python", type=Path, default=sys.executable, help="as for benchmark.py")
    options = Options(**vars(parser.parse_args()))
    with Peer() as peer:
        print(f"## Beside PyTorch {peer.ask('version')}\n")
        ratios = [ratio for name in options.workloads for ratio in compete(name, peer, options)]
    return report(*ratios)


if __name__ == "__main__":
    sys.exit(main())
