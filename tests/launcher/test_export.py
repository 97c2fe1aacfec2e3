"""What `troupe export` does that needs no other program to check."""

import json
import re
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

    def names(self, *arguments, **options):
        """Those of a graph's inputs, and those of its outputs."""
        note = self.export("onnx", *arguments, **options)
        return [" ".join(re.findall(rf"\n  {role} +(\S+):", note)) for role in ("input", "output")]

    def fit(self, model, **data):
        data = {"train": "train.txt", **data}
        self.write("c.yaml", json.dumps({"data": data, "model": model, "train": {"max_steps": 1}}))
        self.train()

    # Programs may feed and read by position. The orders below are those that release 653f73b gives.

    def test_a_stored_model_keeps_the_order_of_its_inputs(self):
        self.assertEqual(
            self.names(model=MODELS / "v1-clicks/model"),
            ["item history history_lengths title title_lengths price", "logits"],
        )

    def test_inputs_are_in_the_order_in_which_the_last_head_reaches_them(self):
        fields = {name: {"column": "text"} for name in "abcdefg"}
        cell = {
            "inputs": {"x": "f", "y": "spread"},
            "states": {"h": {"start": "of_e", "next": "new"}},
            "step": {"seen": {"add": ["x", "of_a"]}, "new": {"add": ["h", "y", "of_b"]}},
            "outputs": "seen",
        }
        model = {name: {"embedding": {"field": name, "dim": 2}} for name in fields}
        model |= {f"of_{name}": {"pool": {"input": name, "kinds": "sum"}} for name in "abde"}
        model |= {
            "shape": {"add": ["g", "c"]},  # Nothing needs its values.
            "spread": {"expand": {"input": "of_d", "like": "shape"}},
            "own": {"cell": cell},
            "pooled": {"pool": {"input": "own", "kinds": "sum"}},
            "label": {"softmax": {"input": "pooled", "target": "label"}},
        }
        self.fit(model, fields=fields)
        self.assertEqual(self.names(), ["f a_lengths e d g c b a", "logits"])

    def test_states_keep_their_order(self):
        cell = {
            "inputs": {"x": "words", "y": "lower"},
            "states": {"z": {"size": 2, "next": "new"}, "a": {"size": 2, "next": "z"}},
            "step": {"new": {"add": ["x", "y", "a"]}},
            "outputs": "new",
        }
        model = {
            "words": {"embedding": {"field": "text", "dim": 2, "previous": True}},
            "apart": {"gru": {"input": "words", "hidden": 2}},
            "lower": {"lstm": {"input": "words", "hidden": 2}},
            "own": {"cell": cell},
            "side": {"softmax": {"input": "apart", "target": "text"}},
            "next": {"softmax": {"input": "own", "target": "text"}},
        }
        self.fit(model, format="text")
        inputs = "text text_lengths own.z own.a lower.h lower.c"
        outputs = "logits lower.last.h lower.last.c own.last.z own.last.a"
        self.assertEqual(self.names("--states"), [inputs, outputs])
        self.assertEqual(
            self.names("--states", "--all-heads"),
            [f"{inputs} apart.h", f"{outputs} apart.last.h side.logits"],
        )
        self.assertEqual(self.names(), ["text text_lengths", "logits side.logits"])

    def test_states_have_their_layers_whole_names_even_in_blocks_and_if_called_last(self):
        layers = {"last": {"lstm": {"input": "input", "hidden": 2}}}
        cell = {
            "inputs": {"x": "stack"},
            "states": {"last": {"size": 2, "next": "new"}},
            "step": {"new": {"add": ["x", "last"]}},
            "outputs": "new",
        }
        model = {
            "words": {"embedding": {"field": "text", "dim": 2, "previous": True}},
            "stack": {"block": {"input": "words", "repeat": 2, "layers": layers}},
            "own": {"cell": cell},
            "next": {"softmax": {"input": "own", "target": "text"}},
        }
        self.fit(model, format="text")
        inputs, outputs = (set(names.split()) for names in self.names("--states"))
        states = [(f"stack.{repeat}.last", state) for repeat in (0, 1) for state in "hc"]
        states.append(("own", "last"))
        self.assertEqual(inputs - {"text", "text_lengths"}, {f"{a}.{b}" for a, b in states})
        self.assertEqual(outputs - {"logits"}, {f"{a}.last.{b}" for a, b in states})

    def test_a_head_that_needs_further_inputs_is_given_on_request(self):
        model = {
            "letters": {"embedding": {"field": "letters", "dim": 2}},
            "words": {"embedding": {"field": "text", "dim": 2}},
            "spelling": {"pool": {"input": "letters", "kinds": "sum"}},
            "meaning": {"pool": {"input": "words", "kinds": "sum"}},
            "far": {"softmax": {"input": "spelling", "target": "label"}},
            "near": {"softmax": {"input": "meaning", "target": "label"}},
            "label": {"softmax": {"input": "meaning", "target": "label"}},
        }
        self.fit(model, fields={"letters": {"column": "text", "units": "characters"}})
        self.assertEqual(self.names(), ["text text_lengths", "logits near.logits"])
        self.assertIn("'far' is left out, as it also needs letters", self.export("onnx"))
        self.assertEqual(
            self.names("--all-heads"),
            ["text text_lengths letters letters_lengths", "logits far.logits near.logits"],
        )

    def test_a_decoder_writes_both_its_graphs_or_neither(self):
        model = MODELS / "v1-translator/model"
        (self.folder / "m.step.onnx").mkdir()
        self.assertIn("not a plain file", self.export("onnx", model=model, out="m.onnx", status=2))
        self.assertEqual([path.name for path in self.folder.glob("m.*")], ["m.step.onnx"])
        (self.folder / "m.step.onnx").rmdir()
        note = self.export("onnx", model=model, out="m.onnx")
        self.assertRegex(note, r"(?s)wrote m\.onnx\n.*output state_0.*wrote m\.step\.onnx\n")
