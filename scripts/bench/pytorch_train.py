"""Trains a benchmark workload in PyTorch, on one thread or one GPU, in each of some set-ups.

Prints JSON: the version, and for each set-up its losses and its speed.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import torch

from pytorch_models import WORKLOADS, Fields, Workload, make_model, read_weights

# Only the first is exactly Troupe's function: a dense table's moments move in every step.
SETUPS = ["packed-sparse", "packed-dense", "padded-sparse", "padded-dense"]


def now(device: str) -> float:
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def train(model: Workload, batches: list[Fields], device: str, warm_up: int) -> dict[str, Any]:
    optimizers = model.to(device).optimizers()
    losses: list[torch.Tensor] = []
    for batch in [model.prepare(fields, device) for fields in batches]:
        if len(losses) == warm_up:
            start = now(device)
        model.zero_grad()
        loss = model(*batch)
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
        losses.append(loss.detach())  # Reading it here would make the host wait for a GPU.
    seconds = now(device) - start
    tokens = sum(len(fields[model.tokens_field]["ids"]) for fields in batches[warm_up:])
    return {"losses": torch.stack(losses).tolist(), "tokens_per_s": tokens / seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("weights", type=Path)
    parser.add_argument("batches", type=Path, help="as print_batches writes them")
    parser.add_argument("setups", nargs="+", choices=SETUPS)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--tf32", action="store_true")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--warm-up", type=int, default=5, help="steps that are not timed")
    arguments = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = arguments.tf32

    weights = read_weights(arguments.weights)
    batches = list(map(json.loads, arguments.batches.read_text().splitlines()[: arguments.steps]))
    results: dict[str, Any] = {"version": torch.__version__}
    for setup in arguments.setups:
        model = make_model(arguments.workload, weights, "sparse" in setup, "padded" in setup)
        results[setup] = train(model, batches, arguments.device, arguments.warm_up)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
