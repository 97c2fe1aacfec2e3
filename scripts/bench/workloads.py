"""The workloads of configs/bench, and the files that let PyTorch train on the very same batches."""

import copy
import gzip
import re
import statistics
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from click_log import write_click_log
from runs import (
    BINARIES,
    ROOT,
    logged_losses,
    logged_steps,
    output_of,
    seconds_to_first_step,
    troupe,
)

DATA_FILES = {
    "classify": "sst2/train.txt.gz",
    "composed_lstm": "sst2/train.txt.gz",
    "encoder": "sst2/train.txt.gz",
    "finetune": "sst2/train.txt.gz",
    "tag": "conll2000/train.txt.gz",
    "crf": "conll2000/train.txt.gz",
    "lm": "ptb/train.txt.gz",
    "g2p": "cmudict/train.txt.gz",
    "sparse": "ptb/train.txt.gz",
    "sasrec": "amazon-beauty/all.txt.gz",
}
ENCODER = ROOT / "models/all-MiniLM-L6-v2"
CHECKED_STEPS = 10
CLICK_BATCH = 1024
LONGEST_HISTORY = 50
ONE_THREAD = "--device cpu --threads 1"


def write_parity(text: Path, out: Path) -> Path:
    with gzip.open(text, "rt") as lines, out.open("w") as file:
        file.writelines(f"{len(line.split()) % 2} {line}" for line in lines)
    return out


def write_last_items(histories: Path, out: Path) -> Path:
    with gzip.open(histories, "rt") as lines, out.open("w") as file:
        for user, *items in map(str.split, lines):
            print(user, *items[-LONGEST_HISTORY:], file=file)
    return out


def for_steps(steps: int) -> list[str]:
    """The settings for that many steps, in however many epochs."""
    return ["train.epochs=", f"train.max_steps={steps}"]


def sorting(by_length: bool) -> str:
    return f"train.sort_by_length={str(by_length).lower()}"


class Workload:
    def __init__(
        self,
        name: str,
        data: Path,
        scratch: Path,
        *settings: str,
        write_clicks: Callable[[Path], Path] = write_click_log,
    ) -> None:
        self.name = name
        self.config = ROOT / f"configs/bench/{name}.yaml"
        is_generated = name == "click"
        self.file = write_clicks(scratch / "click.csv") if is_generated else data / DATA_FILES[name]
        if name == "sparse":
            self.file = write_parity(self.file, scratch / "parity.txt")
        if name == "sasrec":
            self.file = write_last_items(self.file, scratch / "histories.txt")
        self.settings = [f"data.train={self.file}", "train.log_every_steps=1"]
        if name == "finetune":
            self.settings.append(f"model.encoder.pretrained.from={ENCODER}")
        self.settings += ["checkpoint.at_end=false", *settings]
        self.scratch = scratch
        self.out = scratch / "run"
        self.saved_weights = self.out / "model/weights.safetensors"
        self.weights = scratch / "weights.safetensors"

    def writing_to(self, folder: str) -> "Workload":
        other = copy.copy(self)
        other.out = self.scratch / folder
        return other

    @property
    def batch_size(self) -> int:
        return int(re.findall(r"batch_size: (\d+)", self.config.read_text())[0])

    def run(self, options: str, *settings: str) -> Any:
        """Trains, and returns the summary."""
        words = ["--out", str(self.out), "--overwrite", *options.split()]
        return troupe("train", self.config, *words, settings=[*self.settings, *settings])

    def train(self, options: str, *settings: str) -> float:
        """Tokens a second."""
        return float(self.run(options, *settings)["tokens_per_s"])

    def time_first_step(self, options: str, *settings: str) -> float:
        return seconds_to_first_step(self.out, lambda: self.run(options, *settings))

    def time_step(self) -> float:
        """Makes a short run on one thread, and returns the seconds of its median step."""
        self.run(ONE_THREAD, *for_steps(200 if self.name == "sparse" else CHECKED_STEPS))
        ends = [step["seconds"] for step in logged_steps(self.out)]
        return float(statistics.median(end - start for start, end in pairwise(ends)))

    def parameters(self) -> list[Any]:
        """Each has a `name`, a `shape`, and a `gradient`, which is sparse for a table."""
        return list(troupe("plan", self.config, "--json", settings=self.settings)["parameters"])

    @cached_property
    def model_options(self) -> dict[str, Any]:
        """What PyTorch's model cannot tell from the weights: the rows of each column's table."""
        if self.name != "click":
            return {}
        fields = troupe("prepare", self.config, "--json", settings=self.settings)["train"]["fields"]
        names = sorted(name for name in fields if "vocabulary" in fields[name])
        return {"columns": {name: fields[name]["vocabulary"] for name in names}}

    def save_first_weights(self) -> None:
        self.run("--device cpu", "train.max_steps=0")
        self.saved_weights.rename(self.weights)

    def write_batches(self, steps: int, by_length: bool = False) -> Path:
        """Those of the first steps, a line of JSON for each."""
        path = self.scratch / f"{steps}-{'sorted' if by_length else 'shuffled'}.jsonl"
        if not path.exists():
            settings = [*self.settings, *for_steps(steps), sorting(by_length)]
            path.write_text(output_of(BINARIES / "print_batches", self.config, *settings))
        return path

    def first_losses(self) -> list[float]:
        """Of the last run."""
        return logged_losses(self.out)[:CHECKED_STEPS]
