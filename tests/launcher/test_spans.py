"""`predict --spans`, which tags raw lines."""

import json
import random

from harness import TroupeTest, settings
from tiny_bert import write_tiny_bert

CONFIG = """\
data: {train: train.txt, format: conll}
model:
  words: {embedding: {field: word, dim: 16}}
  tag: {softmax: {input: words, target: tag}}
train: {epochs: 60, optimizer: {adam: {rate: 0.03}}}
"""
TAGS = {"Zoé": "B-person", "New": "B-place", "York": "I-place", "U.S.": "B-place"}
SENTENCES = ["Zoé 's in New York .", "( U.S. ) , Zoé", "😀 New York , in U.S. ( Zoé ) ."]
LINE = "😀  Zoe\u0301's in New\u00a0York, (U.S.)."


def columns(middle=""):
    return "".join(
        "".join(f"{word} {middle}{TAGS.get(word, 'O')}\n" for word in sentence.split()) + "\n"
        for sentence in SENTENCES
    )


class Spans(TroupeTest):
    def setUp(self):
        super().setUp()
        self.write("c.yaml", CONFIG)
        self.write("train.txt", columns())

    def spans(self, text):
        lines = self.run_troupe("predict", "run/model", "--spans", stdin=text).stdout.splitlines()
        return [json.loads(line)["spans"] for line in lines]

    def test_offsets_count_the_code_points_of_the_line_as_it_was_given(self):
        for head in ("softmax", "crf"):
            kind = settings("model.tag=", f"model.tag={{{head}: {{input: words, target: tag}}}}")
            self.train("--overwrite", *kind)
            spans, of_empty, of_plain = self.spans(f"{LINE}\n\nin .\n")
            self.assertEqual([of_empty, of_plain], [[], []])
            self.assertEqual(
                [(one["text"], one["label"]) for one in spans],
                [("Zoe\u0301", "person"), ("New\u00a0York", "place"), ("U.S.", "place")],
            )
            for one in spans:
                self.assertEqual(LINE[one["start"] : one["end"]], one["text"])
            [by_word] = self.predict_json("New\nYork\n")
            [[place]] = self.spans("New York\n")
            self.assertEqual(place["score"], min(scores[0] for scores in by_word["scores"]))

    def test_a_pretrained_tagger_tags_every_word_of_a_long_line(self):
        write_tiny_bert(self.folder / "bert")
        model = [
            "model.words=",
            "model.words={pretrained: {from: bert, field: word, max_length: 8}}",
        ]
        rng = random.Random(1)
        sentences = ("".join(rng.choices(["good B-x\n", "bad O\n"], k=9)) for _ in range(32))
        self.write("train.txt", "\n".join(sentences))
        self.train(
            *settings(
                *model, "model.tag.softmax.input=words.words", "train.optimizer.adam.rate=0.01"
            )
        )
        [spans] = self.spans("bad good " * 40 + "\n")
        self.assertEqual([one["start"] for one in spans], list(range(4, 360, 9)))

    def test_other_inputs_are_warned_of_and_other_models_refused(self):
        self.write("train.txt", columns("N "))
        both = ["model.pos={embedding: {field: pos, dim: 2}}", "model.both={concat: [words, pos]}"]
        self.train(*settings(*both, "model.tag.softmax.input=both"))
        said = self.run_troupe("predict", "run/model", "--spans", stdin="Zoé\n").stderr
        self.assertIn("also reads 'pos', which raw lines lack", said)

        self.write("train.txt", "pos good\nneg bad\n")
        model = (
            "{words: {embedding: {field: text, dim: 2}}, mean: {pool: {input: words, kinds: mean}},"
        )
        model += " label: {softmax: {input: mean, target: label}}}"
        self.train("--overwrite", *settings("data.format=", "model=", f"model={model}"))
        said = self.run_troupe("predict", "run/model", "--spans", status=2).stderr
        self.assertIn("--spans is for a model whose last head gives each word a tag", said)
