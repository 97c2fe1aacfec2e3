"""Makes up a shop's log and its table of items, for docs/recommender_tutorial.md.

Each user buys mostly from one category and one brand, and the low numbers are the popular items.
The last items of the table came too late for anyone to buy.
"""

import argparse
import csv
import datetime
import random
from collections import defaultdict
from pathlib import Path

USERS = 3000
ITEMS = 600
NEW_ITEMS = 30
CATEGORIES = ["soap", "tea", "socks", "pens", "seeds", "games", "maps", "lamps", "hats", "glue"]
BRANDS = ["acme", "bolt", "cove"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a folder")
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)
    rng = random.Random(1)

    items = [(f"sku{n}", rng.choice(CATEGORIES), rng.choice(BRANDS)) for n in range(ITEMS)]
    with (out / "items.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("item", "category", "brand"), *items])

    on_sale = items[:-NEW_ITEMS]
    days = defaultdict(list)
    for user in range(USERS):
        _, category, brand = rng.choice(on_sale)
        appeal = [
            (60 if own == category else 1) * (4 if maker == brand else 1) / (number + 30)
            for number, (_, own, maker) in enumerate(on_sale)
        ]
        for item, *_ in dict.fromkeys(rng.choices(on_sale, appeal, k=rng.randrange(5, 14))):
            days[rng.randrange(60)].append((f"user{user}", item))
    with (out / "events.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["user", "item", "timestamp"])
        for day in sorted(days):
            date = datetime.date(2024, 4, 1) + datetime.timedelta(day)
            writer.writerows((*event, date) for event in days[day])


if __name__ == "__main__":
    main()
