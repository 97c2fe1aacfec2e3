"""The workloads of configs/bench, and the files that let PyTorch train on the very same batches."""

import gzip
import json
import sys
from pathlib import Path
from typing import Any

from runs import BINARIES, ROOT, compare_losses, logged_losses, output_of, troupe

DATA_FILES = {
    "classify": "sst2/train.txt.gz",
    "tag": "conll2000/train.txt.gz",
    "lm": "ptb/train.txt.gz",
    "g2p": "cmudict/train.txt.gz",
    "sparse": "ptb/train.txt.gz",
}
CHECKED_STEPS = 10


def write_parity(text: Path, out: Path) -> Path:
    lines = gzip.decompress(text.read_bytes()).decode().splitlines()
    out.write_text("".join(f"{len(line.split()) % 2} {line}\n" for line in lines))
    return out


class Workload:
    def __init__(self, name: str, data: Path, scratch: Path, *settings: str) -> None:
        self.name = name
        self.config = ROOT / f"configs/bench/{name}.yaml"
        file = data / DATA_FILES[name]
        if name == "sparse":
            file = write_parity(file, scratch / "parity.txt")
        self.settings = [f"data.train={file}", "train.log_every_steps=1"]
        self.settings += ["checkpoint.at_end=false", *settings]
        self.out = scratch / "run"
        self.weights = scratch / "weights.safetensors"
        self.batches = scratch / "batches.jsonl"

    def train(self, options: str, *settings: str) -> float:
        """Tokens a second."""
        words = ["--out", str(self.out), "--overwrite", *options.split()]
        summary = troupe("train", self.config, *words, settings=[*self.settings, *settings])
        return float(summary["tokens_per_s"])

    def prepare_peer(self) -> None:
        """Writes the first weights and the batches."""
        self.train("--device cpu", "train.max_steps=0")
        (self.out / "model/weights.safetensors").rename(self.weights)
        self.batches.write_text(output_of(BINARIES / "print_batches", self.config, *self.settings))

    def run_peer(self, options: str) -> Any:
        script = ROOT / "scripts/bench/pytorch_train.py"
        files = [self.weights, self.batches]
        return json.loads(output_of(sys.executable, script, self.name, *files, *options.split()))

    def check_losses(self, version: str, theirs: list[float]) -> None:
        """Those of the last run, against PyTorch's."""
        ours = logged_losses(self.out)[:CHECKED_STEPS]
        compare_losses(f"Troupe and PyTorch {version} on {self.name}", ours, theirs[:CHECKED_STEPS])
