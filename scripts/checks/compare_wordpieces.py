"""Compares Troupe's ids with those of the `tokenizers` package, on models in Hugging Face's layout.

It reads every distinct word of the text files in the data folder, and seeded lines that mix
accents, Chinese, emoji and control characters. It exits with 1 if the ids of a line differ.
"""

import argparse
import gzip
import json
import random
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

from tokenizers import Tokenizer

ROOT = Path(__file__).resolve().parents[2]
WORDS_IN_A_LINE = 20
MAX_LENGTH = 512
# Controls, Latin, accents, Greek, Cyrillic, Indic, spaces and marks, kana, Chinese, Korean, emoji.
BLOCKS = [(1, 0x250), (0x300, 0x500), (0x900, 0x980), (0xE00, 0xE60), (0x1E00, 0x2070)]
BLOCKS += [(0x3000, 0x3100), (0x4E00, 0x5000), (0xAC00, 0xAD00), (0xF8F0, 0xF920)]
BLOCKS += [(0xFE00, 0x10000), (0x1F300, 0x1FB00), (0x20000, 0x20010)]


def lines_of_words(data: Path) -> list[str]:
    """No piece reaches across a space, so each word need be read only once."""
    words: set[str] = set()
    for path in data.resolve().rglob("*"):
        if path.is_file() and path.suffix != ".parquet":
            raw = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            words.update(word.decode(errors="replace") for word in set(raw.split()))
    ordered = sorted(words)
    starts = range(0, len(ordered), WORDS_IN_A_LINE)
    return [" ".join(ordered[start : start + WORDS_IN_A_LINE]) for start in starts]


def mixed_lines() -> list[str]:
    rng = random.Random(1)
    rare = [chr(code) for block in BLOCKS for code in range(*block)]
    common = [" ", "the", "Un", "able", "e", "\t", "[MASK]", "[SEP", "x" * 50]
    alone = [f"{one} a{one}b" for one in rare]
    return alone + [
        "".join(rng.choice(rng.choice([rare, common])) for _ in range(12)) for _ in rare
    ]


def our_texts(folder: Path, lines: list[str]) -> list[list[int]]:
    """All the windows of each line, through the reader that training uses."""
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch) / "texts.jsonl"
        data.write_text("".join(json.dumps({"label": "x", "text": line}) + "\n" for line in lines))
        settings = [f"data.train={data}", f"data.cache={scratch}", "train.shuffle=false"]
        settings += [
            f"model.encoder.pretrained.from={folder}",
            "train.max_steps=",
            "train.epochs=1",
        ]
        # A larger batch would be in order of length.
        settings += ["model.encoder.pretrained.long_texts=windows", "train.batch_size=1"]
        command = [ROOT / "build/release/bin/print_batches", ROOT / "configs/bench/finetune.yaml"]
        batches = subprocess.check_output([*map(str, command), *settings]).splitlines()
    texts = [json.loads(batch)["text"] for batch in batches]
    return [t["ids"][start:end] for t in texts for start, end in pairwise(t["offsets"][0])]


def without_overlaps(windows: list[int]) -> list[int]:
    overlap = (MAX_LENGTH - 2) // 4
    inner = [windows[at : at + MAX_LENGTH][1:-1] for at in range(0, len(windows), MAX_LENGTH)]
    return [
        windows[0],
        *inner[0],
        *(one for more in inner[1:] for one in more[overlap:]),
        windows[-1],
    ]


def count_differences(folder: Path, lines: list[str]) -> int:
    theirs = Tokenizer.from_file(str(folder / "tokenizer.json"))
    theirs.no_padding()
    theirs.no_truncation()
    wrong = pieces = 0
    for line, ours in zip(lines, our_texts(folder, lines), strict=True):
        ids = theirs.encode(line).ids
        pieces += len(ids)
        if without_overlaps(ours) != ids:
            wrong += 1
            print(f"differs: {line!a}")
    print(f"{folder}: {wrong} of {len(lines):,} lines differ; they have {pieces:,} pieces")
    return wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--data", type=Path, default=ROOT / "data")
    arguments = parser.parse_args()
    lines = lines_of_words(arguments.data) + mixed_lines()
    return 1 if sum(count_differences(folder, lines) for folder in arguments.folders) else 0


if __name__ == "__main__":
    sys.exit(main())
