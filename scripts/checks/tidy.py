"""Runs clang-tidy on each unit of a build, unless the same content has passed before."""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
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


def sources_of(unit: Path, build: Path) -> list[Path]:
    """The files of a unity batch, or the unit itself, without generated ones or nanobind's."""
    files = [unit]
    if unit.parent.name == "Unity":
        files = [Path(name) for name in re.findall(r'#include "(.*)"', unit.read_text("utf-8"))]
    return [file for file in files if ROOT in file.parents and build not in file.parents]


def findings_in(sources: list[Path], entry: dict[str, str]) -> str:
    """Some checks skip included files, so a batch is joined into one text, not included."""
    texts = [source.read_text("utf-8") for source in sources]
    places = [
        f"{source}:{line + 1}"
        for source, text in zip(sources, texts, strict=True)
        for line in range(text.count("\n"))
    ]
    flags = shlex.split(entry["command"])[1:-2]  # Between the compiler and "-c FILE".
    flags.append(f"-iquote{sources[0].parent}")  # An example includes a header that is beside it.
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".cc") as joined:
        joined.writelines(texts)
        joined.flush()
        command = [*TIDY, f"--config-file={ROOT / '.clang-tidy'}", joined.name, "--", *flags]
        result = subprocess.run(
            command, cwd=entry["directory"], check=False, capture_output=True, text=True
        )
    if result.returncode == 0:
        return ""
    report = result.stdout or result.stderr or f"clang-tidy failed on {entry['file']}"
    return re.sub(rf"{re.escape(joined.name)}:(\d+)", lambda at: places[int(at[1]) - 1], report)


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
        # A batch's own text is only its files' paths, which differ between checkouts.
        read = inputs[words[words.index("-o") + 1]]
        contents = sorted({digest_of(path) for path in read if path.parent.name != "Unity"})
        stamp = cache / hashlib.sha256("\n".join(setup + words + contents).encode()).hexdigest()
        if stamp.exists():
            return True
        if findings := findings_in(sources_of(Path(entry["file"]), build), entry):
            print(findings, flush=True)
            return False
        stamp.touch()
        return True

    entries = json.loads((build / "compile_commands.json").read_text(encoding="utf-8"))
    written_by_hand = [entry for entry in entries if sources_of(Path(entry["file"]), build)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(passes, written_by_hand))
    print(f"clang-tidy: {sum(results)} of {len(results)} units are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
