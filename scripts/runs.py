"""What the results and benchmark scripts share: running troupe, and printing a table."""

import json
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BINARIES = ROOT / "build/release/bin"


def output_of(*command: str | Path) -> str:
    """Exits with the command's messages if it fails."""
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))}\n{result.stderr}")
    return result.stdout


def troupe(*arguments: str | Path, settings: Iterable[str] = ()) -> Any:
    """Returns the JSON object that the command prints."""
    changes = [word for setting in settings for word in ("--set", setting)]
    return json.loads(output_of(BINARIES / "troupe", *arguments, *changes))


def print_header(*names: str) -> None:
    print_row(names)
    print_row(["---"] * len(names))


def print_row(cells: Sequence[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)
