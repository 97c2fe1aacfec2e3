"""Runs `troupe train` as a child, so a run from Python has the command's workers and restarts."""

import json
import os
import selectors
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

from troupe import _command
from troupe._errors import Error
from troupe._progress import Progress, bar_width

Callback: TypeAlias = Callable[[dict[str, Any]], object]

# What mpirun and srun tell their ranks. The child starts a job of its own.
_VARIABLES_OF_RANK = ("OMPI_COMM_WORLD_", "PMIX_", "PMI_")


class Launcher:
    """launcher/caller.h has the other side."""

    def __init__(self, words: list[str], progress: Progress, callback: Callback | None) -> None:
        variables = {
            name: value
            for name, value in _command.environment().items()
            if not name.startswith(_VARIABLES_OF_RANK)
        }
        try:
            # In a group of its own, it hears of a Ctrl-C only once, and from here.
            self._process = subprocess.Popen(
                [_command.PROGRAM, "train", "--with-caller", *words],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=variables | {"TROUPE_TERMINAL_COLUMNS": str(bar_width())},
                process_group=0,
            )
        except (OSError, ValueError) as error:
            raise Error(f"the troupe command could not be started: {error}") from None
        self._progress = progress
        self._callback = callback
        self._unfinished = b""
        self._decisions: dict[int, bool] = {}  # By step. A restart may repeat an evaluation.

    def wait(self) -> int:
        """The exit status. The run saves and stops before an exception here is raised."""
        assert self._process.stdin
        failure: BaseException | None = None
        with self._process, selectors.DefaultSelector() as pipes:
            pipes.register(self._process.stdout, selectors.EVENT_READ, self._take_results)  # type: ignore[arg-type]
            pipes.register(self._process.stderr, selectors.EVENT_READ, self._progress.take)  # type: ignore[arg-type]
            while pipes.get_map():
                try:
                    self._read(pipes)
                except BaseException as error:
                    # The second SIGINT ends the run without a checkpoint.
                    if failure is None or isinstance(error, KeyboardInterrupt):
                        self._process.send_signal(signal.SIGINT)
                    failure = failure or error
                    self._leave()
        if failure:
            raise failure
        return self._process.returncode

    def _leave(self) -> None:
        """A forked process may hold the pipe open, so a run that waits for an answer gets one."""
        assert self._process.stdin
        with suppress(BrokenPipeError, ValueError):  # It may have gone, or been left before.
            self._process.stdin.write(b"go on\n")
        self._process.stdin.close()

    def _read(self, pipes: selectors.BaseSelector) -> None:
        for pipe, _ in pipes.select():
            if printed := os.read(pipe.fd, 1 << 16):
                pipe.data(printed)
            else:
                pipes.unregister(pipe.fileobj)

    def _take_results(self, printed: bytes) -> None:
        assert self._process.stdin
        *lines, self._unfinished = (self._unfinished + printed).split(b"\n")
        for line in lines:
            if line.startswith(b'{"step":') and not self._process.stdin.closed:
                answer = b"end\n" if self._ends_after(json.loads(line)) else b"go on\n"
                with suppress(BrokenPipeError):  # Its status will tell why it has gone.
                    self._process.stdin.write(answer)

    def _ends_after(self, evaluation: dict[str, Any]) -> bool:
        step = evaluation["step"]
        if self._callback and step not in self._decisions:
            self._decisions[step] = bool(self._callback(evaluation))
        return self._decisions.get(step, False)
