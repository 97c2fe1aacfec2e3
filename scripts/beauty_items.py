"""Makes the data for configs/retrieve_towers.yaml from the folder of amazon-beauty.

items.csv is the table of the items' attributes. cold_events.csv is the log with a tenth of the
items hidden from training: it has them only among a user's last two events, which are scored.
"""

import argparse
import csv
import gzip
import json
import random
from collections import defaultdict
from pathlib import Path

HIDDEN_SHARE = 0.1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="with events.csv.gz and item-attributes.json.gz")
    parser.add_argument("out", type=Path, help="a folder")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)

    attributes = json.loads(
        gzip.decompress((arguments.data / "item-attributes.json.gz").read_bytes())
    )
    with (arguments.out / "items.csv").open("w", newline="") as file:
        rows = ([item, " ".join(map(str, own))] for item, own in attributes.items())
        csv.writer(file).writerows([["item", "attributes"], *rows])

    hidden = set(random.Random(1).sample(sorted(attributes), round(HIDDEN_SHARE * len(attributes))))
    histories: dict[str, list[dict[str, str]]] = defaultdict(list)
    with gzip.open(arguments.data / "events.csv.gz", "rt", newline="") as log:
        for event in csv.DictReader(log):
            histories[event["user"]].append(event)
    with (arguments.out / "cold_events.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["user", "item", "timestamp"])
        writer.writeheader()
        for events in histories.values():
            events.sort(key=lambda event: int(event["timestamp"]))
            writer.writerows(event for event in events[:-2] if event["item"] not in hidden)
            writer.writerows(events[-2:])


if __name__ == "__main__":
    main()
