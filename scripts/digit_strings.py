"""Joins clips of spoken digits into strings of 1 to 7, as data for configs/transcribe_ctc.yaml.

The clips are a TSV file of `digit` and `frames`. A tenth of them is kept for the dev strings and a
tenth for the test strings, so no clip is in two sets.
"""

import argparse
import csv
import gzip
import json
import random
from pathlib import Path

Clip = tuple[str, list[list[float]]]
USES_OF_A_CLIP = {"train": 4, "dev": 3, "test": 3}


def read_clips(path: Path) -> list[Clip]:
    with gzip.open(path, "rt") if path.suffix == ".gz" else path.open() as file:
        return [
            (row["digit"], [json.loads(f"[{frame}]") for frame in row["frames"].split()])
            for row in csv.DictReader(file, delimiter="\t")
        ]


def write_strings(clips: list[Clip], path: Path, rng: random.Random) -> None:
    rng.shuffle(clips)
    with path.open("w") as file:
        while clips:
            string = [clips.pop() for _ in range(min(rng.randint(1, 7), len(clips)))]
            frames = [frame for _, clip in string for frame in clip]
            text = " ".join(digit for digit, _ in string)
            print(json.dumps({"frames": frames, "text": text}), file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("out", type=Path, help="the folder for train, dev and test.jsonl")
    arguments = parser.parse_args()
    rng = random.Random(1)
    clips = read_clips(arguments.clips)
    rng.shuffle(clips)
    tenth = len(clips) // 10
    sets = {"test": clips[:tenth], "dev": clips[tenth : 2 * tenth], "train": clips[2 * tenth :]}
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, own in sets.items():
        write_strings(own * USES_OF_A_CLIP[name], arguments.out / f"{name}.jsonl", rng)


if __name__ == "__main__":
    main()
