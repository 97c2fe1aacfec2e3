"""Tests the kernels on this machine's first GPU, and times the workloads there beside PyTorch.

It needs a Python that has torch. It stops at its time limit, and exits with 1 if anything failed
or did not fit in that time. `--device cpu` rehearses it without a GPU.
"""

import argparse
import json
import os
import random
import re
import signal
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

from click_log import write_click_log
from kernel_times import print_kernel_times, toolkit_program
from peer import Peer, Setup
from runs import BINARIES, ROOT, compare_losses, print_header, print_row, speed_after
from tree_workload import TreeWorkload
from workloads import CHECKED_STEPS, CLICK_BATCH, ENCODER, Workload, for_steps

BATCH_SIZES = {"classify": 64, "composed_lstm": 64, "encoder": 64, "finetune": 32, "tag": 32}
BATCH_SIZES |= {"crf": 32, "lm": 20, "g2p": 64, "sparse": 512, "click": CLICK_BATCH, "sasrec": 256}
SETUPS = {"lm": [Setup(), Setup(sparse=False)], "sparse": [Setup()]}
SETUPS["composed_lstm"] = SETUPS["click"] = SETUPS["lm"]
OTHER_SETUPS = [Setup(), Setup(sparse=False), Setup(sparse=False, padded=True)]
if not find_spec("transformers"):
    SETUPS["finetune"] = SETUPS["lm"]
# Their batches go to PyTorch as text. The log of `click` is just as long.
MOST_EXAMPLES = {"sparse": 200_000, "click": 192 * CLICK_BATCH, "sasrec": 100_000}
WRITE_CLICKS = partial(write_click_log, rows=MOST_EXAMPLES["click"])
TASK_SECONDS = 90


def run_test(*command: str | Path, shown_lines: int = 2) -> str:
    """Prints the end of the output, also if the command fails or is cut short."""
    with tempfile.TemporaryFile("w+") as log:
        status = None
        try:
            status = subprocess.run(command, check=False, stdout=log, stderr=log).returncode
        finally:
            log.seek(0)
            output = log.read()
            print("\n".join(output.splitlines()[-(shown_lines if status == 0 else 40) :]))
    if status != 0:
        sys.exit(f"it ended with status {status}")
    return output


def run_doctor(needs_gpu: bool) -> None:
    if "none:" in run_test(BINARIES / "troupe", "doctor", shown_lines=100) and needs_gpu:
        sys.exit("Troupe finds no GPU")


def sanitize(tool: str) -> None:
    options = ["--tool", tool, "--error-exitcode", "1"]
    tests = "--gtest_filter=Kernels.EachMatchesTheCpu:Loops/*:-*many*"
    run_test(toolkit_program("compute-sanitizer"), *options, BINARIES / "gpu_tests", tests)


def time_kernels(name: str, arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        print_kernel_times(Workload(name, arguments.data, Path(scratch), write_clicks=WRITE_CLICKS))


def time_workload(
    name: str, batch: int, arguments: argparse.Namespace, rows: list[list[str]]
) -> None:
    steps = arguments.steps
    if name in MOST_EXAMPLES:
        steps = min(steps, MOST_EXAMPLES[name] // batch)
    warm_up = steps // 3  # New shapes load kernels and grow memory for a while, on both sides.
    settings = [f"train.batch_size={batch}", *for_steps(steps)]
    is_exact = arguments.products == "float32"
    device = f"--device {arguments.device}" + ("" if is_exact else f" --{arguments.products}")
    setups = SETUPS.get(name, OTHER_SETUPS)
    with tempfile.TemporaryDirectory() as scratch, Peer() as peer:
        workload = Workload(
            name, arguments.data, Path(scratch), *settings, write_clicks=WRITE_CLICKS
        )
        workload.save_first_weights()
        with patch.dict(os.environ, TROUPE_PLAIN_KERNELS="1"):
            workload.train(f"{device} --workers 1 --threads 1")
        plain, plain_losses = speed_after(warm_up, workload.out), workload.first_losses()
        workload.train(f"{device} --workers 1 --threads 1")
        ours = speed_after(warm_up, workload.out)
        runs = {
            setup: peer.train(workload, setup, steps, warm_up, arguments.device, arguments.products)
            for setup in setups
        }
        packed, padded = (
            max(
                (run["tokens_per_s"] for setup, run in runs.items() if setup.padded == form),
                default=0,
            )
            for form in (False, True)
        )
        speeds = [f"{speed:,.0f}" if speed else "" for speed in (ours, plain, packed, padded)]
        rows.append([name, str(batch), *speeds, f"{ours / max(packed, padded):.2f}"])
        print_row(rows[-1])
        if is_exact:
            losses = workload.first_losses()
            compare_losses("Troupe's two paths", losses, plain_losses)
            sides = f"Troupe and PyTorch {peer.ask('version')}"
            compare_losses(sides, losses, runs[Setup()]["losses"][:CHECKED_STEPS])


def time_cache(arguments: argparse.Namespace) -> None:
    """`sparse` with its table in host memory, and a hundredth of it in the GPU's cache."""
    options = f"--device {arguments.device} --workers 1 --threads 1"
    with tempfile.TemporaryDirectory() as scratch:
        workload = Workload("sparse", arguments.data, Path(scratch), *for_steps(arguments.steps))
        whole = workload.run(options)
        cached = workload.run(options, "cluster.gpu_tables_mb=0", "cluster.gpu_cache_mb=20")
    ratio = cached["tokens_per_s"] / whole["tokens_per_s"]
    hits = cached["cache_hit_rate"] if arguments.device == "cuda" else "none on the CPU"
    print(f"{ratio:.2f} of the speed; hit rate {hits}")
    if cached["loss"] != whole["loss"]:
        sys.exit(f"the cache changed the last loss from {whole['loss']} to {cached['loss']}")


def time_trees(arguments: argparse.Namespace) -> None:
    """PyTorch has no autobatching, so the peer is Troupe on one thread of the CPU."""
    batch, checked_steps = 64, 10
    steps = max(arguments.steps, checked_steps)
    with tempfile.TemporaryDirectory() as scratch:
        workload = TreeWorkload(arguments.data, Path(scratch))
        runs = [(name, workload.train(batch, steps, name)) for name in (arguments.device, "cpu")]
    for device, run in runs:
        print(f"{device}: {batch * run['steps'] / run['seconds']:,.0f} trees a second")
    ours, theirs = (run["losses"][:checked_steps] for _, run in runs)
    compare_losses(f"--device {arguments.device} and the CPU", ours, theirs)


def time_is_up(*_: object) -> None:
    raise TimeoutError("the time is up")


def attempt(name: str, task: Callable[[], object], deadline: float) -> bool:
    """No failure or hang of one task costs the others."""
    print(f"## {name}", flush=True)
    signal.signal(signal.SIGALRM, time_is_up)
    try:
        seconds = min(deadline - time.monotonic(), TASK_SECONDS)
        if seconds <= 0:
            time_is_up()
        signal.setitimer(signal.ITIMER_REAL, seconds)
        task()
    except (Exception, SystemExit) as failure:
        print(f"FAILED: {failure}", flush=True)
        return False
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return True


def offer_pytorchs_libraries() -> None:
    """A machine may have cuBLAS and NCCL only in the packages that came with PyTorch."""
    folders = [str(folder) for root in sys.path for folder in Path(root).glob("nvidia/*/lib")]
    given = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, [*given, *folders]))


def fill_in_encoder() -> None:
    """A bundle has room only for the header of the encoder's weights, so it gets random ones."""
    weights, header = ENCODER / "model.safetensors", ENCODER / "model.header"
    if weights.exists() or not header.exists():
        return
    start = header.read_bytes()
    tensors = json.loads(start[8:])
    tensors.pop("__metadata__", None)
    data = bytearray(
        random.Random(1).randbytes(max(t["data_offsets"][1] for t in tensors.values()))
    )
    # A float's highest byte keeps its sign, and makes its size 0.008 to 0.03.
    data[3::4] = data[3::4].translate(bytes(byte & 0x80 | 0x3C for byte in range(256)))
    for name, tensor in tensors.items():
        if name.endswith("LayerNorm.weight"):
            data[slice(*tensor["data_offsets"])] = struct.pack("<f", 1) * tensor["shape"][0]
    weights.write_bytes(start + data)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    for name in ("tf32", "bf16"):
        parser.add_argument(
            f"--{name}",
            dest="products",
            action="store_const",
            const=name,
            default="float32",
            help="on both sides; losses are not compared",
        )
    parser.add_argument("--data", type=Path, default=ROOT / "data")
    parser.add_argument("--steps", type=int, help="a third are not timed; 300, or 6 on the CPU")
    parser.add_argument("--seconds", type=float, default=470, help="the time limit")
    parser.add_argument("--only", default="", help="the parts whose titles match this pattern")
    arguments = parser.parse_args()
    on_gpu = arguments.device == "cuda"
    arguments.steps = max(arguments.steps or (300 if on_gpu else 6), 3)
    start = time.monotonic()
    deadline = start + arguments.seconds
    offer_pytorchs_libraries()
    fill_in_encoder()

    rows: list[list[str]] = []
    tasks: dict[str, Callable[[], object]] = {"troupe doctor": partial(run_doctor, on_gpu)}
    if on_gpu or "TROUPE_CUDA_PLUGIN" in os.environ:
        tasks["kernel tests"] = partial(
            run_test, BINARIES / "gpu_tests", "--gtest_filter=-Plugin.*"
        )
    tasks["tree"] = partial(time_trees, arguments)
    tasks["the cache of hot rows"] = partial(time_cache, arguments)
    for factor, tool in ((1, "memcheck"), (8, "racecheck")):
        for name, own_batch in BATCH_SIZES.items():
            batch = factor * own_batch
            tasks[f"{name}, batches of {batch}"] = partial(
                time_workload, name, batch, arguments, rows
            )
            if on_gpu and factor == 1:
                tasks[f"{name}, its kernels"] = partial(time_kernels, name, arguments)
        if on_gpu:
            tasks[f"compute-sanitizer {tool}"] = partial(sanitize, tool)
    tasks = {name: task for name, task in tasks.items() if re.search(arguments.only, name)}
    unmet = [name for name, task in tasks.items() if not attempt(name, task, deadline)]

    print(f"## Tokens a second on --device {arguments.device}")
    print_header(
        "Workload", "Batch", "Troupe", "Its plain path", "PyTorch packed", "Padded", "Ratio"
    )
    for row in rows:
        print_row(row)
    print(f"\n{time.monotonic() - start:.0f} s. Failed: {'; '.join(unmet) or 'nothing'}.")
    return 1 if unmet else 0


if __name__ == "__main__":
    sys.exit(main())
