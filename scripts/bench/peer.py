"""Starts PyTorch in processes of its own, and hands them tasks."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from runs import ROOT
from workloads import Workload


@dataclass(frozen=True)
class Setup:
    """A way to train in PyTorch. The default takes Troupe's batches and computes its function."""

    by_length: bool = False
    padded: bool = False
    sparse: bool = True
    compiled: bool = False
    threads: int = 1
    ranks: int = 1
    fused_by: str = ""  # A library of pytorch_tables.py, if the tables are not torch.nn's.

    @property
    def is_exact(self) -> bool:
        """A backward layer reads the padding, and a dense table's moments move in every step."""
        return self.sparse and not self.padded and not self.by_length

    def __str__(self) -> str:
        threads = "1 thread" if self.threads == 1 else f"{self.threads} threads"
        table = "sparse table" if self.sparse else "dense table"
        words = [
            f"DDP with {self.ranks}" if self.ranks > 1 else threads,
            "sorted" if self.by_length else "shuffled",
            "padded" if self.padded else "packed",
            self.fused_by or table,
        ]
        return ", ".join([*words, "compiled"] if self.compiled else words)


def on_loopback(rank: int, command: list[str]) -> list[str]:
    return ["env", "GLOO_SOCKET_IFNAME=lo", *command]


class Peer(ExitStack):
    """The processes sleep between tasks, and end with the `with` block.

    Fused tables run in `tables_python` if it is given, since FBGEMM needs a certain PyTorch.
    """

    def __init__(
        self,
        ranks: int = 1,
        python: str | Path = sys.executable,
        place: Callable[[int, list[str]], list[str]] = on_loopback,
        tables_python: Path | None = None,
    ) -> None:
        super().__init__()
        self.tables_python = tables_python
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.log = folder / "log"
        self.processes = []
        # A pool of compilers would start in the background, while something is being timed.
        program = ["env", "TORCHINDUCTOR_COMPILE_THREADS=1", str(python)]
        program.append(str(ROOT / "scripts/bench/pytorch_peer.py"))
        with self.log.open("a") as log:
            for rank in range(ranks):
                command = place(rank, [*program, str(rank), str(ranks), str(folder / "meeting")])
                process = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
                )
                self.processes.append(self.enter_context(process))
                self.callback(process.kill)

    @cached_property
    def for_fused_tables(self) -> "Peer":
        return self.enter_context(Peer(python=self.tables_python)) if self.tables_python else self

    def ask(self, task: str, ranks_asked: int = 1, /, **arguments: object) -> Any:
        """The first rank's answer. Exits with PyTorch's messages if a rank fails."""
        answers = []
        for process in self.processes[:ranks_asked]:
            assert process.stdin
            with suppress(BrokenPipeError):
                os.write(process.stdin.fileno(), json.dumps([task, arguments]).encode() + b"\n")
        for process in self.processes[:ranks_asked]:
            assert process.stdout
            answers.append(process.stdout.readline())
            if not answers[-1]:
                sys.exit(f"PyTorch failed:\n{self.log.read_text()}")
        return json.loads(answers[0])

    def train(
        self,
        workload: Workload,
        setup: Setup,
        steps: int,
        warm_up: int,
        device: str = "cpu",
        products: str = "float32",
    ) -> Any:
        """From the workload's first weights, on its first batches."""
        peer, options = self, workload.model_options
        if setup.fused_by:
            peer, options = self.for_fused_tables, options | {"fused_by": setup.fused_by}
        return peer.ask(
            "train",
            setup.ranks,
            workload=workload.name,
            weights=str(workload.weights),
            batches=str(workload.write_batches(steps, setup.by_length)),
            warm_up=warm_up,
            device=device,
            products=products,
            model_options=options,
            **{
                key: one for key, one in vars(setup).items() if key not in ("by_length", "fused_by")
            },
        )
