"""Makes more data, and longer sequences, with the vocabulary and the lengths of a given set."""

import gzip
import itertools
import random
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple


class Example(NamedTuple):
    label: list[str]  # Empty if the format has none.
    tokens: list[str]


class Format(NamedTuple):
    between_tokens: str
    after_example: str
    labels: int

    def read(self, path: Path) -> list[Example]:
        stored = path.read_bytes()
        text = (gzip.decompress(stored) if path.suffix == ".gz" else stored).decode()
        parts = (part.split(self.between_tokens) for part in text.split(self.after_example))
        rows = (list(filter(None, part)) for part in parts)
        return [Example(row[: self.labels], row[self.labels :]) for row in rows if row]

    def write(self, examples: Iterable[Example], path: Path) -> Path:
        with path.open("w", encoding="utf-8") as file:
            for label, tokens in examples:
                file.write(self.between_tokens.join(label + tokens) + self.after_example)
        return path


LABELLED_TEXT, TEXT, CONLL = Format(" ", "\n", 1), Format(" ", "\n", 0), Format("\n", "\n\n", 0)


def multiply(examples: list[Example], times: int) -> Iterator[Example]:
    """Each copy has an example's tokens in a new order, and so new n-grams, as more data would."""
    rng = random.Random(0)
    for label, tokens in examples * times:
        yield Example(label, sorted(tokens, key=lambda _: rng.random()))


def lengthen(examples: list[Example], times: int) -> Iterator[Example]:
    """Each is filled from the whole set, since repeating it would leave few ids in a batch."""
    stream = (token for example in multiply(examples, times) for token in example.tokens)
    for label, tokens in examples:
        yield Example(label, list(itertools.islice(stream, times * len(tokens))))
