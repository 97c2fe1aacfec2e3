"""Runs clang-tidy on each source file of a build, unless the same content has passed before."""

import argparse
import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TIDY = [
    "clang-tidy-22",  # The first that skips the system's headers, which is four times as fast.
    "--quiet",
    "--extra-arg=-DHWY_COMPILE_ONLY_STATIC",  # One instruction set of each kernel is enough.
    "--extra-arg=-Wno-error",  # clang warns of things inside g++'s library.
]


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def dependencies(build: Path) -> dict[str, list[Path]]:
    """For each object file, all that the compiler read to make it."""
    found: dict[str, list[Path]] = {}
    for record in output_of("ninja", "-C", str(build), "-t", "deps").strip().split("\n\n"):
        heading, *files = record.splitlines()
        found[heading.partition(":")[0]] = [build / file.strip() for file in files]
    return found


@functools.cache
def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("cache", type=Path)
    arguments = parser.parse_args()
    build: Path = arguments.build.resolve()
    cache: Path = arguments.cache
    cache.mkdir(parents=True, exist_ok=True)
    inputs = dependencies(build)
    setup = [output_of(TIDY[0], "--version"), *TIDY, digest_of(ROOT / ".clang-tidy")]

    def passes(entry: dict[str, str]) -> bool:
        words = entry["command"].replace(str(ROOT), "").split()
        contents = sorted({digest_of(path) for path in inputs[words[words.index("-o") + 1]]})
        stamp = cache / hashlib.sha256("\n".join(setup + words + contents).encode()).hexdigest()
        if stamp.exists():
            return True
        command = [*TIDY, "-p", str(build), entry["file"]]
        result = subprocess.run(command, check=False, capture_output=True, text=True)
        if result.returncode == 0:
            stamp.touch()
        else:
            print(result.stdout or result.stderr, flush=True)
        return result.returncode == 0

    entries = json.loads((build / "compile_commands.json").read_text(encoding="utf-8"))
    written_by_hand = [entry for entry in entries if build not in Path(entry["file"]).parents]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(passes, written_by_hand))
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
