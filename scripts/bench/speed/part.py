"""What each part of the benchmark is given, and what it gives back."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runs import Ratio
from workloads import Workload


@dataclass(frozen=True)
class Options:
    data: Path
    workloads: list[str]
    rounds: int
    length: float  # Scales the length of every run.
    memory_python: Path

    @contextmanager
    def workload(self, name: str, *settings: str) -> Iterator[Workload]:
        with tempfile.TemporaryDirectory() as scratch:
            yield Workload(name, self.data, Path(scratch), *settings)


@dataclass
class Findings:
    figures: dict[str, Any] = field(default_factory=dict)
    ratios: list[Ratio] = field(default_factory=list)
