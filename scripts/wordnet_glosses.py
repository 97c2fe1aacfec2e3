"""Writes WordNet's definitions as labelled text: a category, a space, the definition.

WordNet 3.0 is Copyright 2006 by Princeton University, and is read from Debian's wordnet-base.
"""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path

WORDNET = Path("/usr/share/wordnet")
HELD_OUT = 5000

NOUNS = """Tops act animal artifact attribute body cognition communication event feeling food group
    location motive object person phenomenon plant possession process quantity relation shape state
    substance time"""
VERBS = """body change cognition communication competition consumption contact creation emotion
    motion perception possession social stative weather"""
# In the order of their numbers, as lexnames(5WN) lists them.
CATEGORIES = [
    "adj.all",
    "adj.pert",
    "adv.all",
    *(f"noun.{name}" for name in NOUNS.split()),
    *(f"verb.{name}" for name in VERBS.split()),
    "adj.ppl",
]


def labelled_glosses() -> Iterator[str]:
    for part in ("noun", "verb", "adj", "adv"):
        for line in (WORDNET / f"data.{part}").read_text(encoding="utf-8").splitlines():
            if line.startswith(" "):  # The licence.
                continue
            synset, _, gloss = line.partition(" | ")
            definition = gloss.split('; "')[0].strip()  # Examples of use follow, in quotes.
            yield f"{CATEGORIES[int(synset.split()[1])]} {definition}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets train.txt, dev.txt and test.txt")
    folder: Path = parser.parse_args().folder

    lines = list(labelled_glosses())
    random.Random(1).shuffle(lines)
    folder.mkdir(parents=True, exist_ok=True)
    parts = {
        "test": lines[:HELD_OUT],
        "dev": lines[HELD_OUT : 2 * HELD_OUT],
        "train": lines[2 * HELD_OUT :],
    }
    for name, part in parts.items():
        (folder / f"{name}.txt").write_text("".join(part), encoding="utf-8")


if __name__ == "__main__":
    main()
