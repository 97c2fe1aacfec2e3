"""Recommenders with an item tower: negatives, cold items, raw keys, metrics and candidates."""

import json
import math
from collections import defaultdict

from harness import ROOT, settings
from recommenders import ITEMS, ShopTest, log_of, name_of, table_of_items, tensors_in

RAW = settings("data.fields.items.raw=true")
PLAIN = """\
data: {train: events.csv, format: events, test_items: 1, skip_unknown_items: true}
model:
  id: {embedding: {field: items, previous: true, dim: 8}}
  next: {softmax: {input: id, target: items}}
train: {epochs: 2, batch_size: 32, optimizer: {adam: {rate: 0.02}}}
"""


def split_last(events, count):
    """The events before each user's last so many, and the items of those."""
    by_user = defaultdict(list)
    for event in events:
        by_user[event[0]].append(event)
    shown = [event for own in by_user.values() for event in own[:-count]]
    return shown, {user: [event[1] for event in own[-count:]] for user, own in by_user.items()}


def metrics_by_hand(rankings, targets, cutoffs):
    sums = defaultdict(float)
    for user, wanted in targets.items():
        order = list(rankings[user])
        ranks = sorted(order.index(item) + 1 if item in order else math.inf for item in wanted)
        sums["mrr"] += 1 / ranks[0]
        for cutoff in cutoffs:
            hits = [rank for rank in ranks if rank <= cutoff]
            ideal = sum(1 / math.log2(rank + 2) for rank in range(min(cutoff, len(ranks))))
            sums[f"hr_at_{cutoff}"] += bool(hits)
            sums[f"mrr_at_{cutoff}"] += 1 / hits[0] if hits else 0
            sums[f"ndcg_at_{cutoff}"] += sum(1 / math.log2(rank + 1) for rank in hits) / ideal
            if len(ranks) > 1:
                sums[f"recall_at_{cutoff}"] += len(hits) / len(ranks)
    return {name: total / len(targets) for name, total in sums.items()}


class Training(ShopTest):
    def test_reproducible_mode_gives_the_same_bytes_and_scores_in_every_placement(self):
        # Over a thousand items make several blocks of the catalog.
        self.write("items.csv", table_of_items(2100))
        shapes = {"replicated": [2], "sharded": [4], "server": [2, "--servers", 2]}
        for keys in ([], RAW):
            exact = [*keys, *settings("train.reproducible=true", "train.epochs=1"), "--overwrite"]
            alone = json.loads(self.train(*exact).stdout)
            for tables, shape in shapes.items():
                with self.subTest(tables=tables, raw=bool(keys)):
                    placed = [*settings(f"cluster.tables={tables}"), "--workers", *shape]
                    spread = json.loads(self.train(*exact, *placed, out=tables).stdout)
                    self.assertEqual(self.weights(tables), self.weights("run"))
                    self.assertEqual(spread["dev"], alone["dev"])

    def test_negatives_come_from_the_global_batch_however_it_is_cut(self):
        short = settings("train.dtype=float64", "train.max_steps=4")
        self.train(*short)
        self.train(*short, "--workers", 3, *settings("train.accumulate=2"), out="cut")
        whole, cut = (
            tensors_in(self.folder / out / "model/weights.safetensors") for out in ("run", "cut")
        )
        for name, values in whole.items():
            if "key_bias" not in name:  # Its gradient is zero but for rounding.
                gap = max(abs(a - b) for a, b in zip(values, cut[name], strict=True))
                self.assertLess(gap, 1e-6, name)

    def test_the_correction_keeps_popular_items_ahead(self):
        # Without it, negatives from the batch would cancel an item's popularity.
        shares = {"top": 16, "mid": 4} | {f"rare{n}": 1 for n in range(20)}
        items = [item for item, share in shares.items() for _ in range(share)] * 30
        self.write("events.csv", log_of((f"u{n}", item, 1) for n, item in enumerate(items)))
        sampled = "model.next.softmax={input: id, target: items, samples: 8, sampling: batch}"
        self.write("c.yaml", PLAIN)
        self.train(
            *settings(sampled, "data.test_items=0", "train.batch_size=8", "train.epochs=6"),
            *settings("train.schedule=linear"),
        )
        scores = self.rankings([("u", "never seen", 1)])["u"]
        self.assertAlmostEqual(math.exp(scores["top"]), 0.4, delta=0.08)
        self.assertAlmostEqual(math.exp(scores["mid"]), 0.1, delta=0.04)

    def test_an_item_that_training_never_saw_is_ranked_by_its_features(self):
        for keys in ([], RAW):
            with self.subTest(raw=bool(keys)):
                self.train(*keys, *settings("train.epochs=12", "data.dev="), "--overwrite")
                scores = self.evaluate()
                self.assertGreater(scores["cold_hr_at_10"], 0.8)  # By chance it would be 0.2.
                self.assertGreater(scores["hr_at_10"], 0.8)
                self.assertEqual(self.evaluate("--workers", 2)["hr_at_10"], scores["hr_at_10"])

                self.write("newer.csv", table_of_items(ITEMS + 6))
                newer = settings("data.join.item.files=newer.csv")
                best = list(self.rankings([("u", name_of(ITEMS), 1)], *newer)["u"])
                self.assertEqual(len(best), ITEMS + 5)
                self.assertIn(name_of(6), best[:12])

    def test_raw_items_need_no_tower_and_keep_their_names(self):
        config = ROOT / "configs/recommend_gru.yaml"
        log = settings("data.train=events.csv", "data.format=events", "train.batch_size=16")
        small = settings("model.next.softmax.samples=16", "model.history.embedding.capacity=100")
        self.train(*RAW, *log, *small, config=config)
        self.assertEqual(
            sorted(tensors_in(self.folder / "run/model/weights.safetensors"))[2:4],
            ["history.weight", "history.weight.keys"],
        )
        self.assertGreater(self.evaluate()["hr_at_10"], 0.6)
        self.assertIn(name_of(7), self.rankings([("u", name_of(1), 1)])["u"])

    def test_the_shipped_configs_take_any_table_of_items(self):
        items = [f'{{"item": "{name_of(n)}", "tags": ["s{n % 6}"], "n": 3}}\n' for n in range(60)]
        self.write("items.jsonl", "".join(items))
        for name, table in (
            ("recommend_transformer", None),
            ("recommend_transformer", "items.jsonl"),
            ("retrieve_towers", "items.csv"),
        ):
            with self.subTest(name=name, table=table):
                paths = ["data.train=events.csv", "train.max_steps=2"]
                paths += [f"data.join.item.files={table}"] if table else []
                config = ROOT / f"configs/{name}.yaml"
                result = self.train(*settings(*paths), "--overwrite", config=config)
                self.assertNotIn("warning", result.stderr)
                self.assertEqual("cold_hr_at_10" in self.evaluate(), bool(table))

    def test_numbers_far_from_zero_or_missing_put_no_item_ahead(self):
        rows = [f"{name_of(n)},{2015 + n % 9 if n < ITEMS else ''}\n" for n in range(ITEMS + 1)]
        self.write("items.csv", "item,year\n" + "".join(rows))
        paths = ["data.train=events.csv", "data.join.item.files=items.csv", "train.max_steps=2"]
        for name in ("recommend_transformer", "retrieve_towers"):
            keys = settings(*paths, "data.column_types.year=number")
            result = self.train(*keys, "--overwrite", config=ROOT / f"configs/{name}.yaml")
            self.assertLess(json.loads(result.stdout)["dev"]["loss"], 3 * math.log(ITEMS))
            for scores in self.rankings(self.events[:40]).values():
                self.assertLess(abs(scores[name_of(ITEMS)]), 3 * math.log(ITEMS))

    def test_a_newer_table_that_lacks_the_trained_items_is_named(self):
        self.train(*settings("model.item.columns.numbers.impute=true"))
        words = ["export", "run/model", "--format", "npy", "--out", "items.npy"]
        words += settings("data.join.item.files=newer.csv")
        self.write("newer.csv", table_of_items(40))
        self.assertIn("no row for 8 of the 48 items", self.run_troupe(*words).stderr)
        self.write("newer.csv", table_of_items().replace("name", "NAME"))
        self.assertIn("no row for 48 of the 48 items", self.run_troupe(*words, status=2).stderr)
        self.write("newer.csv", table_of_items().replace("item,", "sku,"))
        self.assertIn("data.join.item.key_column", self.run_troupe(*words, status=2).stderr)

    def test_mistakes_are_named(self):
        for setting, message in (
            ("data.fields.items.lowercase=true", "cannot be lower-cased or split"),
            ("model.next.softmax.item_tower=event", "reads only the items and the columns"),
            ("model.next.softmax.samples=", "it needs `samples`"),
            ("model.tower.linear.size=5", "the input is 8 wide, and the item_tower 5"),
            ("data.targets=2", "data.test_items: should be at least data.targets"),
        ):
            with self.subTest(setting):
                self.assertIn(message, self.train(*settings(setting), status=2).stderr)
        self.write("plain.yaml", PLAIN)
        circle = settings("model.next.softmax.item_tower=next", "model.next.softmax.samples=4")
        self.assertIn(
            "cannot read a head", self.train(*circle, config="plain.yaml", status=2).stderr
        )
        self.write("items.csv", table_of_items() + "newest,shelf1,\n")
        self.assertIn("items.csv: item 'newest': 'price' has no value", self.train(status=2).stderr)


class Answers(ShopTest):
    def test_the_metrics_are_those_of_the_predicted_rankings(self):
        self.train(*settings("data.test_items=3"))
        for count in (1, 3):
            shown, targets = split_last(self.events, count)
            expected = metrics_by_hand(self.rankings(shown), targets, [1, 7])
            for workers in (1, 3):
                keys = settings(f"data.targets={count}", "decode.cutoffs=[1, 7]")
                found = self.evaluate(*keys, "--workers", workers)
                self.assertEqual(found["examples"], len(targets))
                for name, value in expected.items():
                    self.assertAlmostEqual(found[name], value, 12, (name, count, workers))

    def test_a_split_by_time_scores_a_users_later_events_together(self):
        self.write("c.yaml", PLAIN)
        self.train(*settings("data.test_items=0", "data.test_from=3000", "data.targets=100"))
        shown = [event for event in self.events if event[2] < 3000]
        targets = defaultdict(list)
        for user, item, time in self.events:
            if time >= 3000:
                targets[user].append(item)
        rankings = self.rankings(shown + [(user, "unknown", 0) for user in targets])
        expected = metrics_by_hand(rankings, targets, [10])
        found = self.evaluate()
        for name in ("hr_at_10", "ndcg_at_10", "mrr"):
            self.assertAlmostEqual(found[name], expected[name], 12, name)

    def test_an_unknown_item_changes_nothing_in_a_history(self):
        self.train(*settings("data.fields.price.missing=0"))
        history = [("u", name_of(1), 100), ("u", name_of(7), 200), ("u", name_of(13), 4000)]
        strays = [("u", "x", 1), ("u", "y", 199), ("u", "y", 3999), ("u", "z", 9000)]
        self.assertEqual(self.rankings(history + strays), self.rankings(history))
        shown = settings("data.skip_unknown_items=false")
        self.assertNotEqual(self.rankings(history + strays, *shown), self.rankings(history))
        result = self.run_troupe("predict", "run/model", stdin=log_of(history + strays))
        self.assertIn("read without 4 unknown items", result.stderr)

    def test_candidates_keep_the_order_that_all_items_give_them(self):
        self.write("plain.yaml", PLAIN)
        some = [name_of(n) for n in range(0, 48, 5)]
        for config in ("c.yaml", "plain.yaml"):
            self.train("--overwrite", config=config)
            whole = self.rankings(self.events)
            self.write("list.txt", "\n".join([*some, "unheard of"]))
            self.write(
                "list.csv", "In stock\nItem,note\n" + "".join(f"{item},x\n" for item in some)
            )
            for file in ("list.txt", "list.csv"):
                found = self.rankings(self.events, "--candidates", file)
                for user, ranking in whole.items():
                    self.assertEqual(list(found[user]), [item for item in ranking if item in some])

            own = {"u3": some[:4], "u9": some[2:]}
            pairs = [f"{user},{item}\n" for user, items in own.items() for item in items]
            self.write("own.csv", "user,item\n" + "".join(pairs))
            found = self.rankings(self.events, "--candidates", "own.csv")
            self.assertEqual(
                {user: list(ranking) for user, ranking in found.items()},
                {user: [item for item in whole[user] if item in own[user]] for user in own},
            )
        self.assertAlmostEqual(sum(map(math.exp, found["u3"].values())), 1, 5)

    def test_a_known_user_is_answered_alone_and_mistakes_are_named(self):
        self.train()
        words = ["predict", "run/model", "events.csv"]
        result = self.run_troupe(*words, "--user", "u7", "--user", "nobody")
        self.assertEqual(result.stdout, self.run_troupe(*words).stdout.splitlines(True)[7])
        self.assertIn("no events of the user 'nobody'", result.stderr)
        for text, message in (
            (f"user_id,item\nu1,{name_of(1)}\n", "so all users have the same candidates"),
            (f"user,item\nu1,{name_of(1)}\nv,{name_of(1)}\n", "no events of 1 of the 2 users"),
        ):
            self.write("odd.csv", text)
            self.assertIn(message, self.run_troupe(*words, "--candidates", "odd.csv").stderr)
        for text, message in (
            ("sku,price\n1,2\n", "or a table with the column 'item'"),
            ("x\ny\n", "does not know 2 of the 2 candidates, such as 'x'"),
            ("", "there are no candidates"),
        ):
            self.write("bad.csv", text)
            refusal = self.run_troupe(*words, "--candidates", "bad.csv", status=2)
            self.assertIn(message, refusal.stderr)
