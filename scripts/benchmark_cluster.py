"""Times the placements on four hosts with links of 1 Gbit/s, and checks `troupe plan` against them.

Run it as `scripts/cluster 4 --rate 1gbit PYTHON scripts/benchmark_cluster.py`, with a Python that
has torch and safetensors. It exits with 1 if a ratio misses its target.
"""

import argparse
import gzip
import json
import shlex
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from runs import (
    BINARIES,
    ROOT,
    Ratio,
    compare_losses,
    logged_losses,
    measure,
    output_of,
    print_header,
    print_row,
    report,
    troupe,
)

HOSTS = ["h1", "h2", "h3", "h4"]
PLACEMENTS = ["auto", "replicated", "sharded", "server"]
STEPS = {"classify": 108, "lm": 20, "sparse": 164}
CHECKED_STEPS = 10


def bytes_sent_by_hosts() -> list[int]:
    links = [
        json.loads(output_of("ip", "-n", h, "-s", "-j", "link", "show", "eth0")) for h in HOSTS
    ]
    return [link[0]["stats64"]["tx"]["bytes"] for link in links]


class Workload:
    def __init__(self, name: str, data: Path, scratch: Path) -> None:
        self.name = name
        self.config = ROOT / f"configs/bench/{name}.yaml"
        self.out = scratch / "run"
        self.settings = [f"data.train={data}", f"train.max_steps={STEPS[name]}"]
        self.settings += ["train.log_every_steps=1", "cluster.link_gbit_s=1"]
        self.link_bytes: dict[tuple[str, bool], list[int]] = {}

    def command(self, placement: str, *words: str | Path, steps: int | None = None) -> Any:
        servers = 1 if placement == "server" else 0
        shape = [
            "--workers",
            str(len(HOSTS) - servers),
            "--servers",
            str(servers),
            "--threads",
            "1",
        ]
        settings = [*self.settings, f"cluster.tables={placement}"]
        settings += [] if steps is None else [f"train.max_steps={steps}"]
        return troupe(words[0], self.config, *words[1:], *shape, settings=settings)

    def train(self, placement: str, steps: int | None = None) -> float:
        """Tokens a second."""
        before = bytes_sent_by_hosts()
        where = ["--out", str(self.out), "--overwrite", "--hosts", ",".join(HOSTS)]
        summary = self.command(placement, "train", *where, steps=steps)
        sent = [new - old for new, old in zip(bytes_sent_by_hosts(), before, strict=True)]
        self.link_bytes[placement, steps == 0] = sent
        return float(summary["tokens_per_s"])

    def check_plan(self, placement: str, speed: float) -> tuple[list[str], float]:
        """A row of the table, and the worst host's error in bytes."""
        summary = json.loads((self.out / "summary.json").read_text())
        step_seconds = summary["tokens"] / summary["steps"] / speed
        plan = self.command(placement, "plan", "--json")
        predicted = [rank["sent_bytes_per_step"] for rank in plan["ranks"]]
        totals = zip(
            self.link_bytes[placement, False], self.link_bytes[placement, True], strict=True
        )
        counted = [(total - idle) / STEPS[self.name] for total, idle in totals]
        error = max(abs(a / b - 1) for a, b in zip(predicted, counted, strict=True))
        chosen = f"auto: {plan['parameters'][0]['placement']}" if placement == "auto" else placement
        sizes = [f"{sum(sizes) / 1e6:.2f}" for sizes in (predicted, counted)]
        times = [f"{seconds * 1e3:.1f}" for seconds in (plan["exchange_seconds"], step_seconds)]
        return [self.name, chosen, *sizes, f"{error:.1%}", *times], error


class Peer:
    """PyTorch on the same hosts, from the weights that a run of no steps has just left."""

    def __init__(self, workload: Workload, scratch: Path) -> None:
        self.weights = (workload.out / "model/weights.safetensors").rename(scratch / "first")
        self.batches = scratch / "batches.jsonl"
        printed = output_of(BINARIES / "print_batches", workload.config, *workload.settings)
        self.batches.write_text(printed)
        self.result: Any = None

    def train(self) -> float:
        script = ROOT / "scripts/bench/pytorch_sparse.py"
        words = [sys.executable, script, self.weights, self.batches, f"tcp://{HOSTS[0]}:29500"]
        command = f"GLOO_SOCKET_IFNAME=eth0 {shlex.join(map(str, words))}"
        ranks = [
            subprocess.Popen(
                ["on-host", host, f"{command} {rank} {len(HOSTS)}"], stdout=subprocess.PIPE
            )
            for rank, host in enumerate(HOSTS)
        ]
        outputs = [rank.communicate()[0] for rank in ranks]
        self.result = json.loads(outputs[0].splitlines()[-1])  # Gloo prints lines of its own.
        return float(self.result["tokens_per_s"])


def write_parity(ptb: Path, out: Path) -> Path:
    lines = gzip.decompress(ptb.read_bytes()).decode().splitlines()
    out.write_text("".join(f"{len(line.split()) % 2} {line}\n" for line in lines))
    return out


def run(workload: Workload, scratch: Path, rounds: int) -> tuple[list[list[str]], list[Ratio]]:
    name = workload.name
    # Starting and saving send bytes too, which a run of no steps counts.
    for placement in PLACEMENTS:
        workload.train(placement, steps=0)
    setups = {
        f"{name}, {placement}": partial(workload.train, placement) for placement in PLACEMENTS
    }
    peer = Peer(workload, scratch) if name == "sparse" else None
    speeds = list(measure(rounds, setups | ({"PyTorch DDP": peer.train} if peer else {})).values())

    rows, errors = zip(*map(workload.check_plan, PLACEMENTS, speeds), strict=True)
    ratios = [
        Ratio(f"{name}: error of the predicted bytes", max(errors), at_most=0.1),
        Ratio(f"{name}: auto over the best", speeds[0] / max(speeds[1 : len(PLACEMENTS)]), 0.9),
    ]
    if peer:
        ours, theirs = logged_losses(workload.out), peer.result["losses"]
        sides = f"Troupe and PyTorch {peer.result['version']}"
        compare_losses(sides, ours[:CHECKED_STEPS], theirs[:CHECKED_STEPS])
        ratios.append(Ratio(f"{name}: auto over PyTorch DDP", speeds[0] / speeds[-1], at_least=3))
    return list(rows), ratios


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT / "data", help="it holds sst2/ and ptb/")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=STEPS)
    arguments = parser.parse_args()
    rows, ratios = [], []
    with tempfile.TemporaryDirectory() as folder:
        scratch, ptb = Path(folder), arguments.data / "ptb/train.txt.gz"
        files = {"classify": arguments.data / "sst2/train.txt.gz", "lm": ptb}
        files["sparse"] = write_parity(ptb, scratch / "parity.txt")
        for name in [arguments.only] if arguments.only else STEPS:
            more_rows, more = run(Workload(name, files[name], scratch), scratch, arguments.rounds)
            rows += more_rows
            ratios += more
    heads = ["MB predicted", "MB counted", "Worst host", "ms of exchange predicted", "ms a step"]
    print_header("Workload", "Tables", *heads)
    for row in rows:
        print_row(row)
    print()
    return report(*ratios)


if __name__ == "__main__":
    sys.exit(main())
