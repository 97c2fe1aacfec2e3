"""Columns of vectors, and the statistics that a model keeps of its numbers."""

import json
import random
import statistics
from typing import Any

from harness import listings, settings
from tables import Row, TableTest, probe


def measurements(count: int, mean: float = 1.7e9) -> list[Row]:
    rng = random.Random(3)
    return [
        {
            "time": mean + rng.randrange(1000),
            "price": rng.choice([0, round(rng.expovariate(0.01), 2)]),
            "frames": [[rng.gauss(-50, 9), rng.random()] for _ in range(rng.randrange(4))],
            "label": rng.randrange(2),
        }
        for _ in range(count)
    ]


class Numbers(TableTest):
    def setUp(self) -> None:
        super().setUp()
        self.rows = measurements(400)
        scaled = {"standardize": True}
        data = {
            "train": self.save("a.csv", self.rows),
            "format": "table",
            "column_types": {"frames": "vectors"},
            "fields": {"time": scaled, "frames": scaled, "price": {"quantiles": 5}},
        }
        self.configure(probe({"time": 0, "price": 0, "frames": 1}, ["time", "frames"]), data)

    def kept(self, run: str = "run") -> Any:
        return self.read_json(f"{run}/model/model.json")["statistics"]

    def outputs(self, layer: str, file: str) -> list[Any]:
        printed = self.run_troupe("predict", "run/model", file, "--output", layer).stdout
        return [json.loads(line) for line in printed.splitlines()]

    def test_predict_uses_the_statistics_of_training(self) -> None:
        self.train(*settings(f"data.dev={self.save('dev.csv', measurements(50, mean=0))}"))
        times = [row["time"] for row in self.rows]
        places = list(zip(*(frame for row in self.rows for frame in row["frames"]), strict=True))
        new = self.save("new.jsonl", [{"time": 1.7e9, "price": 1e9, "frames": [[1, 2], [3, 4]]}])
        [[time]] = self.outputs("time_0", new)
        self.assertAlmostEqual(time, (1.7e9 - statistics.mean(times)) / statistics.pstdev(times), 5)
        [[_, frame]] = self.outputs("frames_0", new)
        for read, given, place in zip(frame, (3, 4), places, strict=True):
            expected = (given - statistics.mean(place)) / statistics.pstdev(place)
            self.assertAlmostEqual(read, expected, 5)

    def test_a_missing_number_can_be_the_mean_of_the_others(self) -> None:
        self.train(out="whole")
        gaps = [row | {"time": None, "frames": []} for row in self.rows[:50]]
        self.save("a.csv", gaps + self.rows)
        self.assertNotIn("nan,", self.train(*settings("data.fields.time.impute=true")).stderr)
        self.assertEqual(self.kept()["time"], self.kept("whole")["time"])
        self.assertEqual(self.outputs("time_0", "a.csv")[0], [0])
        self.assertIn(
            "needs `standardize`", self.refusal(*settings("data.fields.price.impute=true"))
        )

    def test_buckets_share_what_a_common_value_leaves(self) -> None:
        self.train()
        buckets: dict[str, list[float]] = {}
        for row, vector in zip(self.rows, self.outputs("price_0", "a.csv"), strict=True):
            buckets.setdefault(str(vector), []).append(row["price"])
        zeros, *others = sorted(buckets.values())
        self.assertEqual(set(zeros), {0})
        self.assertEqual(len(others), 4)
        self.assertLessEqual(max(map(len, others)) - min(map(len, others)), 1)
        self.assertEqual(
            [min(prices) for prices in others],
            [round(one, 2) for one in self.kept()["price"]["boundaries"]],
        )

    def test_statistics_are_those_of_the_training_examples_on_any_number_of_workers(self) -> None:
        self.save("a.csv", measurements(30000))
        self.train()
        self.train("--workers", 2, *settings("data.cache=other"), out="two")
        self.train(out="again")
        self.train(*settings("data.dev.held_out=0.5"), out="half")
        self.assertEqual(self.kept("two"), self.kept())
        self.assertEqual(self.kept("again"), self.kept())
        self.assertNotEqual(self.kept("half")["time"], self.kept()["time"])

    def test_a_warm_start_keeps_the_first_statistics(self) -> None:
        self.train()
        self.save("a.csv", measurements(50, mean=0))
        self.train(*settings("train.init_from=run/model"), out="next")
        self.assertEqual(self.kept("next"), self.kept())

    def test_a_sequence_of_vectors_is_read_however_it_is_written(self) -> None:
        self.train()
        cells = ["1,2 3,-4.5", "1, 2  3 ,-4.5", "[[1, 2], [3, -45e-1]]", "[[1. 2.]\n [ 3. -4.5]]"]
        cells += ["", "[]"]
        self.save("new.csv", [{"time": 0, "price": 0, "frames": cell} for cell in cells])
        read = [one["frames"] for one in self.inputs("new.csv")]
        self.assertEqual(read, [[[1, 2], [3, -4.5]]] * 4 + [[], []])

    def test_faults_are_named(self) -> None:
        for frames, message in [
            ("1,2 3", "a.csv:402: a vector of 'frames' should have 2 numbers, but has 1"),
            ("[[1, 2], 3]", "a.csv:402: expected a list of lists"),
            ("1,x", "a.csv:402: 'frames' should be a number, but is 'x'"),
        ]:
            self.save("a.csv", [*self.rows, self.rows[0] | {"frames": frames}])
            self.assertIn(message, self.refusal())
        self.save("a.csv", self.rows)
        for given, message in [
            ("data.column_types.frames.width=3", "should have 3 numbers, but has 2"),
            ("data.column_types.time={type: number, width: 2}", "only a vector"),
            ("data.fields.time={quantiles: 4}", "an embedding"),
            ("data.fields.price={standardize: true}", "`numbers`"),
            ("data.fields.label={standardize: true}", "data.fields.label"),
            ("model.frames_0={embedding: {field: frames, dim: 2}}", "data.fields.frames"),
        ]:
            self.assertIn(message, self.refusal("--set", given))

    def test_damaged_statistics_are_refused(self) -> None:
        self.train()
        whole = self.read_json("run/model/model.json")
        for field, damaged in [
            ("frames", {"means": [0], "deviations": [1]}),
            ("time", {"means": [0], "deviations": [0]}),
            ("price", {"boundaries": [1, 2, 3, 4, 5]}),
            ("price", {"boundaries": [2, 1]}),
        ]:
            manifest = whole | {"statistics": whole["statistics"] | {field: damaged}}
            self.write("run/model/model.json", json.dumps(manifest))
            said = self.run_troupe("predict", "run/model", "a.csv", status=2).stderr
            self.assertRegex(said, f"model.json: the file is damaged.*'{field}'")

    def test_the_manual_s_config_trains(self) -> None:
        self.write("c.yaml", listings("numbers.md", "yaml")[0])
        clips = [
            {
                "frames": row["frames"],
                "seconds": 1,
                "age": row["price"] or None,
                "digit": row["label"],
            }
            for row in self.rows
        ]
        self.save("clips.csv", clips)
        self.train(*settings("train.epochs=1"))
