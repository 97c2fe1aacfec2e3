"""Ranking models: their placements, their warm start, and the logistic head's metrics."""

import json
import math
import random
from collections import defaultdict

from harness import TroupeTest, listings, settings

RANKER = """\
data:
  train: train.txt
  format: table
  column_types: {"n*": number, tags: list, history: list, size: number}
  fields:
    size: {quantiles: 3}
    device: {raw: true}
    item: {vocabulary: history}
model:
  features: {columns: {select: "*", dim: 4, numbers: {standardize: true}}}
  past: {embedding: {field: history, dim: 4}}
  candidate: {embedding: {field: item, dim: 4}, share: past}
  summed: {din_attention: {query: candidate, memory: past, sizes: [5, 3]}}
  averaged: {din_attention: {query: candidate, memory: past, sizes: 3, softmax: true}}
  dots: {pairwise_dots: {inputs: [features.ids, summed, averaged], dim: 4}}
  machine: {factorization_machine: {inputs: [features.ids, candidate], dim: 4}}
  narrow: {cross: {input: features, rank: 3}}
  crossed: {cross: {input: narrow, layers: 1}}
  deep: {mlp: {input: crossed, sizes: [6, 5], activation: tanh}}
  all: {concat: [dots, machine, machine.vector, deep]}
  mixed: {mixture_of_experts: {input: all, experts: 3, sizes: 4, activation: tanh, gates: [a, b]}}
  buy: {logistic: {input: mixed.a, target: bought}}
  click: {logistic: {input: mixed.b, target: label, group_by: user}}
train: {dtype: float64, max_steps: 6, batch_size: 16, optimizer: {adam: {rate: 0.03}}}
"""
CROSSES = settings(
    "model.features.columns.crosses=101",
    "model.all.concat=[dots, machine, machine.vector, deep, features.crosses]",
)


def impressions(count, seed, users="abcdef"):
    rng = random.Random(seed)
    lines = ["label,bought,user,device,size,tags,n1,n2,history,item\n"]
    for _ in range(count):
        cells = [rng.randrange(2), rng.randrange(2), rng.choice(users), rng.choice("abc")]
        cells += [rng.randrange(9), " ".join(rng.choices("xyz", k=rng.randrange(3)))]
        cells += [rng.randrange(9), rng.randrange(90) / 10]
        cells += [" ".join(rng.choices("12345", k=rng.randrange(5))), rng.choice("12345")]
        lines.append(",".join(map(str, cells)) + "\n")
    return "".join(lines)


def auc(scored):
    ones, zeros = ([score for score, label in scored if label == one] for one in (1, 0))
    wins = [(a > b) + (a == b) / 2 for a in ones for b in zeros]
    return sum(wins) / len(wins)


class Ranking(TroupeTest):
    def setUp(self):
        super().setUp()
        self.write("c.yaml", RANKER)
        self.write("train.txt", impressions(90, 1))

    def chances(self, text, model="run/model"):
        return [answer["scores"][0] for answer in self.predict_json(text, model=model)]

    def test_reproducible_mode_gives_the_same_bytes_in_every_placement(self):
        exact = settings("train.reproducible=true", "model.deep.mlp.dropout=0.2") + CROSSES
        self.train(*exact)
        shapes = {"replicated": [2], "sharded": [3], "server": [2, "--servers", 2]}
        for tables, shape in shapes.items():
            with self.subTest(tables):
                where = settings(f"cluster.tables={tables}")
                self.train(*exact, *where, "--workers", *shape, out=tables)
                self.assertEqual(self.weights(tables), self.weights("run"))

    def test_a_warm_start_keeps_each_columns_rows_as_its_vocabulary_grows(self):
        plain = settings("data.fields.device={}") + CROSSES
        self.train(*plain)
        self.write("more.txt", impressions(90, 2, users="ghiabc").replace(",c,", ",d,"))
        again = settings("train.init_from=run/model", "train.max_steps=0", "data.train=more.txt")
        self.train(*plain, *again, out="next")
        before, after = (
            self.read_json(f"{out}/model/model.json")["vocabularies"] for out in ("run", "next")
        )
        self.assertGreater(len(after["device"]), len(before["device"]))
        self.assertGreater(len(after["user"]), len(before["user"]))
        asked = impressions(20, 3)
        self.assertEqual(self.chances(asked, "next/model"), self.chances(asked))

        fewer = settings("model.features.columns.except=user")
        message = self.train(*plain, *again, *fewer, out="other", status=2).stderr
        self.assertIn("'features.weight' has rows for other columns", message)

    def test_group_auc_and_calibration_follow_from_the_chances_on_any_number_of_workers(self):
        self.train()
        # Training has seen none of g, h and i, and z has only one example.
        text = impressions(70, 2, users="aghi") + impressions(1, 3, users="z").partition("\n")[2]
        self.write("test.txt", text)
        rows = [line.split(",") for line in text.splitlines()[1:]]
        chances, groups = self.chances(text), defaultdict(list)
        for chance, row in zip(chances, rows, strict=True):
            groups[row[2]].append((chance, int(row[0])))
        del groups["z"]
        expected = sum(len(group) * auc(group) for group in groups.values()) / 70
        for workers in (1, 3):
            result = self.run_troupe("eval", "run/model", "test.txt", "--workers", workers)
            scores = json.loads(result.stdout)
            self.assertAlmostEqual(scores["group_auc"], expected, places=6)
            ones = sum(int(row[0]) for row in rows)
            self.assertAlmostEqual(scores["calibration"], sum(chances) / ones, places=5)
            self.assertNotIn("group_auc", scores["heads"]["buy"])

    def test_a_prediction_needs_no_column_that_only_groups_a_metric(self):
        self.train(*settings("model.features.columns.except=user"))
        text = "device,size,tags,n1,n2,history,item\na,1,x,2,3,1 2,3\n"
        self.assertEqual(len(self.chances(text)), 1)

    def test_the_negative_rate_corrects_the_odds_and_leaves_training_alone(self):
        self.train()
        self.train(*settings("model.click.logistic.negative_rate=0.1"), out="sampled")
        self.assertEqual(self.weights("sampled"), self.weights("run"))
        text = impressions(20, 2)
        corrected = self.chances(text, "sampled/model")
        for ours, plain in zip(corrected, self.chances(text), strict=True):
            self.assertAlmostEqual(ours, plain / (plain + (1 - plain) / 0.1), places=5)

        self.write("test.txt", text)
        scores = json.loads(self.run_troupe("eval", "sampled/model", "test.txt").stdout)
        labels = [line[0] for line in text.splitlines()[1:]]
        right = [p if label == "1" else 1 - p for p, label in zip(corrected, labels, strict=True)]
        self.assertAlmostEqual(
            scores["heads"]["click"]["loss"], -sum(map(math.log, right)) / 20, places=4
        )

    def test_mistakes_are_named(self):
        mistakes = {
            "model.click.logistic.negative_rate=2": "must be at most 1",
            "model.click.logistic.group_by=tags": "one score and one 'tags' for each example",
            "train.early_stopping.metric=calibration": "calibration is best at 1",
            "model.dots.pairwise_dots.dim=3": "'features.ids' is 16 wide, which is no multiple",
            "model.machine.factorization_machine.inputs=candidate": "two or more vectors of 4",
            "model.mixed.mixture_of_experts.gates=[a, a]": "a name of its own",
            "model.summed.din_attention.query=features": "one query of its width",
            "model.features.share=past": "cannot share its tables",
        }
        for change, message in mistakes.items():
            with self.subTest(change):
                self.assertIn(message, self.train(*settings(change), status=2).stderr)

    def test_the_manuals_models_train(self):
        models = [text for text in listings("ranking.md", "yaml") if text.startswith("model:")]
        self.assertGreater(len(models), 3)
        data = "data: {train: train.txt, format: table, column_types: {'n?': number%s}}\n"
        for model in models:
            with self.subTest(model):
                types = ", history: list}, fields: {item: {vocabulary: history}" * ("din_" in model)
                self.write("c.yaml", data % types + model + "train: {max_steps: 2}\n")
                self.assertEqual(json.loads(self.train("--overwrite").stdout)["steps"], 2)
