"""Logs with a row for each event."""

import datetime as dt
import json
import os
import random
import unittest
from pathlib import Path
from typing import Any

from harness import ROOT, listings, settings
from tables import Row, TableTest, needs_pyarrow

BEAUTY = Path(os.environ.get("TROUPE_DATA", ROOT / "data")) / "amazon-beauty"
HISTORY = {"embedding": {"field": "items", "previous": True, "dim": 4}}
NEXT_ITEM = {"history": HISTORY, "next": {"softmax": {"input": "history", "target": "items"}}}
LOG = [
    {"user": user, "item": item, "timestamp": time, "rating": rating}
    for user, item, time, rating in [
        ("bob", "tea", 30, 5),
        ("al", "jam", 20, 2),
        ("al", "tea", 10, 1),
        ("bob", "pie", 5, 4),
        ("al", "pie", 20, 3),
        ("al", "rum", 47, 4),
    ]
]
ITEMS = [
    {"sku": "tea", "tags": ["hot", "soft drink"], "photo": [1, 2], "secret": "x"},
    {"sku": "jam", "tags": [], "photo": [3, 4], "secret": "y"},
    {"sku": "pie", "tags": ["hot"], "photo": [5, 6], "secret": "z"},
]


def random_histories() -> dict[int, list[tuple[int, int]]]:
    """Each user's times, many of which tie, and items."""
    rng = random.Random(2)
    return {
        user: [(at // 2 * 100, rng.randrange(25)) for at in range(rng.randint(1, 9))]
        for user in range(1, 60)
    }


class Events(TableTest):
    def outcome(self, files: str, *more: str) -> tuple[bytes, Any, Any]:
        self.train("--overwrite", *settings(f"data.train={files}", *more))
        test = json.loads(self.run_troupe("eval", "run/model", files).stdout)
        return self.weights("run"), self.read_json("run/summary.json").get("dev"), test

    def check_equals_histories(self, *names: str) -> None:
        histories = random_histories()
        lines = (" ".join(map(str, [u, *(i for _, i in h)])) + "\n" for u, h in histories.items())
        self.write("histories.txt", "".join(lines))
        data = {"format": "events", "test_items": 1, "dev": {"last_item": True}}
        self.configure(NEXT_ITEM, data, max_steps=9, batch_size=8)
        expected = self.outcome("histories.txt", "data.format=histories")
        # In any order that keeps that of a user's events at one time.
        events = [(time, user, item) for user, own in histories.items() for time, item in own]
        events.sort(key=lambda event: random.Random(event[0] + event[1]).random())
        start = dt.datetime(2024, 2, 28, 23, 55)
        for at, name in enumerate(names):
            share = events[len(events) * at // len(names) : len(events) * (at + 1) // len(names)]
            times = [start + dt.timedelta(seconds=time) for time, _, _ in share]
            cells = times if name.endswith(".parquet") else [time.isoformat() for time in times]
            rows = zip(share, cells, strict=True)
            self.save(name, [{"Timestamp": t, "item": i, "user": u} for (_, u, i), t in rows])
        self.assertEqual(self.outcome("log-*"), expected)

    def test_a_log_over_several_files_equals_its_histories(self) -> None:
        self.check_equals_histories("log-1.csv", "log-2.jsonl", "log-3.csv")

    @needs_pyarrow
    def test_parquet_is_one_of_those_files(self) -> None:
        self.check_equals_histories("log-1.parquet", "log-2.csv")

    def test_a_split_by_time_trains_on_what_came_before_and_scores_each_event_after(self) -> None:
        histories = random_histories()
        log = [{"user": u, "item": i, "timestamp": t} for u, h in histories.items() for t, i in h]
        log.append({"user": 1, "item": "late", "timestamp": 200})
        self.configure(NEXT_ITEM, {"format": "events"}, max_steps=9, batch_size=8)
        early = self.save("early.csv", [row for row in log if row["timestamp"] < 200])
        split = ["data.dev.from=200", "data.test_from=1970-01-01T01:05+01:00"]
        weights, dev, test = self.outcome(self.save("log.csv", log), *split)
        self.assertEqual(dev["examples"], sum(row["timestamp"] == 200 for row in log))
        self.assertEqual(test["examples"], sum(row["timestamp"] >= 300 for row in log))
        self.assertEqual(weights, self.outcome(early)[0])

    def configure_features(self, **data: Any) -> None:
        model = {
            "history": HISTORY,
            "rating": {"numbers": "rating"},
            "gap": {"numbers": "time_gap"},
            "tag": {"embedding": {"field": "tags", "dim": 2}},
            "tags": {"pool": {"input": "tag", "kinds": "mean"}},
            "photo": {"numbers": "photo"},
            "town": {"embedding": {"field": "town", "dim": 2}},
            "all": {"concat": ["history", "rating", "gap", "tags", "photo", "town"]},
            "next": {"softmax": {"input": "all", "target": "items"}},
        }
        users: list[Row] = [{"user": "al", "town": "Bath"}, {"user": "bob", "town": "York"}]
        items = {"files": self.save("items.jsonl", ITEMS), "key_column": "sku"}
        join = {
            "item": {**items, "columns": ["tags", "photo"]},
            "user": {"files": self.save("users.csv", users), "columns": "town"},
        }
        data = {
            "train": self.save("log.csv", LOG),
            "format": "events",
            "join": join,
            "column_types": {"tags": "list", "photo": "vector"},
            "fields": {"photo": {"missing": -1}},
            **data,
        }
        self.configure(model, data, max_steps=3)

    def test_features_are_those_of_the_event_before_and_the_model_keeps_its_tables(self) -> None:
        self.configure_features()
        self.assertRegex(self.train().stderr, r"items\.jsonl.*no row for the item 'rum'")
        for name in ("items.jsonl", "users.csv"):
            (self.folder / name).unlink()
        expected = {
            "items": ["</s>", "tea", "jam", "pie", "rum"],
            "rating": [0, 1, 2, 3, 4],
            "time_gap": [0, 0, 10, 0, 27],
            "tags": [[], ["hot", "soft drink"], [], ["hot"], []],
            "photo": [[0, 0], [1, 2], [3, 4], [5, 6], [-1, -1]],
            "town": ["Bath"] * 5,
        }
        self.assertEqual(self.inputs("log.csv")[0], expected)
        self.assertNotIn("secret", (self.folder / "run/model/joined-0.jsonl").read_text())
        self.save("new.csv", [{"sku": "tea", "tags": "hot", "photo": "8 9"}])
        newer = self.inputs("log.csv", *settings("data.join.item.files=new.csv"))
        self.assertEqual(newer[0]["photo"][1], [8, 9])

    def test_nothing_of_a_scored_event_reaches_its_score(self) -> None:
        self.configure_features()
        self.train()

        def loss(changed: int) -> float:
            log = [row | {"rating": 9} if at == changed else row for at, row in enumerate(LOG)]
            scores = self.run_troupe("eval", "run/model", self.save("test.csv", log)).stdout
            return json.loads(scores)["loss"]

        self.assertEqual(loss(5), loss(-1))
        self.assertNotEqual(loss(4), loss(-1))

    def test_a_changed_table_is_noticed(self) -> None:
        self.configure_features()
        self.save("log.csv", [row | {"unused": "x" * 100000} for row in LOG] * 2)
        self.train()
        self.save("users.csv", [{"user": "al", "town": "Ely"}])
        self.train("--overwrite")
        self.assertIn("Ely", self.read_json("run/model/model.json")["vocabularies"]["town"])

    def test_predict_answers_each_user_by_name(self) -> None:
        data = {"train": self.save("log.csv", LOG), "format": "events", "longest_history": 3}
        self.configure(NEXT_ITEM, data)
        said = self.train(*settings("decode.exclude_seen=true")).stderr
        self.assertIn("3 training examples", said)
        self.assertIn("no effect on the items before the last data.longest_history", said)
        self.train("--overwrite")
        self.assertEqual(self.inputs("log.csv")[0]["items"], ["</s>", "pie", "rum"])
        log = (self.folder / "log.csv").read_text()
        printed = self.run_troupe("predict", "run/model", "--top-k", 2, stdin=log).stdout
        self.assertRegex(printed, r"\Aal\t\w+ \w+\nbob\t\w+ \w+\n\Z")
        self.assertEqual([one["user"] for one in self.predict_json(log)], ["al", "bob"])

    def test_faults_are_named(self) -> None:
        self.configure_features()
        for change, message in [
            ({"timestamp": "17/05/24"}, "log.csv:8: a time should be a number, or a date"),
            ({"timestamp": "2024-05-17"}, "log.csv:8: the time '2024-05-17' is a date"),
            ({"user": ""}, "log.csv:8: the event has no user"),
            ({"item": ""}, "log.csv:8: the event has no item"),
            ({"rating": "good"}, "log.csv:8: 'rating' should be a number, but is 'good'"),
            ({"rating": ""}, "log.csv: user 'bob': 'rating' has no value"),
        ]:
            self.save("log.csv", [*LOG, LOG[0] | change])
            self.assertIn(message, self.refusal())
        self.save("log.csv", LOG)
        for given, message in [
            ("data.test_from=soon", "data.test_from: a time should be"),
            ("data.test_from=1", "log.csv: no event is before"),
            ("data.join.user.columns=[town, age]", "no layer reads the column 'age'"),
            ("data.join.user.columns=[town, tags]", "'tags' is in another table"),
            ("data.join.user.files=[]", "data.join.user: `files` should name"),
            ("data.column_types.tags=lists", "an event's column"),
            ("data.format=histories", "is for the"),
        ]:
            self.assertIn(message, self.refusal("--set", given))
        self.save("items.jsonl", [*ITEMS, ITEMS[0]])
        self.assertIn("items.jsonl:4: there is already a row for 'tea'", self.refusal())

    def test_a_fault_in_a_joined_table_or_in_predict_names_its_own_place(self) -> None:
        self.configure_features()
        self.train()
        log = (self.folder / self.save("bad.csv", [LOG[0] | {"rating": ""}, *LOG[1:]])).read_text()
        for file, name in (([], "standard input"), (["bad.csv"], "bad.csv")):
            _, bob = self.predict_json(log, "--keep-going", *file)
            self.assertIn(f"{name}: user 'bob': 'rating' has no value", bob["error"])
        self.save("items.jsonl", [ITEMS[0], ITEMS[1] | {"photo": [1, "x"]}])
        self.assertIn("items.jsonl:2: 'photo' should be a number", self.refusal())

    def test_a_joined_table_is_described_by_the_keys_of_the_log_or_by_its_own(self) -> None:
        model = {"history": HISTORY, "kind": {"embedding": {"field": "kind", "dim": 2}}}
        model["all"] = {"concat": ["history", "kind"]}
        model["next"] = {"softmax": {"input": "all", "target": "items"}}
        self.write("log.dat", "al::1::5\nal::2::6\n")
        (self.folder / "kinds.dat").write_bytes("1::x::日立\n2::y::b\n".encode("shift_jis"))
        join = {"item": {"files": "kinds.dat", "columns": "kind"}}
        data = {"train": "log.dat", "format": "events", "join": join, "delimiter": "::"}
        self.configure(
            model, data | {"columns": ["user", "item", "timestamp"], "encoding": "shift_jis"}
        )
        self.assertIn("list its columns in data.join.item.all_columns", self.refusal())
        self.train("--overwrite", *settings("data.join.item.all_columns=[item, title, kind]"))
        self.assertEqual(self.inputs("log.dat")[0]["kind"], ["<unk>", "日立", "b"])
        self.write("kinds.csv", "item,kind\n1,é\n")
        own = "data.join.item={files: kinds.csv, columns: kind, delimiter: ',', encoding: utf-8}"
        self.train("--overwrite", *settings(own))
        self.assertEqual(self.inputs("log.dat")[0]["kind"][1], "é")

    def test_the_manual_s_config_trains(self) -> None:
        [config] = [one for one in listings("events.md", "yaml") if "model:" in one]
        self.write("c.yaml", config)
        self.save("events.csv", LOG)
        items = [{"item": row["sku"], "price": 3, "tags": row["tags"]} for row in ITEMS]
        self.save("items.csv", items)
        self.save("users.csv", [{"user": "al", "country": "NZ"}])
        self.train()

    def test_amazon_beauty_s_log_equals_its_histories(self) -> None:
        if not BEAUTY.is_dir():
            raise unittest.SkipTest(f"there is no {BEAUTY}; TROUPE_DATA names the folder")
        data = {"format": "events", "test_items": 1, "dev": {"last_item": True}}
        self.configure(NEXT_ITEM, data, max_steps=3)
        expected = self.outcome(str(BEAUTY / "all.txt.gz"), "data.format=histories")
        self.assertEqual(self.outcome(str(BEAUTY / "events.csv.gz")), expected)
        self.assertEqual(expected[2]["examples"], 22363)
