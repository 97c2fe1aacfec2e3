"""The `crf` and `ctc` heads, and the `cosine` layer."""

import json
import math
import random

from harness import settings
from test_heads import HeadsTest

CRF = """\
data: {train: train.txt, dev: dev.txt, format: conll}
model:
  words: {embedding: {field: word, dim: 6}}
  tag: {crf: {input: words, target: tag}}
train: {dtype: float64, batch_size: 16, epochs: 10, optimizer: {adam: {rate: 0.1}}}
"""

CTC = """\
data:
  train: train.txt
  dev: dev.txt
  format: table
  column_types: {frames: text, text: text}
  fields: {text: {units: characters}}
model:
  sounds: {embedding: {field: frames, dim: 8}}
  text: {ctc: {input: sounds, target: text}}
train: {dtype: float64, batch_size: 16, epochs: 12, optimizer: {adam: {rate: 0.1}}}
"""

COSINE = """\
data:
  train: train.txt
  format: table
  column_types: {first: text, second: text}
  fields: {second: {vocabulary: first}}
model:
  a: {embedding: {field: first, dim: 8}}
  b: {embedding: {field: second, dim: 8}, share: a}
  mean_a: {pool: {input: a, kinds: mean}}
  mean_b: {pool: {input: b, kinds: mean}}
  similarity: {cosine: [mean_a, mean_b]}
  score: {regression: {input: similarity, target: score}}
train: {epochs: 3}
"""


def names(count, seed, first="B"):
    """A word says nothing of the type of a `van`, which only the tag before it does."""
    rng = random.Random(seed)
    lines = []
    for _ in range(count):
        for word, kind in rng.choices([("ann", "PER"), ("oslo", "LOC")], k=rng.randint(1, 3)):
            lines += [f"{word} {first}-{kind}", *[f"van I-{kind}"] * rng.randrange(3), "and O"]
        lines.append("")
    return "\n".join(lines) + "\n"


def speech(count, seed):
    """Each character lasts one frame or two, and a pause follows it."""
    rng = random.Random(seed)
    rows = ["frames\ttext"]
    for _ in range(count):
        text = " ".join(rng.choices(["ab", "bba", "é"], k=rng.randint(1, 3)))
        sounds = [[c.replace(" ", "gap")] * rng.randint(1, 2) + ["-"] for c in text]
        rows.append(f"{' '.join(frame for sound in sounds for frame in sound)}\t{text}")
    return "\n".join(rows) + "\n"


class StructuredTest(HeadsTest):
    def use(self, config, make_data):
        self.write("c.yaml", config)
        self.write("train.txt", make_data(80, 1))
        self.write("dev.txt", make_data(20, 2))

    def check_placements(self):
        changes = ["train.reproducible=true", "train.max_steps=4", "train.dtype=float32"]
        dev = self.summary(*changes)["dev"]
        alone = self.weights("run")
        for placement, shape in (
            ("cluster.tables=sharded", ["--workers", 3]),
            ("cluster.dense=server", ["--workers", 1, "--servers", 1, "--threads", 2]),
        ):
            self.assertEqual(self.summary(*changes, placement, arguments=shape)["dev"], dev)
            self.assertEqual(self.weights("run"), alone)

    def refusal(self, *changes):
        return self.train("--overwrite", *settings(*changes), status=2).stderr


class Crf(StructuredTest):
    def setUp(self):
        super().setUp()
        self.use(CRF, names)

    def test_it_learns_what_only_the_transitions_can_say(self):
        self.assertEqual(self.summary("model.tag.crf.constrained=false")["dev"]["f1"], 1)
        self.assertEqual(self.predict("oslo\nvan\nand\n"), "oslo B-LOC\nvan I-LOC\nand O\n")
        [answer] = self.predict_json("ann\nvan\nand\n", "--top-k", 99)
        self.assertEqual([labels[0] for labels in answer["labels"]], ["B-PER", "I-PER", "O"])
        for scores in answer["scores"]:
            self.assertAlmostEqual(sum(scores), 1, 5)
            self.assertGreater(scores[0], 0.9)

        self.write("test.txt", "ann B-PER\nand O\n\nann B-LOC\nand O\n\noslo B-NEW\nand O\n")
        scores = self.evaluate("test.txt", "--by-class")["heads"]["tag"]
        self.assertEqual(
            scores["classes"]["PER"], {"precision": 0.5, "recall": 1, "f1": 2 / 3, "support": 1}
        )
        self.assertLess(scores["loss"], 10)

    def test_an_untrained_model_takes_no_illegal_step(self):
        self.summary("train.max_steps=0")
        [answer] = self.predict_json("van\n" * 3, "--top-k", 99)
        first = dict(zip(answer["labels"][0], answer["scores"][0], strict=True))
        self.assertEqual((first["I-PER"], first["I-LOC"]), (0, 0))
        self.assertGreater(first["O"], 0)

    def test_iob1_is_learnt_as_bio_with_a_warning(self):
        self.write("train.txt", names(80, 1, first="I") + names(2, 3))
        self.write("dev.txt", names(20, 2, first="I"))
        result = self.train()
        self.assertRegex(result.stderr, "example 1 has 'I-...' right after its start")
        self.assertEqual(json.loads(result.stdout)["dev"]["f1"], 1)

    def test_any_placement_gives_the_same_bits(self):
        self.check_placements()

    def test_it_needs_a_tag_for_each_row(self):
        changes = ["model.mean.pool={input: words, kinds: mean}", "model.tag.crf.input=mean"]
        self.assertIn("a crf needs a sequence", self.refusal(*changes))


class Ctc(StructuredTest):
    def setUp(self):
        super().setUp()
        self.use(CTC, speech)

    def test_it_learns_to_spell_and_is_scored_by_its_edits(self):
        self.assertEqual(self.summary()["dev"]["wer"], 0)
        text = "frames,id\nb b - b - a gap é,1\n,2\n"
        for beam in (1, 4):
            self.assertEqual(
                self.predict(text, *settings(f"decode.beam={beam}")), "text\nbba é\n\n"
            )
        first, empty = self.predict_json(text, "--top-k", 3)
        self.assertEqual((first["outputs"][0], len(first["outputs"])), ("bba é", 3))
        self.assertEqual(first["scores"], sorted(first["scores"], reverse=True))
        self.assertEqual(empty, {"outputs": [""], "scores": [0]})

        self.write("test.txt", "frames\ttext\na b gap é\tab é\na b gap a -\tab xa\n")
        scores = self.evaluate("test.txt")
        self.assertEqual([scores[name] for name in ("wer", "cer", "ser")], [1 / 4, 1 / 9, 1 / 2])

    def test_a_target_that_cannot_fit_is_reported_and_has_no_loss(self):
        still = ["train.max_steps=1", "train.batch_size=1000", "train.optimizer.adam.rate=0"]
        self.summary(*still)
        expected = self.evaluate("dev.txt")["loss"]
        self.write("more.txt", speech(20, 2) + "b - a\tbba\n")
        result = self.run_troupe("eval", "run/model", "more.txt")
        self.assertAlmostEqual(json.loads(result.stdout)["loss"], expected, 12)
        message = "1 of the 21 examples .* too few frames .* example 21 needs 4 and has 3"
        self.assertRegex(result.stderr, message)
        result = self.train("--overwrite", *settings("data.train=more.txt", *still))
        self.assertRegex(result.stderr, message)
        self.write("few.txt", "frames\ttext\na - b -\tab\na - b\tab\na b\tab\n")
        strided = ["model.fewer={convolution: {input: sounds, size: 4, stride: 2}}"]
        strided += ["model.text.ctc.input=fewer", "data.train=few.txt", "data.dev=few.txt"]
        said = self.train("--overwrite", *settings(*strided)).stderr
        self.assertRegex(said, "1 of the 3 examples in the dev set .* example 3 needs 2 and has 1")

    def test_any_placement_gives_the_same_bits(self):
        self.check_placements()

    def test_it_needs_sequences_on_both_sides(self):
        self.assertIn(
            "type text or list", self.refusal("data.fields=", "data.column_types.text=id")
        )
        changes = ["model.mean.pool={input: sounds, kinds: mean}", "model.text.ctc.input=mean"]
        self.assertIn("one sequence of frames", self.refusal(*changes))


class Cosine(StructuredTest):
    def test_it_compares_two_texts_and_trains_past_an_empty_one(self):
        pairs = "first,second,score\na b,b a,5\na,c d,0\n,a,1\n"
        self.write("c.yaml", COSINE)
        self.write("train.txt", pairs)
        self.assertNotIn("skipped", self.train().stderr)
        a, b, given = (
            self.predict_json(pairs, "--output", name)
            for name in ("mean_a", "mean_b", "similarity")
        )
        dot = sum(x * y for x, y in zip(a[1], b[1], strict=True))
        expected = [1, dot / math.hypot(*a[1]) / math.hypot(*b[1]), 0]
        for [one], other in zip(given, expected, strict=True):
            self.assertAlmostEqual(one, other, 5)
        self.assertIn("two inputs, not 3", self.refusal("model.similarity.cosine=[a, b, a]"))
