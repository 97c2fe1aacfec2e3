"""Makes click data for configs/click_history.yaml from users' histories, such as amazon-beauty's.

Each item that a user took is a click after the items before it, and is paired with an item that
they never took, drawn evenly from all. A user's last item goes to test.csv, the one before to
dev.csv, and the others to train.csv.
"""

import argparse
import contextlib
import csv
import gzip
import random
from pathlib import Path

LONGEST_HISTORY = 30


def read_histories(path: Path) -> list[list[str]]:
    data = path.read_bytes()
    text = (gzip.decompress(data) if path.suffix == ".gz" else data).decode()
    return [line.split() for line in text.splitlines() if line.strip()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("histories", type=Path, help="a user, then their items, on each line")
    parser.add_argument("out", type=Path, help="a folder")
    arguments = parser.parse_args()
    histories = read_histories(arguments.histories)
    catalogue = sorted({item for _, *items in histories for item in items})
    rng = random.Random(1)

    arguments.out.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as files:
        splits = [
            csv.writer(files.enter_context((arguments.out / name).open("w", newline="")))
            for name in ("test.csv", "dev.csv", "train.csv")
        ]
        for split in splits:
            split.writerow(["user", "history", "item", "label"])
        for user, *items in histories:
            taken = set(items)
            for position in range(1, len(items) if len(taken) < len(catalogue) else 0):
                while (other := rng.choice(catalogue)) in taken:
                    pass
                history = " ".join(items[:position][-LONGEST_HISTORY:])
                split = splits[min(len(items) - 1 - position, 2)]
                split.writerows([[user, history, items[position], 1], [user, history, other, 0]])


if __name__ == "__main__":
    main()
