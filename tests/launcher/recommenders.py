"""A shop's log, and a small recommender with an item tower for it."""

import json
import random
import struct

from harness import TroupeTest

TOWERS = """\
data:
  train: events.csv
  dev: {last_item: true}
  test_items: 1
  format: events
  join:
    item: {files: items.csv}
  column_types: {price: number}
  skip_unknown_items: true
  fields:
    items: {dropout: 0.3}
    time_gap: {quantiles: 3, log: true}
model:
  id: {embedding: {field: items, previous: true, dim: 8}}
  item: {columns: {select: "*", add_to: id, numbers: {standardize: true}}}
  gap: {embedding: {field: time_gap, dim: 8}}
  event: {add: [item, gap]}
  states: {transformer: {input: event, heads: 2, causal: true, dropout: 0.1}}
  shown: {dropout: {input: item, rate: 0.1}}
  tower: {linear: {input: shown, size: 8}}
  next: {softmax: {input: states, target: items, item_tower: tower, samples: 24, sampling: batch}}
train: {epochs: 2, batch_size: 32, optimizer: {adam: {rate: 0.02}}}
decode: {exclude_seen: true}
"""
SHELVES = 6
ITEMS = 60  # Those from 48 on are in the table of items, but only ever a user's last event.
LOG_HEADER = "user,item,timestamp\n"


def name_of(item):
    return f"a-rather-long-name-{item}"  # A raw key holds only a hash of it.


def table_of_items(count=ITEMS):
    rows = (f"{name_of(n)},shelf{n % SHELVES} new,{10 + n % 7}\n" for n in range(count))
    return "item,tags,price\n" + "".join(rows)


def shop_events(users, seed=1):
    """Each user stays at one shelf."""
    rng = random.Random(seed)
    for user in range(users):
        shelf = range(user % SHELVES, ITEMS, SHELVES)
        items = rng.sample(shelf[:-2], rng.randrange(4, 8))
        if user % 5 == 0:
            items.append(rng.choice(shelf[-2:]))
        time = 0
        for item in items:
            time += rng.choice([1, 60, 3600])
            yield f"u{user}", name_of(item), time


def log_of(events):
    return LOG_HEADER + "".join(",".join(map(str, event)) + "\n" for event in events)


def tensors_in(path):
    """Each tensor of a .safetensors file as a flat tuple."""
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    tensors = {}
    for name, entry in json.loads(content[8:start]).items():
        if name == "__metadata__":
            continue
        data = content[start + entry["data_offsets"][0] : start + entry["data_offsets"][1]]
        code = {"F32": "f", "F64": "d", "I64": "q"}[entry["dtype"]]
        tensors[name] = struct.unpack(f"<{len(data) // struct.calcsize(code)}{code}", data)
    return tensors


class ShopTest(TroupeTest):
    def setUp(self):
        super().setUp()
        self.events = list(shop_events(150))
        self.write("c.yaml", TOWERS)
        self.write("events.csv", log_of(self.events))
        self.write("items.csv", table_of_items())

    def evaluate(self, *arguments, model="run/model"):
        return json.loads(self.run_troupe("eval", model, "events.csv", *arguments).stdout)

    def rankings(self, events, *arguments):
        """By user, each item that is recommended after those events with its score, best first."""
        answers = self.predict_json(log_of(events), "--top-k", 999, *arguments)
        return {one["user"]: dict(zip(one["items"], one["scores"], strict=True)) for one in answers}
