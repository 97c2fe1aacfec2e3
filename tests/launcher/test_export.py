"""What `troupe export` does that needs no other program to check."""

import json
import struct

from harness import ROOT, TroupeTest, settings

MODELS = ROOT / "tests/fixtures/models"


def table_of(stored, name):
    length = int.from_bytes(stored[:8], "little")
    entry = json.loads(stored[8 : 8 + length])[name]
    begin, end = (8 + length + offset for offset in entry["data_offsets"])
    return list(struct.iter_unpack(f"<{entry['shape'][1]}f", stored[begin:end]))


def as_float32(words):
    return struct.unpack(f"{len(words)}f", struct.pack(f"{len(words)}f", *map(float, words)))


class Export(TroupeTest):
    def export(self, kind, *arguments, model="run/model", out="out", status=0):
        words = ["export", model, "--format", kind, "--out", out, *arguments]
        return self.run_troupe(*words, status=status).stderr

    def vectors(self):
        header, *lines = (self.folder / "out").read_text(encoding="utf-8").splitlines()
        rows = {word: as_float32(numbers) for word, *numbers in map(str.split, lines)}
        self.assertEqual(header, f"{len(rows)} {len(lines[0].split()) - 1}")
        return rows

    def test_vectors_are_a_tables_rows_to_the_bit(self):
        self.train(*settings("data.fields.text={ngrams: 2, buckets: 50}"))
        tokens = self.read_json("run/model/model.json")["vocabularies"]
        self.assertIn("50 hashed rows", self.export("vectors"))
        rows = table_of(self.weights("run"), "words.weight")[:-50]
        self.assertEqual(self.vectors(), dict(zip(tokens["text"], rows, strict=True)))

        self.export("vectors", "--layer", "label")
        rows = table_of(self.weights("run"), "label.weight")
        self.assertEqual(self.vectors(), dict(zip(tokens["label"], rows, strict=True)))
        self.assertIn("'words'", self.export("vectors", "--layer", "word", status=2))
        self.assertIn("no layer 'states'", self.export("vectors", "--layer", "states", status=2))

    def test_a_blank_stays_inside_its_token(self):
        self.train(*settings("data.fields.text.units=characters"))
        self.assertIn("stands for a blank", self.export("vectors"))
        self.assertLessEqual({"▁", "g"}, set(self.vectors()))

    def test_raw_keys_are_spelt_out(self):
        keys = ["0", "-7", "007", "18446744073709551615", "just-15-bytes-!", "é"]
        self.write("train.txt", f"pos {' '.join(keys)}\nneg a-key-that-is-too-long-to-hold\n")
        self.train(*settings("data.fields.text.raw=true"))
        self.export("vectors")
        [hashed] = set(self.vectors()) - set(keys)
        self.assertRegex(hashed, "^#[0-9a-f]{30}$")
        self.assertEqual(len(self.vectors()), 7)

    def test_a_model_that_does_not_fit_is_refused_and_nothing_is_lost(self):
        self.write("out", "earlier")
        self.train(*settings("data.fields.text={hash_words: true, buckets: 50}"))
        self.assertIn("hashed", self.export("vectors", status=2))
        self.assertIn("language model", self.export("onnx", "--states", status=2))
        self.assertIn("--steps is for", self.export("onnx", "--steps", status=2))
        self.assertIn("'states'", self.export("onnx", "--output", "state", status=2))
        self.assertIn("--output is for", self.export("vectors", "--output", "states", status=2))
        self.assertIn("--layer", self.export("onnx", "--layer", "words", status=2))
        self.assertIn("run/model", self.export("onnx", model="run", status=2))
        self.assertEqual((self.folder / "out").read_text(), "earlier")

        self.assertIn("no folder", self.export("onnx", out="gone/out", status=2))
        self.assertIn("not a plain file", self.export("onnx", out="run", status=2))
        own = "run/model/weights.safetensors"
        self.assertIn("part of the model", self.export("onnx", out=own, status=2))

    def test_a_decoder_writes_both_its_graphs_or_neither(self):
        model = MODELS / "v1-translator/model"
        (self.folder / "m.step.onnx").mkdir()
        self.assertIn("not a plain file", self.export("onnx", model=model, out="m.onnx", status=2))
        self.assertEqual([path.name for path in self.folder.glob("m.*")], ["m.step.onnx"])
        (self.folder / "m.step.onnx").rmdir()
        note = self.export("onnx", model=model, out="m.onnx")
        self.assertRegex(note, r"(?s)wrote m\.onnx\n.*output state_0.*wrote m\.step\.onnx\n")
