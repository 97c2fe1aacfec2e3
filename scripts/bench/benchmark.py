"""Times the workloads of configs/bench beside PyTorch, in turns, from the same weights and batches.

Run it on an idle machine, with a Python that has torch. `sparse` also needs FBGEMM. It prints
Markdown, writes every figure as JSON, draws the README's chart, and exits with 1 if a target is
missed.
"""

import argparse
import json
import platform
import re
import shutil
import sys
import time
from pathlib import Path
from typing import Any

from runs import ROOT, report
from speed import chart, latency, scale, sizes, training
from speed.part import Options, add_tables_python

PARTS = {"training": training.run, "sizes": sizes.run, "latency": latency.run, "scale": scale.run}
WORKLOADS = ["classify", "tag", "g2p", "lm", "sparse"]
PANELS = {
    "1 thread, the same batches, packed": training.ONE_THREAD,
    "2 cores, each side's fastest set-up": training.TWO_CORES,
}


def name_processor() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return str(names[0]) if names else platform.machine()


def draw_chart(results: dict[str, Any]) -> str:
    figures = results["training"]
    panels = {
        title: {name: own["quotients"][row] for name, own in figures["workloads"].items()}
        for title, row in PANELS.items()
    }
    release = figures["pytorch_version"].partition("+")[0]
    footnote = f"Whole float32 steps on {results['processor']}. Each pair has its own scale."
    if "sparse" in figures["workloads"]:
        footnote += " On sparse, the table is FBGEMM's."
    return chart.draw(panels, f"PyTorch {release}", footnote)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to run")
    add("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    add("--rounds", type=int, default=3)
    add("--length", type=float, default=1, help="scales the length of the runs; 0.1 is a rehearsal")
    add("--data", type=Path, default=ROOT / "data", help="with sst2, conll2000, cmudict and ptb")
    add(
        "--memory-python",
        type=Path,
        default=sys.executable,
        help="measures PyTorch's memory; give one with a CPU-only build if this one has CUDA",
    )
    add_tables_python(parser)
    add("--json", type=Path, default=ROOT / "runs/benchmark.json")
    add("--chart", type=Path, help="default: docs/speed.svg, if all five train at full length")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or not arguments.length > 0:
        parser.error("--rounds and --length must be positive")
    for python in filter(None, (arguments.memory_python, arguments.tables_python)):
        if not shutil.which(python):
            parser.error(f"{python} is not a program")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    workloads = [name for name in WORKLOADS if name in arguments.workloads]
    options = Options(
        arguments.data,
        workloads,
        arguments.rounds,
        arguments.length,
        arguments.memory_python,
        arguments.tables_python,
    )
    is_whole = workloads == WORKLOADS and options.length >= 1
    chart_file = arguments.chart or (ROOT / "docs/speed.svg" if is_whole else None)
    results = {"processor": name_processor(), "rounds": options.rounds, "length": options.length}
    ratios = []
    arguments.json.parent.mkdir(parents=True, exist_ok=True)

    for part in arguments.only:
        print(f"## {part.capitalize()}\n", flush=True)
        start = time.monotonic()
        findings = PARTS[part](options)
        ratios += findings.ratios
        judged = [
            {"name": ratio.name, "value": ratio.value, "target": ratio.target, "met": ratio.is_met}
            for ratio in findings.ratios
        ]
        results[part] = findings.figures | {"ratios": judged, "seconds": time.monotonic() - start}
        arguments.json.write_text(json.dumps(results, indent=1) + "\n")  # A later part may fail.
        if part == "training" and chart_file:
            chart_file.write_text(draw_chart(results), encoding="utf-8")

    missed = [ratio for ratio in ratios if not ratio.is_met]
    if ratios:
        print(f"## {len(ratios) - len(missed)} of {len(ratios)} targets are met\n")
    return report(*missed) if missed else 0


if __name__ == "__main__":
    sys.exit(main())
