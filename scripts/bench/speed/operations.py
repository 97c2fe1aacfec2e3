"""A model's floating-point operations for each token, and the most that a core can do."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from runs import BINARIES, output_of
from workloads import ONE_THREAD, Workload, for_steps

SAMPLED_STEPS = 200
PROFILED_STEPS = 30  # The trace has room for all their spans.
# For each layer with matrices, the field that has an id for each row of its input.
FIELDS = {
    "classify": {"states": "text", "label": "label"},
    "tag": {"states": "word", "tag": "word"},
    "g2p": {"encoder": "word", "decoder": "phonemes", "next": "phonemes"},
    "lm": {"states": "text", "next": "text"},
    "click": {"crossed": "label", "deep": "label", "click": "label"},
    "sasrec": {"states": "items"},
}
# The weights that each token meets in a table: the rows of its target and of the samples.
SAMPLED_WEIGHTS = {"sasrec": (1 + 256) * 64}


def measure_peak() -> float:
    """Operations a second."""
    return float(output_of(BINARIES / "bench_peak"))


def count_operations(name: str, parameters: Iterable[Any], ids: Mapping[str, int]) -> float:
    """For each token of the first layer, given how many ids each field has.

    Only products with weights count. For each row, a weight takes part in one multiply-add
    forward and two backward.
    """
    fields = FIELDS[name]
    total: int = sum(
        6 * math.prod(parameter["shape"]) * ids[fields[parameter["name"].split(".")[0]]]
        for parameter in parameters
        if len(parameter["shape"]) == 2
        and parameter["gradient"] == "dense"
        and not parameter["name"].endswith(".positions")
    )
    return total / ids[next(iter(fields.values()))] + 6 * SAMPLED_WEIGHTS.get(name, 0)


def operations_per_token(workload: Workload) -> float | None:
    """None where memory is the limit."""
    if workload.name not in FIELDS:
        return None
    ids: Counter[str] = Counter()
    with workload.write_batches(SAMPLED_STEPS).open() as lines:
        for batch in map(json.loads, lines):
            ids.update({name: len(field["ids"]) for name, field in batch.items()})
    return count_operations(workload.name, workload.parameters(), ids)


def operations_done(workload: Workload) -> float:
    """For each token, those that Troupe's products with weights really make, by its profile."""
    summary = workload.run(f"{ONE_THREAD} --profile", *for_steps(PROFILED_STEPS))
    events = json.loads((workload.out / "profile.json").read_text())["traceEvents"]
    done: int = sum(event.get("args", {}).get("operations", 0) for event in events)
    return done / float(summary["tokens"])
