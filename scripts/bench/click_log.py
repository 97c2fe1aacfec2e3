"""Writes the data of the `click` benchmark: a CSV file with the shape of Criteo's log.

With u uniform in [0, 1), a number is u, and an id of table t is floor(S^u) - 1 for
S = floor(10 * 10^(t/5)). A shorter log is the start of a longer one.
"""

import argparse
import random
from collections.abc import Callable, Sequence
from pathlib import Path

ROWS = 1_024_000
NUMBERS = 13
TABLE_SIZES = [int(10 * 10 ** (table / 5)) for table in range(26)]
ROWS_AT_ONCE = 1_000


def draw_ids(draw: Callable[[], float], count: int, size: int, exponent: float) -> list[int]:
    """By Zipf's law: the chance of an id falls as that power of its rank."""
    if exponent == 1:
        return [int(size ** draw()) - 1 for _ in range(count)]
    span, power = size ** (1 - exponent) - 1, 1 / (1 - exponent)
    return [int((1 + span * draw()) ** power) - 1 for _ in range(count)]


def write_click_log(
    path: Path, rows: int = ROWS, sizes: Sequence[int] = TABLE_SIZES, exponent: float = 1
) -> Path:
    draw = random.Random(0).random
    header = ["label", *(f"n{at}" for at in range(NUMBERS))]
    header += [f"c{at}" for at in range(len(sizes))]
    numbers = [f"0.{thousandths:03}" for thousandths in range(1_000)]
    some = range(ROWS_AT_ONCE)
    with path.open("w") as file:
        file.write(",".join(header) + "\n")
        for first in range(0, rows, ROWS_AT_ONCE):
            columns = [[numbers[int(draw() * 1_000)] for _ in some] for _ in range(NUMBERS)]
            columns += [[*map(str, draw_ids(draw, ROWS_AT_ONCE, size, exponent))] for size in sizes]
            # A quarter are clicks, and the first number says how likely one is.
            labels = ["1" if draw() < float(number) / 2 else "0" for number in columns[0]]
            lines = [",".join(cells) + "\n" for cells in zip(labels, *columns, strict=True)]
            file.writelines(lines[: rows - first])
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, nargs="?", default=Path("runs/click.csv"))
    parser.add_argument("--rows", type=int, default=ROWS)
    arguments = parser.parse_args()
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    write_click_log(arguments.out, arguments.rows)


if __name__ == "__main__":
    main()
