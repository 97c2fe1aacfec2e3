"""What the tests of Parquet, events and numbers share: tables in each kind of file, and probes."""

import csv
import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from harness import TroupeTest, optional, skip_unless

# pyarrow needs no NumPy here, and refuses to load beside one as old as Debian's.
sys.modules["numpy"] = None
pa = optional("pyarrow")
pq = optional("pyarrow.parquet")
needs_pyarrow = skip_unless(pq, "pyarrow, which CTest takes from the build")

Row = Mapping[str, Any]


def cell_of(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, list | bool) else value


class TableTest(TroupeTest):
    def save(self, name: str, rows: Sequence[Row], schema: Any = None, **options: Any) -> str:
        """In the format that the name's end says."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".parquet"):
            pq.write_table(pa.Table.from_pylist(list(rows), schema), path, **options)
        elif name.endswith(".jsonl"):
            self.write(name, "".join(json.dumps(row) + "\n" for row in rows))
        else:
            with path.open("w", encoding="utf-8", newline="") as file:
                writer = csv.writer(file)
                writer.writerow(rows[0])
                writer.writerows(map(cell_of, row.values()) for row in rows)
        return name

    def configure(self, model: Row, data: Row, **train: Any) -> None:
        config = {"data": {"cache": "cache", **data}, "model": model}
        self.write("c.yaml", json.dumps({**config, "train": {"max_steps": 0, **train}}))

    def refusal(self, *arguments: Any) -> str:
        return self.train("--overwrite", *arguments, status=2).stderr

    def inputs(self, *files: str) -> list[dict[str, Any]]:
        """What the model is shown of each example, with tokens in place of their ids."""
        tokens = self.read_json("run/model/model.json")["vocabularies"]

        def spelt(field: str, value: Any) -> Any:
            if isinstance(value, list):
                return [spelt(field, entry) for entry in value]
            return tokens[field][value] if tokens[field] else value

        answers = self.predict_json("", "--inputs", *files)
        return [{key: spelt(key, ids) for key, ids in one["inputs"].items()} for one in answers]


def probe(levels: Mapping[str, int], numbers: Sequence[str] = ()) -> dict[str, Any]:
    """A model that reads columns with so many ragged levels, and predicts `label`."""
    model: dict[str, Any] = {}
    pooled = []
    for column, depth in levels.items():
        reader = {"embedding": {"field": column, "dim": 2}}
        model[f"{column}_0"] = {"numbers": column} if column in numbers else reader
        for level in range(depth):
            model[f"{column}_{level + 1}"] = {
                "pool": {"input": f"{column}_{level}", "kinds": "sum"}
            }
        pooled.append(f"{column}_{depth}")
    if len(pooled) > 1:
        model["all"] = {"concat": pooled}
    return {**model, "out": {"logistic": {"input": list(model)[-1], "target": "label"}}}
