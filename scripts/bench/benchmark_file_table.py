"""Trains the `click` model on one thread with its table in a file, and with the same in memory.

Each column's ids follow Zipf's law, and are hashed into as many rows as there are ids. Only steps
after the cache has filled are timed. A new table reads no row at its first use, so the same is
timed from a saved model, whose rows all lie in the file. It needs the table's size in memory and
three times that on a disk, and exits with 1 if a file gives less than half the speed.
"""

import argparse
import filecmp
import math
import random
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from click_log import TABLE_SIZES, draw_ids, write_click_log
from runs import ROOT, Ratio, measure, report, speed_after, troupe
from workloads import CLICK_BATCH, ONE_THREAD, Workload, for_steps

MIB = 1 << 20
EXPONENT = 1.05
COLUMNS = len(TABLE_SIZES)
ROW_BYTES = 2 * 16 * 4  # Values and Adagrad's sums.
MOST_MEMORY = 0.25  # Of the table.


def rows_of_a_column(mib: float) -> int:
    return math.ceil(mib * MIB / ROW_BYTES / COLUMNS)


def steps_to_meet(rows: int, buckets: int) -> int:
    """Until a column's ids have fallen on that many of its buckets."""
    wanted_ids = -buckets * math.log1p(-rows / buckets)  # Some share a bucket.
    draw = random.Random(1).random
    ids: set[int] = set()
    steps = 0
    while len(ids) < wanted_ids:
        ids.update(draw_ids(draw, CLICK_BATCH, buckets, EXPONENT))
        steps += 1
    return steps


class Trial:
    """The runs have as many steps again as fill the cache."""

    def __init__(self, scratch: Path, table_mib: float, cache_mib: float) -> None:
        buckets = rows_of_a_column(table_mib)
        self.filling = steps_to_meet(rows_of_a_column(cache_mib), buckets)
        steps = 2 * self.filling
        log = partial(
            write_click_log, rows=steps * CLICK_BATCH, sizes=[buckets] * COLUMNS, exponent=EXPONENT
        )
        settings = [f"model.features.columns.ids={{hash_words: true, buckets: {buckets}}}"]
        settings += [f"data.cache={scratch / 'prepared'}", *for_steps(steps)]
        self.workload = Workload("click", scratch, scratch, *settings, write_clicks=log)
        # Preparing would count towards the first run's peak.
        troupe("prepare", self.workload.config, "--json", settings=self.workload.settings)
        self.table_mib = math.prod(self.workload.parameters()[0]["shape"]) * 2 * 4 / MIB
        self.in_file = ["cluster.host_tables_mb=0", f"cluster.host_cache_mb={cache_mib}"]
        self.in_file.append(f"cluster.table_folder={scratch}")
        self.workload.run(ONE_THREAD, *for_steps(0))
        self.start = self.workload.saved_weights.parent.rename(scratch / "start")
        self.summaries: list[Any] = []  # Of the runs from a file.

    def train_in_memory(self) -> float:
        self.workload.run(ONE_THREAD)
        self.workload.saved_weights.rename(self.workload.weights)
        return speed_after(self.filling, self.workload.out)

    def train_from_file(self, *settings: str) -> float:
        """Exits unless it stays small, and gives the weights of the last run in memory."""
        workload = self.workload
        self.summaries.append(workload.run(ONE_THREAD, *self.in_file, *settings))
        if self.peak_mib() >= MOST_MEMORY * self.table_mib:
            sys.exit(
                f"the run took {self.peak_mib():,.0f} MiB, "
                f"which is not under {MOST_MEMORY:.0%} of the table's {self.table_mib:,.0f}"
            )
        filecmp.clear_cache()
        if not filecmp.cmp(workload.saved_weights, workload.weights, shallow=False):
            sys.exit("the table in a file gave other weights than the one in memory")
        return speed_after(self.filling, workload.out)

    def peak_mib(self) -> float:
        return float(max(sum(summary["peak_rss_mb"]) for summary in self.summaries))

    def hit_rate(self) -> float:
        return float(statistics.median(summary["cache_hit_rate"] for summary in self.summaries))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--table-mib", type=float, default=2048, help="with its moments")
    add("--cache-mib", type=float, help="default: a tenth of the table")
    add("--folder", type=Path, default=ROOT / "runs", help="on the disk that is to be measured")
    add("--rounds", type=int, default=1)
    arguments = parser.parse_args()
    cache_mib = math.ceil(arguments.cache_mib or arguments.table_mib / 10)
    if arguments.rounds < 1 or not 0 < cache_mib < MOST_MEMORY * arguments.table_mib:
        parser.error("--rounds must be positive, and the cache under a quarter of the table")
    arguments.folder.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        trial = Trial(Path(scratch), arguments.table_mib, cache_mib)
        print(f"The table has {trial.table_mib:,.0f} MiB and its cache {cache_mib:,}.", end=" ")
        print(f"Zipf's exponent is {EXPONENT}.")
        print(f"Examples a second, in {trial.filling} steps after as many that fill the cache.\n")
        runs: dict[str, Callable[[], float]] = {
            "In memory": trial.train_in_memory,
            "A new table in a file": trial.train_from_file,
            "A saved one in a file": partial(
                trial.train_from_file, f"train.init_from={trial.start}"
            ),
        }
        in_memory, new, saved = measure(arguments.rounds, runs).values()
    print(f"The weights are the same bytes. From a file, the peak is {trial.peak_mib():,.0f} MiB,")
    print(f"and the hit rate is {trial.hit_rate():.3f}, counting the steps that fill the cache.\n")
    return report(
        Ratio("The speed of a new table in a file over that in memory", new / in_memory, 0.5),
        Ratio("The same for a saved one", saved / in_memory, 0.5),
    )


if __name__ == "__main__":
    sys.exit(main())
