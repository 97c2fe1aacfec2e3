"""Checks that a folder includes only from itself and from the folders before it in LAYERS."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PUBLIC = "api/troupe/"
LAYERS = [
    "core/base",
    "kernels",
    "core/tensor",
    "core/graph",
    "core/ops",
    "core/passes",
    "core/exec",
    "core/optim",
    "core/nn",
    "core/metrics",
    "core/decode",
    "core/data/io",
    "core/data/parquet",
    "core/data/formats",
    "core/data/encode",
    "core/data/batch",
    "core/heads",
    "core/model",
    "core/config",
    "core/report",
    "core/export",
    "dist/actor",
    "dist/comm",
    "dist/control",
    "dist/checkpoint",
    "dist/plan",
    "dist/shard",
    "dist/train",
    "api",
    "launcher",
    "python",
    "examples",
    "scripts",
    "tests",
]


def layer_of(path: str) -> int | None:
    return next((at for at, folder in enumerate(LAYERS) if path.startswith(folder + "/")), None)


def faults_in(name: str, text: str) -> Iterator[str]:
    own = layer_of(name)
    if own is None:
        yield f"{name}: its folder has no place in LAYERS"
        return
    for number, line in enumerate(text.splitlines(), 1):
        match = re.match(r'\s*#\s*include\s*(["<])([^">]+)', line)
        if not match:
            continue
        # The public headers know each other by the names that they are installed under.
        is_public = match[2].startswith("troupe/")
        other = layer_of(PUBLIC if is_public else match[2])
        if name.startswith((PUBLIC, "examples/")):
            if "/" in match[2] and not is_public:
                yield f"{name}:{number}: {match[2]} is not installed"
        elif ".." in match[2] or (other is None and match[1] == '"'):
            yield f"{name}:{number}: write the path of {match[2]} from the project's root"
        elif other is not None and other > own:
            yield f"{name}:{number}: {LAYERS[own]} may not include from {LAYERS[other]}"


def main() -> int:
    tops = sorted({layer.split("/")[0] for layer in LAYERS})
    paths = [path for top in tops for path in (ROOT / top).rglob("*")]
    faults = [
        fault
        for path in sorted(paths)
        if path.suffix in (".h", ".cc", ".cuh", ".cu")
        for fault in faults_in(str(path.relative_to(ROOT)), path.read_text(encoding="utf-8"))
    ]
    print("\n".join(faults) or "includes: all point the right way")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
