"""Parquet files that pyarrow wrote, against the same tables as text."""

import datetime as dt
import json
import os
import random
import shutil
import unittest
import uuid
from decimal import Decimal
from pathlib import Path
from typing import Any

from harness import ROOT, TROUPE, reviews, settings
from tables import Row, TableTest, needs_pyarrow, pa, pq, probe

PUBLIC = Path(os.environ.get("TROUPE_DATA", ROOT / "data")) / "parquet"
LEVELS = {"shop": 0, "item": 0, "price": 0, "seen": 1, "title": 1, "visits": 2, "frames": 1}
TYPES = {"seen": "list", "title": "text", "visits": "lists", "frames": "vectors"}


def clicks(count: int) -> list[Row]:
    rng = random.Random(1)

    def some(most: int) -> range:
        return range(rng.randint(0, most))

    return [
        {
            "unused": rng.random(),
            "shop": rng.choice(["Zu\u0308rich", "Zürich", "New York", 'a "b", c', None]),
            "item": rng.choice([None, 2**53 + 1, *range(9)]),
            "price": rng.choice([None, round(rng.uniform(0, 99), 2)]),
            "seen": [rng.randrange(9) for _ in some(4)],
            "title": " ".join(rng.choice("abcd") for _ in some(3)),
            "visits": [[rng.randrange(5) for _ in some(2)] for _ in some(3)],
            "frames": [[round(rng.gauss(9, 3), 1) for _ in range(3)] for _ in some(2)],
            "label": rng.random() < 0.5,
        }
        for _ in range(count)
    ]


@needs_pyarrow
class Parquet(TableTest):
    def configure_clicks(self) -> None:
        fields = {"price": {"missing": 0, "standardize": True}, "frames": {"standardize": True}}
        data = {"format": "table", "column_types": TYPES, "fields": fields}
        self.configure(probe(LEVELS, ["price", "frames"]), data, max_steps=20, batch_size=16)

    def weights_from(self, files: str, *arguments: Any) -> bytes:
        self.train("--overwrite", *settings(f"data.train={files}"), *arguments)
        return self.weights("run")

    def test_a_table_trains_the_same_weights_from_any_kind_of_file(self) -> None:
        self.configure_clicks()
        rows = clicks(300)
        narrow = pa.schema(
            {
                "label": pa.bool_(),
                "Shop": pa.dictionary(pa.int8(), pa.string()),
                "item": pa.uint64(),
                "price": pa.float32(),
                "seen": pa.large_list(pa.int16()),
                "title": pa.large_string(),
                "visits": pa.list_(pa.list_(pa.float64())),
                "frames": pa.list_(pa.list_(pa.float32(), 3)),
            }
        )
        renamed = [{**row, "Shop": row["shop"]} for row in rows]
        files = [
            self.save("a.csv", rows),
            self.save("a.jsonl", rows),
            self.save("a.parquet", rows),
            self.save("b.parquet", renamed, narrow, row_group_size=7, compression="zstd"),
        ]
        self.assertEqual(len({self.weights_from(file) for file in files}), 1)
        for command in ("eval", "predict"):
            printed = {self.run_troupe(command, "run/model", file).stdout for file in files[1:]}
            self.assertEqual(len(printed), 1)

    def test_cells_that_text_spells_in_its_own_way_train_the_same_weights(self) -> None:
        day = dt.datetime(2024, 5, 17, 8, 30)
        rows: list[Row] = [
            {"rate": 10.0**-n, "is_new": n < 3, "day": day + dt.timedelta(n), "label": n % 2}
            for n in range(1, 7)
        ]
        data = {"format": "table", "fields": {"day": {"standardize": True}}}
        self.configure(
            probe(dict.fromkeys(list(rows[0])[:3], 0), ["is_new", "day"]), data, max_steps=3
        )
        spelt = [{**row, "day": row["day"].isoformat()} for row in rows]
        files = [
            self.save("a.parquet", rows),
            self.save("a.csv", spelt),
            self.save("a.jsonl", spelt),
        ]
        found = {(self.weights_from(file), str(self.inputs("a.parquet"))) for file in files}
        self.assertEqual(len(found), 1)

        nested: list[Row] = [{"meta": {"tags": ["a"]}, "label": 1}, {"meta": None, "label": 0}]
        data = {"column_types": {"tags": "list"}, "column_names": {"tags": "meta.tags"}}
        self.configure(probe({"tags": 1}), {"format": "table", **data}, max_steps=3)
        files = [self.save("a.parquet", nested), self.save("a.jsonl", nested)]
        self.assertEqual(len({self.weights_from(file) for file in files}), 1)

    def test_blank_rows_are_no_examples(self) -> None:
        rows = [{"text": text} for text in ["a b c", "", " = b = \n", "a c", None]]
        model = {"words": {"embedding": {"field": "text", "previous": True, "dim": 2}}}
        model["next"] = {"softmax": {"input": "words", "target": "text"}}
        self.configure(model, {"format": "text"}, max_steps=3)
        files = [self.save(f"a.{kind}", rows) for kind in ("csv", "jsonl", "parquet")]
        self.assertEqual(len({self.weights_from(file) for file in files}), 1)
        self.assertEqual(len(self.predict_json("", "a.parquet")), len(rows))

    def test_predict_can_go_on_after_a_malformed_row(self) -> None:
        rows = [{"x": vector, "label": 1} for vector in ([1, 2], [1], [3, None], [3, 4])]
        data = {"train": self.save("a.parquet", rows[:1]), "column_types": {"x": "vector"}}
        self.configure(probe({"x": 0}, ["x"]), {"format": "table", **data})
        self.train()
        answers = self.predict_json("", "--keep-going", self.save("b.parquet", rows))
        places = [answer.get("error", "")[:16] for answer in answers]
        self.assertEqual(places, ["", "b.parquet: row 2", "b.parquet: row 3", ""])
        self.write("a.csv", "x;label\n1,5 2,5;1\n")
        self.assertIn("a.csv:2: the vector '1,5 2,5'", self.refusal(*settings("data.train=a.csv")))

    def test_a_folder_is_read_as_spark_writes_it(self) -> None:
        self.configure_clicks()
        rows = sorted(clicks(200), key=lambda row: row["item"] is None)
        for row in rows:
            row["shop"] = None if row["item"] is None else "New York/NY"
        expected = self.weights_from(self.save("a.parquet", rows))
        schema = pq.read_schema(self.folder / "a.parquet").remove(1)
        known = [row for row in rows if row["shop"]]
        parts = {
            "shop=New York%2FNY/part-00000-c000.snappy.parquet": known[:50],
            "shop=New York%2FNY/part-00001-c000.snappy.parquet": [],
            "shop=New York%2FNY/part-00002-c000.snappy.parquet": known[50:],
            "shop=__HIVE_DEFAULT_PARTITION__/part-00000-c000.snappy.parquet": rows[len(known) :],
            "_temporary/0/part-00003-c000.snappy.parquet": rows,
        }
        for name, part in parts.items():
            self.save(f"table/{name}", part, schema)
        self.write("table/_SUCCESS", "")
        self.write("table/shop=New York%2FNY/.part-00000-c000.snappy.parquet.crc", "crc")
        self.assertEqual(self.weights_from("table"), expected)
        self.assertEqual(len(self.predict_json("", "table")), len(rows))
        (self.folder / "table/_delta_log").mkdir()
        self.assertIn("Delta Lake", self.refusal(*settings("data.train=table")))

    def test_other_formats_find_their_columns(self) -> None:
        lines = [line.split(" ", 1) for line in reviews(200, 1).splitlines()]
        rows = [{"meta": {"n": 1, "class": label}, "text": text} for label, text in lines]
        expected = self.weights_from("train.txt", *settings("data.dev="))
        names = settings("data.column_names.label=meta.class", "data.dev=")
        self.assertEqual(self.weights_from(self.save("a.parquet", rows), *names), expected)
        self.save("b.parquet", [{"text": "good"}, {"text": "w1 bad"}])
        self.assertEqual(self.run_troupe("predict", "run/model", "b.parquet").stdout, "pos\nneg\n")

    def test_each_type_reads_as_its_text(self) -> None:
        moment = dt.datetime(1969, 12, 31, 23, 59, 58, 250000)
        cases = [
            (pa.int8(), -128, "-128"),
            (pa.uint32(), 2**32 - 1, "4294967295"),
            (pa.uint64(), 2**64 - 1, "18446744073709551615"),
            (pa.float64(), 3.0, "3"),
            (pa.float32(), 0.1, "0.1"),
            (pa.float16(), -1.5, "-1.5"),
            (pa.float64(), float("nan"), ""),
            (pa.bool_(), False, "false"),
            (pa.decimal128(30, 3), Decimal("-0.050"), "-0.050"),
            (pa.decimal32(5, 2), Decimal("12.50"), "12.50"),
            (pa.date32(), dt.date(2024, 2, 29), "2024-02-29"),
            (pa.timestamp("ms"), moment, "1969-12-31 23:59:58.25"),
            (pa.timestamp("ns", "Asia/Tokyo"), 86400 * 10**9 + 1, "1970-01-02 00:00:00.000000001"),
            (pa.time64("us"), dt.time(0, 1, 30, 500000), "90.5"),
            (pa.duration("ms"), -1500, "-1.5"),
            (pa.binary(), b"caf\xe9", "café"),
            (pa.binary(16), uuid.UUID(int=255).bytes, "0" * 30 + "ff"),
            (pa.string_view(), "short", "short"),
            (pa.string_view(), " a text of\nmany bytes", "a text of many bytes"),
            (pa.null(), None, ""),
        ]
        columns = {f"c{at}": pa.array([one, None], kind) for at, (kind, one, _) in enumerate(cases)}
        columns |= {"seconds": columns["c11"], "label": pa.array([0, 1])}
        pq.write_table(pa.table(columns), self.folder / "a.parquet")
        data = {"train": "a.parquet", "format": "table", "fields": {"seconds": {"missing": 7}}}
        self.configure(probe(dict.fromkeys(list(columns)[:-1], 0), ["seconds"]), data)
        self.train()
        full, null = (list(one.values()) for one in self.inputs("a.parquet"))
        self.assertEqual(full, [text for *_, text in cases] + [-1.75])
        self.assertEqual(null, [""] * len(cases) + [7])

    def test_only_the_columns_in_use_are_read(self) -> None:
        rows = [{"unused": f"text {n}", "item": n % 5, "label": n % 2} for n in range(500)]
        path = self.folder / self.save("a.parquet", rows, write_page_checksum=True)
        chunk = pq.read_metadata(path).row_group(0).column(0)
        content = bytearray(path.read_bytes())
        content[chunk.dictionary_page_offset + chunk.total_compressed_size - 1] ^= 1
        path.write_bytes(content)
        self.configure(probe({"item": 0}), {"train": "a.parquet", "format": "table"})
        self.train()
        self.configure(probe({"unused": 0}), {"train": "a.parquet", "format": "table"})
        self.assertRegex(self.refusal(), r"a\.parquet: .*checksum")

    def test_a_fault_names_its_file_and_row(self) -> None:
        rows = [{"a": [1], "b": [0.5], "label": 1}] * 30
        types = {"a": "list", "b": {"type": "list", "aligned_with": "a"}}
        data = {"train": "a.parquet", "format": "table", "column_types": types}
        self.configure(probe({"a": 1, "b": 1}, ["b"]), data)
        for row, message in [
            ({"b": [1, 2]}, "'b' has 2 entries, but 'a' has 1"),
            ({"b": [None]}, "'b' has no value"),
            ({"label": None}, "'label' is a target, but has no value"),
        ]:
            self.save("a.parquet", [*rows, rows[0] | row], row_group_size=8)
            self.assertIn(f"a.parquet: row 31: {message}", self.refusal())
        for row, message in [
            ({"aa": [1], "b": [1], "label": 1}, "no column 'a'; did you mean 'aa'"),
            (rows[0] | {"label": [1]}, "'label' should be one value, but is a list"),
            (rows[0] | {"a": [[1]]}, "'a' is a list of lists"),
            (rows[0] | {"a": {"x": 1}}, "'a' has columns of its own"),
            (rows[0] | {"a": ["a\0b"]}, "NUL"),
        ]:
            self.save("a.parquet", [row])
            self.assertIn(message, self.refusal())
        whole = (self.folder / "a.parquet").read_bytes()
        for length in (4, len(whole) - 3):
            (self.folder / "a.parquet").write_bytes(whole[:length])
            self.assertRegex(self.refusal(), r"a\.parquet: cannot read this Parquet file")

    def test_without_the_plug_in_only_parquet_is_refused(self) -> None:
        self.save("a.parquet", [{"label": "pos", "text": "good"}])
        words = [shutil.copy(TROUPE, self.folder), "plan", "c.yaml"]
        self.run_program(*words)
        said = self.run_program(*words, *settings("data.train=a.parquet"), status=2)
        self.assertIn("the Parquet plug-in does not load", said)

    def test_the_parquet_project_s_files_read_as_pyarrow_reads_them(self) -> None:
        if not PUBLIC.is_dir():
            raise unittest.SkipTest(f"there is no {PUBLIC}; TROUPE_DATA names the folder")
        for path in sorted(PUBLIC.glob("*.parquet")):
            with self.subTest(path.name):
                table = pq.read_table(path).flatten()
                names = {f"c{at}": name for at, name in enumerate(table.column_names)}
                levels = {key: min(depth_of(table[name].type), 2) for key, name in names.items()}
                values = [tokens_of(table[name]) for name in names.values()]
                rows = zip(*values, strict=True)
                self.save(
                    "a.jsonl", [dict(zip(names.values(), r, strict=True), label=1) for r in rows]
                )
                types = {key: ["id", "list", "lists"][depth] for key, depth in levels.items()}
                data = {"format": "table", "column_names": names, "column_types": types}
                self.configure(probe(levels), {"train": "a.jsonl", **data})
                self.train("--overwrite")
                read = self.inputs(str(path))
                self.assertEqual([[row[key] for row in read] for key in names], values)


def depth_of(kind: Any) -> int:
    return 1 + depth_of(kind.value_type) if pa.types.is_list(kind) else 0


def tokens_of(column: Any) -> list[Any]:
    """Each row's value as the manual says that it is read, from pyarrow's own conversions."""

    def spelt(value: Any, depth: int) -> Any:
        if depth > 2:
            joined = [[x for inner in outer or [] for x in inner or []] for outer in value or []]
            return spelt(joined, depth - 1)
        if depth > 0:
            return [spelt(entry, depth - 1) for entry in value or []]
        if isinstance(value, bytes | str):
            return (value.decode() if isinstance(value, bytes) else value).strip()
        return "" if value is None else json.dumps(value).removesuffix(".0")

    if pa.types.is_timestamp(column.type):
        return [text.rstrip("0").rstrip(".") for text in column.cast(pa.string()).to_pylist()]
    if column.type == pa.float32():
        column = column.cast(pa.string()).cast(pa.float64())
    return [spelt(value, depth_of(column.type)) for value in column.to_pylist()]
