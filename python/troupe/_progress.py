"""Shows what the command prints while it trains, in a terminal, a notebook or a log."""

import codecs
import shutil
import sys
from collections.abc import Mapping

from troupe._errors import reworded

_ERASE = "\r\x1b[K"  # The command starts each bar with this.
_NOTEBOOK_COLUMNS = 100


def bar_width() -> int:
    """0 for a log, which gets a plain line now and then."""
    if "ipykernel" in sys.modules or "google.colab" in sys.modules:
        return _NOTEBOOK_COLUMNS
    return shutil.get_terminal_size().columns if sys.stderr and sys.stderr.isatty() else 0


class Progress:
    """Takes the command's standard error, and keeps its error for an exception."""

    def __init__(self, names: Mapping[str, str], *, shows: bool) -> None:
        self.error: list[str] = []
        self.warnings: list[str] = []  # Those that were not shown.
        self._names = names
        self._shows = shows and sys.stderr is not None
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""
        self._bar_length = 0

    def take(self, printed: bytes) -> None:
        *lines, self._unfinished = (self._unfinished + self._decoder.decode(printed)).split("\n")
        for line in lines:
            self._take_line(line.rpartition(_ERASE)[2])
        _, erases, bar = self._unfinished.rpartition(_ERASE)
        if erases:
            self._unfinished = _ERASE + bar
            self._write(bar, end="")

    def _take_line(self, line: str) -> None:
        if self.error or line.startswith("error: "):
            self.error.append(line if self.error else line.removeprefix("error: "))
            self._write("", end="")
        elif self._shows:
            self._write(reworded(line, self._names), end="\n")
        elif line.startswith("warning: "):
            self.warnings.append(line.removeprefix("warning: "))

    def _write(self, text: str, end: str) -> None:
        if not self._shows:
            return
        # A notebook knows no escape for erasing a line.
        erasure = f"\r{' ' * self._bar_length}\r" if self._bar_length else ""
        sys.stderr.write(erasure + text + end)
        sys.stderr.flush()
        self._bar_length = 0 if end else len(text)
