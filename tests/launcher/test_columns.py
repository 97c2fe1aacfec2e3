"""Which columns a group takes from a table, and how it reads them."""

import json
import random

from harness import ROOT, settings
from tables import TableTest, needs_pyarrow


def purchases(count=60, seed=1):
    rng = random.Random(seed)
    return [
        {
            "label": number % 2,
            "Shop": rng.choice("abc"),
            "city.name": rng.choice("abcde"),
            "n1": rng.randrange(40) / 4,
            "n2": rng.randrange(40) / 8,
            "row": number,
        }
        for number in range(count)
    ]


class Columns(TableTest):
    def group(self, options, others=None, train="a.csv", **data):
        model = {"all": {"columns": options}, **(others or {})}
        model["out"] = {"logistic": {"input": list(model)[-1], "target": "label"}}
        self.configure(model, {"train": train, "format": "table", **data}, max_steps=3)

    def fields(self, *arguments, file="a.csv"):
        self.train("--overwrite", *arguments)
        return list(self.inputs(file)[0])

    def rows_of_table(self):
        plan = json.loads(self.run_troupe("plan", "c.yaml", "--json").stdout)
        [table] = [one for one in plan["parameters"] if one["gradient"] == "sparse"]
        return table["shape"][0]

    def test_a_pattern_takes_what_no_other_layer_reads_and_a_name_takes_any_column(self):
        self.save("a.csv", purchases())
        others = {"own": {"numbers": "n1"}, "both": {"concat": ["all", "own"]}}
        self.group({"select": "*", "except": "r?w"}, others)
        self.assertEqual(self.fields(), ["city.name", "n2", "Shop", "n1"])
        self.group({"select": ["row", "N*", "n1"]}, others, column_types={"n*": "number"})
        self.assertEqual(self.fields(), ["row", "n2", "n1"])

    @needs_pyarrow
    def test_every_kind_of_file_and_any_order_of_columns_give_the_same_weights(self):
        rows = purchases()
        self.save("a.csv", rows)
        self.save("a.jsonl", rows)
        self.save("a.parquet", [{**row, "__index_level_0__": 7} for row in rows])
        self.save("turned.csv", [{"": 7, **dict(reversed(row.items()))} for row in rows])
        self.write("bare.csv", (self.folder / "a.csv").read_text().partition("\n")[2])
        self.write("empty.csv", "")
        types = "data.column_types={'n?': number}"
        runs = {
            "a.csv": [types],
            "a.jsonl": [types],
            "a.parquet": [],
            "[empty.csv, turned.csv]": [types],
            "bare.csv": [types, f"data.columns={json.dumps(list(rows[0]))}"],
        }
        self.group({"select": "*", "numbers": {"standardize": True}})
        weights = set()
        for file, changes in runs.items():
            self.train("--overwrite", *settings(f"data.train={file}", *changes))
            weights.add(self.weights("run"))
            self.assertEqual(self.inputs("a.csv")[0]["n2"], rows[0]["n2"])
        self.assertEqual(len(weights), 1)

    @needs_pyarrow
    def test_a_type_that_is_named_beats_a_pattern_and_parquets_own(self):
        rows = purchases()
        self.save("a.parquet", rows)
        self.group("*", train="a.parquet", column_types={"[nr]*": "number", "N1": "id"})
        self.train()
        shown = self.inputs("a.parquet")[1]
        self.assertEqual(shown["row"], 1)
        self.assertEqual(float(shown["N1"]), rows[1]["n1"])
        self.assertIsInstance(shown["N1"], str)

    def test_each_column_has_rows_of_its_own_unless_they_are_shared(self):
        self.save("a.csv", purchases())
        self.group(["shop", "city.name"])
        self.assertEqual(self.rows_of_table(), (1 + 3) + (1 + 5))
        self.group({"select": ["shop", "city.name"], "shared": True})
        self.assertEqual(self.rows_of_table(), 1 + 5)

    def test_raw_keys_are_a_columns_own_unless_they_are_shared(self):
        self.save("a.csv", purchases())
        for shared in (False, True):
            options = {"select": ["shop", "city.name"], "dim": 2, "ids": {"raw": True}}
            self.group(options | {"shared": shared})
            self.train("--overwrite")
            asked = "shop,city.name\na,a\n"
            answer = self.run_troupe("predict", "run/model", "--output", "all", stdin=asked)
            row = json.loads(answer.stdout.splitlines()[-1])
            self.assertNotIn(0, row)
            self.assertEqual(row[:2] == row[2:], shared)

    def test_an_entry_in_fields_takes_the_place_of_the_groups_options(self):
        self.save("a.csv", purchases())
        options = {"select": ["shop", "city.name", "n1"], "ids": {"max_size": 2}}
        options["numbers"] = {"quantiles": 4}
        self.group(options, fields={"shop": {"max_size": 1}}, column_types={"n1": "number"})
        self.assertEqual(self.rows_of_table(), (1 + 1) + (1 + 2) + 4)
        # The data that was prepared for those options is not used for others.
        options["ids"]["max_size"] = 3
        self.group(options, fields={"shop": {"max_size": 1}}, column_types={"n1": "number"})
        self.assertEqual(self.rows_of_table(), (1 + 1) + (1 + 3) + 4)

    def test_the_shipped_config_needs_only_the_name_of_the_label(self):
        rows = [{"Bought": int(row["Shop"] == "a"), "shop": row["Shop"]} for row in purchases(3000)]
        self.save("a.csv", rows)
        changes = settings("data.train=a.csv", "data.column_names.label=bought")
        self.train(*changes, config=ROOT / "configs/click_cross.yaml")
        self.assertEqual(self.read_json("run/summary.json")["dev"]["accuracy"], 1)
        answers = self.run_troupe("predict", "run/model", stdin="shop\na\nb\n").stdout
        self.assertEqual(answers, "bought\n1\n0\n")

    def test_crosses_learn_what_no_sum_over_single_columns_can(self):
        rows = [{"label": (a + c) % 2, "a": a, "b": 0, "c": c} for a in (0, 1) for c in (0, 1)]
        self.save("a.csv", rows * 8)
        self.group(
            {"select": "*", "crosses": 1009}, {"wide": {"concat": "all.crosses"}}, dev="a.csv"
        )
        # The sixth pair, after each column with itself and with its neighbour, is a with c.
        for most, learns in ((6, True), (5, False)):
            crosses = f"model.all.columns.crosses={{buckets: 1009, most: {most}}}"
            keys = settings(crosses, "train.max_steps=30", "train.optimizer={adam: {rate: 0.1}}")
            summary = json.loads(self.train("--overwrite", *keys).stdout)
            self.assertEqual(summary["dev"]["accuracy"] == 1, learns)

    def test_mistakes_are_named(self):
        self.save("a.csv", [row | {"lists": [[1], [2]]} for row in purchases()])
        twice = {"wide": {"columns": {"select": "shop", "ids": {"min_count": 3}}}}
        twice["both"] = {"concat": ["all", "wide"]}
        embedded = {"own": {"embedding": {"field": "shop", "dim": 2}}}
        embedded["both"] = {"concat": ["all", "own"]}
        mistakes = [
            ("no column of the training data matches 'x*'", "x*", None, {}),
            ("matches 'rov'; did you mean 'row'", {"select": "*", "except": "rov"}, None, {}),
            ("has no column 'shoq'", "shoq", None, {}),
            ("but this one has 0", "lab*", None, {}),
            ("two layers read 'label'", ["shop", "label"], None, {}),
            ("unlike 'lists'", "*", None, {"column_types": {"lists": "lists"}}),
            ("that this pattern is for", "shop", None, {"column_types": {"n*": "number"}}),
            ("needs the table format", "*", None, {"format": "labelled_text"}),
            ("are for single fields", {"select": "*", "ids": {"column": "n1"}}, None, {}),
            ("with `raw: true`", {"select": "shop", "capacity": 9}, None, {}),
            ("'shop' is in an earlier group", "shop", twice, {}),
            ("in different ways", {"select": "shop", "ids": {"raw": True}}, embedded, {}),
        ]
        for message, options, others, data in mistakes:
            with self.subTest(message):
                self.group(options, others, **data)
                self.assertIn(message, self.refusal())

    def test_a_file_that_gives_no_columns_is_refused_for_its_own_fault(self):
        self.write("list.jsonl", '[{"label": 1}]')
        self.write("empty.csv", "")
        for file, message in {
            "list.jsonl": ":1: expected an object",
            "empty.csv": "no examples",
        }.items():
            self.group("*", train=file)
            self.assertIn(message, self.refusal())

    def test_a_table_past_the_limit_of_columns_is_refused(self):
        self.save("a.csv", [{"label": 1} | {f"c{at}": 1 for at in range(1001)}])
        self.group("*")
        self.assertIn("a group has 1 to 1000 columns, but this one has 1001", self.refusal())
