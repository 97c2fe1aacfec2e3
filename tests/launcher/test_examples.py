"""The programs in examples/, on small generated data."""

import random
import re
import struct
from pathlib import Path

from harness import MPIRUN, ROOT, TROUPE, TroupeTest

BINARIES = Path(TROUPE).parent


def tree(rng, words):
    """Returns a label and a parse. A phrase has the label of its first word."""
    if words == 1:
        word = rng.randrange(10)
        return word % 5, f"({word % 5} w{word})"
    left = rng.randrange(1, words)
    label, first = tree(rng, left)
    return label, f"({label} {first} {tree(rng, words - left)[1]})"


def sentences(count, rng):
    """The tags of all but two words follow from their endings, and those words are rare."""

    def token():
        ending, tag = rng.choice([("the", "DET"), ("of", "ADP"), ("ed", "VERB"), ("ly", "ADV")])
        stem = "".join(rng.choices("abcfghk", k=4)) if tag in ("VERB", "ADV") else ""
        return f"{stem}{ending} {tag}\n"

    return "\n".join("".join(token() for _ in range(rng.randint(1, 4))) for _ in range(count))


class Examples(TroupeTest):
    def floats(self, out):
        stored = self.weights(out)
        values = stored[8 + int.from_bytes(stored[:8], "little") :]
        return struct.unpack(f"<{len(values) // 4}f", values)

    def test_the_tree_lstm_learns_and_goes_on_under_mpirun(self):
        rng = random.Random(1)
        self.write("trees.txt", "\n".join(tree(rng, rng.randint(1, 3))[1] for _ in range(140)))
        train = [BINARIES / "tree_lstm", "trees.txt"]
        alone = self.run_program(*train, "alone", 12)
        self.assertGreater(float(alone.split()[-1]), 0.9, alone)

        self.run_program(*train, "shared", 10)
        later = self.run_program(*MPIRUN, "-np", 2, *train, "shared", 12)
        self.assertEqual(re.findall(r"epoch (\d+)", later), ["11", "12"])
        pairs = zip(self.floats("alone"), self.floats("shared"), strict=True)
        self.assertLess(max(abs(a - b) for a, b in pairs), 1e-3)
        self.assertIn(
            "a program trained this model",
            self.run_troupe("predict", "alone/model", status=2).stderr,
        )

        self.write("trees.txt", "(1 (2 a) (2 b) (2 c))\n")
        self.assertIn("two parts", self.run_program(*train, "bad", status=1))

    def test_the_tagger_tags_words_that_it_never_saw(self):
        rng = random.Random(2)
        self.write("train.conll", sentences(160, rng))
        self.write("test.conll", sentences(30, rng))
        printed = self.run_program(BINARIES / "tagger", "train.conll", "test.conll", "tagger", 6)
        self.assertGreater(float(printed.split()[-1]), 0.95, printed)

    def test_the_custom_cell_pronounces(self):
        words = [a + b for a in "ABC" for b in ("", "A", "B", "C")]
        self.write("words.txt", "".join(f"{w}  {' '.join(w.lower())}\n" for w in words))
        printed = self.run_program(BINARIES / "pronounce", "words.txt", 40, "CA", "B")
        rows = [line.split("\t") for line in printed.splitlines()]
        self.assertEqual([word for word, _, _ in rows], ["CA"] * 3 + ["B"] * 3)
        self.assertEqual([rows[0][2].split(), rows[3][2].split()], [["c", "a"], ["b"]])

    def test_the_custom_op_finds_where_the_diagonals_cross(self):
        printed = self.run_program(BINARIES / "custom_op")
        self.assertIn("distance(%2, %0) : float32 [4, 1]", printed)
        for coordinate in printed.split()[-2:]:
            self.assertAlmostEqual(float(coordinate), 2, places=3)

    def test_the_manual_shows_the_examples_as_they_are(self):
        manual = (ROOT / "docs/api.md").read_text(encoding="utf-8")
        listing = re.search(r"```cpp\n(/// The Euclidean.*?)```", manual, re.DOTALL)[1]
        self.assertIn(listing, (ROOT / "examples/custom_op.cc").read_text(encoding="utf-8"))
