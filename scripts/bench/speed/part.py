"""What each part of the benchmark is given, and what it gives back."""

import argparse
import math
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from click_log import ROWS, write_click_log
from runs import Ratio
from workloads import CLICK_BATCH, Workload


def add_tables_python(parser: argparse.ArgumentParser) -> None:
    purpose = "one that has FBGEMM and TorchRec, if this one has not; they need a certain PyTorch"
    parser.add_argument("--tables-python", type=Path, help=purpose)


@dataclass(frozen=True)
class Options:
    data: Path
    workloads: list[str]
    rounds: int
    length: float  # Scales the length of every run, and shortens the log of `click`.
    memory_python: Path = Path(sys.executable)
    tables_python: Path | None = None

    @contextmanager
    def workload(self, name: str, *settings: str) -> Iterator[Workload]:
        batches = math.ceil(ROWS / CLICK_BATCH * min(self.length, 1))
        log = partial(write_click_log, rows=batches * CLICK_BATCH)
        with tempfile.TemporaryDirectory() as scratch:
            yield Workload(name, self.data, Path(scratch), *settings, write_clicks=log)


@dataclass
class Findings:
    figures: dict[str, Any] = field(default_factory=dict)
    ratios: list[Ratio] = field(default_factory=list)
