"""A recommender that reads its items from Parquet, and writes its vectors there."""

import csv
import io

from harness import settings
from recommenders import ShopTest, table_of_items
from tables import needs_pyarrow, pa, pq


@needs_pyarrow
class Parquet(ShopTest):
    def test_a_table_of_items_trains_as_the_same_in_csv_does(self):
        rows = csv.DictReader(io.StringIO(table_of_items()))
        typed = [row | {"price": float(row["price"])} for row in rows]
        pq.write_table(pa.Table.from_pylist(typed), self.folder / "items.parquet")
        self.train(out="text")
        self.train(*settings("data.join.item.files=items.parquet", "data.column_types={}"))
        self.assertEqual(self.weights("run"), self.weights("text"))

    def test_vectors_are_those_of_the_npy_file(self):
        self.train()
        for name, users in {"item": [], "user": ["--users", "events.csv"]}.items():
            for kind in ("npy", "parquet"):
                out = ["--out", f"{name}.{kind}"]
                self.run_troupe("export", "run/model", "--format", kind, *out, *users)
            table = pq.read_table(self.folder / f"{name}.parquet")
            names = (self.folder / f"{name}.ids.txt").read_text().splitlines()
            self.assertEqual(table[name].to_pylist(), names)
            values = table["vector"].combine_chunks().flatten().buffers()[1].to_pybytes()
            self.assertGreater(len(values), 4 * 8 * len(names) - 1)
            self.assertTrue((self.folder / f"{name}.npy").read_bytes().endswith(values))
