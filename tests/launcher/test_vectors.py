"""Pretrained vectors."""

import array
import json
import struct

from harness import MPIRUN, TROUPE, TroupeTest, reviews, settings


class Vectors(TroupeTest):
    def setUp(self) -> None:
        super().setUp()
        self.vectors = {
            word: [number + column / 8 for column in range(8)]
            for number, word in enumerate(["fine", "good", "Bad", "w3"])
        }
        lines = (f"{word} {' '.join(map(str, row))}\n" for word, row in self.vectors.items())
        self.write("v.vec", "4 8\n" + "".join(lines))
        self.changes = settings("model.words.embedding.vectors=v.vec", "train.max_steps=5")

    def row(self, word: str, out: str = "run") -> list[float]:
        tokens = self.read_json(f"{out}/model/model.json")["vocabularies"]["text"]
        stored = self.weights(out)
        (size,) = struct.unpack_from("<Q", stored)
        start = 8 + size + json.loads(stored[8 : 8 + size])["words.weight"]["data_offsets"][0]
        start += 32 * tokens.index(word)
        return array.array("f", stored[start : start + 32]).tolist()

    def test_frozen_rows_stay_as_in_the_file_and_the_coverage_is_reported(self) -> None:
        more = settings("model.words.frozen=true", "model.words.embedding.vectors.add_words=1")
        said = self.train(*self.changes, *more).stderr
        words = [word for line in reviews(200, 1).splitlines() for word in line.split()[1:]]
        share = sum(word in {"good", "bad", "w3"} for word in words) / len(words)
        self.assertIn(f"vectors for 4 of 33 words (12.1%), and {share:.1%} of their uses", said)
        self.assertIn("1 matched in another case", said)
        for word, row in self.vectors.items():
            self.assertEqual(self.row(word.lower()), row)
        (self.folder / "v.vec").unlink()
        self.run_troupe("eval", "run/model", "dev.txt")
        self.assertNotIn("v.vec", (self.folder / "run/model/config.yaml").read_text())

    def test_they_train_alike_under_any_placement(self) -> None:
        changes = [*self.changes, *settings("train.reproducible=true")]
        self.train(*changes)
        self.assertNotEqual(self.row("good"), self.vectors["good"])
        self.assertAlmostEqual(self.row("good")[0], self.vectors["good"][0], delta=0.2)
        for place, servers in [("replicated", 0), ("sharded", 0), ("server", 2)]:
            shape = ["--workers", 2, "--servers", servers, *settings(f"cluster.tables={place}")]
            self.train(*changes, *shape, out=place)
            self.assertEqual(self.weights(place), self.weights("run"), place)

    def test_a_model_to_start_from_keeps_its_rows_and_new_words_take_vectors(self) -> None:
        self.train(out="first")
        self.write("train.txt", "pos fine good\nneg bad\n")
        self.train(*self.changes, *settings("train.init_from=first/model", "train.max_steps=0"))
        self.assertEqual(self.row("good"), self.row("good", "first"))
        self.assertEqual(self.row("fine"), self.vectors["fine"])

    def test_vectors_that_cannot_serve_are_refused(self) -> None:
        self.write("other.txt", "nothing" + " 1" * 8)
        for setting, cause in [
            ("model.words.embedding.dim=5", "v.vec:1: the vectors have 8 numbers"),
            ("data.fields.text.hash_words=true", "has no words to match"),
            ("model.words.embedding.vectors=other.txt", "none of the 32 words"),
        ]:
            self.assertIn(cause, self.train(*self.changes, "--set", setting, status=2).stderr)

    def test_ranks_whose_files_differ_are_refused(self) -> None:
        self.write("w.vec", (self.folder / "v.vec").read_text().replace("1.125", "1.25"))
        rank = ["-np", 1, TROUPE, "train", "c.yaml", "--out", "run", *self.changes]
        other = settings("model.words.embedding.vectors=w.vec")
        said = self.run_program(*MPIRUN, *rank, ":", *rank, *other, status=2)
        self.assertIn("the hash of the vectors for words.weight", said)
