"""Small data and models for the package's tests."""

import functools
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import troupe
from harness import TIMEOUT_S, TroupeTest

CLASSIFIER = {
    "model": {
        "words": {"embedding": {"field": "text", "dim": 8}},
        "states": {"lstm": {"input": "words", "hidden": 8, "bidirectional": True}},
        "pooled": {"pool": {"input": "states", "kinds": ["mean", "max"], "dropout": 0.1}},
        "label": {"softmax": {"input": "pooled", "target": "label"}},
    },
    "train": {"batch_size": 16, "epochs": 4, "optimizer": {"adam": {"rate": 0.02}}},
}
CLUES = {"billing": "charged card invoice", "login": "password log locked", "parcel": "late box"}


def tickets(count, seed=1):
    rng = random.Random(seed)
    rows = []
    for _ in range(count):
        label = rng.choice(list(CLUES))
        words = [rng.choice(CLUES[label].split())] + [f"w{rng.randrange(30)}" for _ in range(4)]
        rows.append({"text": " ".join(rng.sample(words, 5)), "label": label})
    return pd.DataFrame(rows)


def events(users=120, items=30):
    """Each user walks through the items in order."""
    rows = [
        {"user": f"u{user}", "item": f"i{(user + step) % items}", "timestamp": 100 * step}
        for user in range(users)
        for step in range(8)
    ]
    return pd.DataFrame(rows).sample(frac=1, random_state=1).reset_index(drop=True)


def quick_model(config, data, **options):
    """Its folder is gone."""
    with tempfile.TemporaryDirectory() as out:
        return troupe.train(config, train=data, out=out, verbose=False, **options).model


@functools.cache
def classifier():
    return quick_model(CLASSIFIER, tickets(300))


class PackageTest(TroupeTest):
    def train(self, config=CLASSIFIER, out="run", **options):
        return troupe.train(config, out=self.folder / out, **{"verbose": False} | options)

    def weights(self, run):
        return (run.folder / "model/weights.safetensors").read_bytes()

    def python(self, source, *before, check=True):
        """Runs a program of its own, in the test's folder."""
        file = Path(self.folder, "program.py")
        file.write_text(source)
        done = subprocess.run(
            [*before, sys.executable, file],
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
        )
        if check:
            self.assertEqual(done.returncode, 0, done.stderr)
        return done
