"""The forms of predict's answers."""

import json
import math
import os
import pty
import subprocess

from harness import ROOT, TroupeTest

MODELS = ROOT / "tests/fixtures/models"


class Predict(TroupeTest):
    def ask(self, name, *arguments, **options):
        folder = MODELS / name
        words = ["predict", folder / "model", folder / "input.txt", *arguments]
        result = self.run_troupe(*words, **options)
        return result.stdout.splitlines() if result.returncode == 0 else result.stderr

    def ask_json(self, name, *arguments):
        return [json.loads(line) for line in self.ask(name, "--json", *arguments)]

    def test_the_scores_of_labels_are_the_probabilities_that_eval_counts(self):
        self.train()
        rows = [line.split(" ", 1) for line in (self.folder / "dev.txt").read_text().splitlines()]
        answers = self.predict_json("\n".join(text for _, text in rows), "--top-k", 5)
        losses = []
        for (label, _), answer in zip(rows, answers, strict=True):
            self.assertEqual(answer["labels"], [label, {"pos": "neg", "neg": "pos"}[label]])
            self.assertAlmostEqual(sum(answer["scores"]), 1, places=5)
            losses.append(-math.log(answer["scores"][0]))
        loss = self.read_json("run/summary.json")["dev"]["loss"]
        self.assertAlmostEqual(sum(losses) / len(losses), loss, places=5)

    def test_text_and_json_agree(self):
        for name, key, between in [
            ("v1-bag", "labels", "\t"),
            ("v1-recommender", "items", " "),
            ("v1-translator", "outputs", "\t"),
        ]:
            with self.subTest(name):
                answers = self.ask_json(name, "--top-k", 2)
                self.assertEqual({len(answer[key]) for answer in answers}, {2})
                self.assertEqual(
                    self.ask(name, "--top-k", 2), [between.join(one[key]) for one in answers]
                )
                for line, answer in zip(
                    self.ask(name, "--top-k", 2, "--scores"), answers, strict=True
                ):
                    self.assertEqual(line.split("\t")[::2], answer[key])
                    self.assertGreaterEqual(*answer["scores"])
                    for printed, score in zip(
                        line.split("\t")[1::2], answer["scores"], strict=True
                    ):
                        self.assertAlmostEqual(float(printed), score, places=5)

    def test_a_taggers_choices_stay_in_the_tags_column(self):
        plain = self.ask("v1-tagger")
        scored = self.ask("v1-tagger", "--top-k", 2, "--scores")
        self.assertEqual(
            [len(line.split()) for line in scored], [len(line.split()) for line in plain]
        )
        answers = self.ask_json("v1-tagger", "--top-k", 2)
        tokens = [
            token
            for answer in answers
            for token in zip(answer["tokens"], answer["labels"], answer["scores"], strict=True)
        ]
        lines = [line for line in scored if line]
        for line, (word, labels, scores) in zip(lines, tokens, strict=True):
            self.assertEqual(line.split()[0], word)
            choices = [choice.rpartition(":") for choice in line.split()[-1].split("|")]
            self.assertEqual([label for label, _, _ in choices], labels)
            self.assertAlmostEqual(float(choices[0][2]), scores[0], places=5)

    def test_a_header_gets_no_object(self):
        _, *lines = self.ask("v1-clicks", "--scores")
        for line, answer in zip(lines, self.ask_json("v1-clicks"), strict=True):
            label, chance = line.split("\t")
            self.assertEqual([label], answer["labels"])
            self.assertAlmostEqual(float(chance), answer["scores"][0], places=5)

    def test_inputs_are_the_ids_of_the_vocabulary(self):
        self.train()
        ids = self.read_json("run/model/model.json")["vocabularies"]["text"]
        answers = self.predict_json("good new w1\n\n", "--inputs")
        self.assertEqual(
            [answer["inputs"] for answer in answers],
            [{"text": [ids.index("good"), 0, ids.index("w1")]}, {"text": []}],
        )

    def test_what_cannot_be_given_is_refused(self):
        self.assertIn("one score", self.ask("v1-clicks", "--top-k", 2, status=2))
        self.assertIn("decode.beam=99", self.ask("v1-translator", "--top-k", 99, status=2))
        self.assertIn("--top-k", self.ask("v1-bag", "--top-k", 0, status=2))
        self.assertIn("--json", self.ask("v1-bag", "--inputs", status=2))

    def test_a_terminal_is_answered_line_by_line(self):
        self.train()
        keyboard, terminal = pty.openpty()
        self.addCleanup(os.close, keyboard)
        words = ["predict", "run/model", "--json"]
        process = self.start_troupe(*words, stdin=terminal, stdout=subprocess.PIPE)
        os.close(terminal)
        for line, label in [(b"good\n", "pos"), (b"bad\n", "neg")]:
            os.write(keyboard, line)
            self.assertEqual(json.loads(process.stdout.readline())["labels"], [label])
        os.write(keyboard, b"\x04")
        self.assertEqual(process.wait(), 0)
