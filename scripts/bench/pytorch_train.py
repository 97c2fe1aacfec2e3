"""Trains a benchmark workload in PyTorch: on threads, on a GPU, or as one rank of DDP."""

import itertools
import json
import re
import time
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from pytorch_models import Fields
from pytorch_workloads import load_model


def now(device: str) -> float:
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def peak_rss_mib() -> float:
    """Not from getrusage, whose figure starts at that of the parent process."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def forget_peak_rss() -> None:
    """Loading holds a second copy of the weights for a moment, which training does not need."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def share_of(field: Fields, rank: int, ranks: int) -> Fields:
    """Every `ranks`-th example."""
    if not field["offsets"]:
        return {key: values[rank::ranks] for key, values in field.items()}
    spans = list(itertools.pairwise(field["offsets"][0]))[rank::ranks]
    offsets = [0, *itertools.accumulate(end - start for start, end in spans)]
    return {"offsets": [offsets]} | {
        ids: [value for start, end in spans for value in field[ids][start:end]]
        for ids in ("ids", "previous")
    }


def train(
    workload: str,
    weights: str,
    batches: str,
    warm_up: int,
    device: str,
    products: str,
    model_options: dict[str, Any],
    padded: bool,
    sparse: bool,
    compiled: bool,
    threads: int,
    ranks: int,
) -> dict[str, Any]:
    """Takes a step for each line of `batches`, and times those after the first `warm_up`."""
    torch.set_num_threads(threads)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = products == "tf32"
    model = network = load_model(workload, Path(weights), sparse, padded, **model_options)
    model.to(device)
    forget_peak_rss()
    optimizers = model.optimizers()
    if compiled:
        torch.compiler.config.recompile_limit = 64  # Beyond it, PyTorch stops compiling.
        model.compile_parts()
    rank = 0
    if ranks > 1:
        rank = dist.get_rank()
        network = torch.nn.parallel.DistributedDataParallel(
            model, init_sync=False, gradient_as_bucket_view=True
        )

    steps, tokens = [], []
    with Path(batches).open() as lines:
        for fields in map(json.loads, lines):
            own = {name: share_of(field, rank, ranks) for name, field in fields.items()}
            share = len(own[model.targets_field]["ids"]) / len(fields[model.targets_field]["ids"])
            steps.append((model.prepare(own, device), share * ranks))  # DDP takes the ranks' mean.
            tokens.append(len(fields[model.tokens_field]["ids"]))

    losses: list[torch.Tensor] = []
    for batch, weight in steps:
        if len(losses) == warm_up:
            start = now(device)
        model.zero_grad()
        with torch.autocast(device, torch.bfloat16) if products == "bf16" else nullcontext():
            loss = network(*batch) * weight
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
        losses.append(loss.detach())  # Reading it here would make the host wait for a GPU.
    seconds = now(device) - start

    means = torch.stack(losses) / ranks
    if ranks > 1:
        dist.all_reduce(means)
    return {
        "losses": means.tolist(),
        "tokens_per_s": sum(tokens[warm_up:]) / seconds,
        "peak_rss_mib": peak_rss_mib(),
    }
