"""The shipped configs that generate, on small data in other languages."""

import json
import random

from harness import ROOT, TroupeTest, settings

NUMBERS = {"один": "bir", "два": "iki", "три": "üç", "четыре": "dört", "пять": "beş"}
SOUNDS = {"м": "m", "а": "a", "ш": "ʂ", "у": "u"}  # noqa: RUF001
# The schedules are for real data, on which an epoch is hundreds of steps.
SMALL = ["train.epochs=", "train.schedule.warmup_steps=5"]


class Generation(TroupeTest):
    def train_shipped(self, name, *changes):
        self.train(*settings(*SMALL, *changes), config=ROOT / "configs" / name)

    def predict(self, text, *changes):
        return self.run_troupe("predict", "run/model", *settings(*changes), stdin=text).stdout

    def evaluate(self, *files):
        return json.loads(self.run_troupe("eval", "run/model", *files).stdout)

    def test_a_language_model_whose_output_is_not_tied_to_its_words_predicts(self):
        self.write("train.txt", "a b c d\ne f g h\n")
        untied = ["data={format: text, train: train.txt}", "data.dev=", "model.pooled="]
        untied += ["model.words.embedding.previous=true", "model.states.lstm.bidirectional=false"]
        self.train(
            *settings(
                *untied, "model.label.softmax={input: states, target: text}", "train.epochs=60"
            )
        )
        self.assertEqual(self.predict("e\n"), "f g h\n")

    def test_translate_attention(self):
        rng = random.Random(1)
        lines = [list(NUMBERS)[rng.randrange(2) :] for _ in range(12)]
        self.write("a.ru", "".join(" ".join(line) + "\n" for line in lines))
        self.write(
            "a.tr", "".join(" ".join(NUMBERS[word] for word in line) + "\n" for line in lines)
        )
        self.train_shipped(
            "translate_attention.yaml", "data.train=[a.ru, a.tr]", "data.dev=", "train.max_steps=30"
        )
        self.assertAlmostEqual(self.evaluate("a.ru", "a.tr")["bleu"], 100)

        # An empty source, and one of unknown tokens alone, get a line each.
        answers = self.predict("два три четыре пять\n\n日本 語\n").split("\n")
        self.assertEqual((len(answers), answers[0]), (4, "iki üç dört beş"))

        cells = self.predict(
            "два три четыре пять\n", "decode.n_best=3", "decode.scores=true"
        ).split("\t")
        scores = [float(cell) for cell in cells[1::2]]
        self.assertEqual((len(cells), cells[0]), (6, "iki üç dört beş"))
        self.assertEqual(scores, sorted(scores, reverse=True))

        # Another run can be given this one's subwords, and needs the file no longer than it trains.
        given = "data.fields.target.subword_model=run/model/subwords-1.model"
        config = ROOT / "configs/translate_attention.yaml"
        self.train(
            *settings("data.train=[a.ru, a.ru]", "data.dev=", "train.max_steps=0", given),
            config=config,
            out="other",
        )
        stored = [
            (self.folder / out / "model/subwords-1.model").read_bytes() for out in ("run", "other")
        ]
        self.assertEqual(*stored)

        self.write("short.tr", "bir\n")
        result = self.train(
            *settings("data.train=[a.ru, short.tr]", "data.dev="),
            "--workers",
            2,
            config=config,
            out="x",
            status=2,
        )
        self.assertRegex(result.stderr, r"\Aerror: .*a.ru has 12 and short.tr has 1\n\Z")

    def test_translate_transformer(self):
        lines = [list(NUMBERS)[first:] for first in range(3)] * 4
        self.write("a.ru", "".join(" ".join(line) + "\n" for line in lines))
        self.write("a.tr", "".join(" ".join(map(NUMBERS.get, line)) + "\n" for line in lines))
        changes = ["data.train=[a.ru, a.tr]", "data.dev=", "train.max_steps=40"]
        self.train_shipped("translate_transformer.yaml", *changes, "train.schedule.warmup_steps=10")
        self.assertAlmostEqual(self.evaluate("a.ru", "a.tr")["bleu"], 100)

    def test_g2p_attention(self):
        words = [first + second for first in SOUNDS for second in SOUNDS]
        self.write(
            "train.txt", "".join(f"{word}\t{' '.join(map(SOUNDS.get, word))}\n" for word in words)
        )
        self.train_shipped(
            "g2p_attention.yaml", "data.train=train.txt", "data.dev=", "train.max_steps=60"
        )
        first, second = words[1:3]
        self.assertEqual(self.predict(f"{first.upper()}\n"), "m a\n")
        # One word is right by its second pronunciation, and the other lacks a phoneme.
        self.write("test.txt", f"{first}  m o\n{second}  m ʂ a\n{first}(2)  m a\n")
        scores = self.evaluate("test.txt")
        self.assertEqual((scores["examples"], scores["wer"], scores["per"]), (2, 1 / 2, 1 / 5))

    def check_language_model(self, name):
        self.write("train.txt", (" ".join(NUMBERS.values()) + "\n") * 40)
        self.train_shipped(
            name,
            "data.train=train.txt",
            "data.dev=",
            "train.max_steps=30",
            "train.batch_size=4",
            "train.window=12",
        )
        self.assertLess(self.evaluate("train.txt")["perplexity"], 1.2)
        self.assertEqual(self.predict("bir iki\n", "decode.method=search"), "üç dört beş\n")

        hot = ["decode.temperature=20", "decode.min_length=5"]
        samples = self.predict("\n" * 5, *hot)
        self.assertEqual(len(set(samples.splitlines())), 5)
        self.assertEqual(self.predict("\n" * 5, *hot, "decode.batch_size=2"), samples)
        self.assertNotEqual(self.predict("\n" * 5, *hot, "decode.seed=2"), samples)

    def test_lm_lstm(self):
        self.check_language_model("lm_lstm.yaml")

    def test_lm_layer_norm_lstm(self):
        self.check_language_model("lm_layer_norm_lstm.yaml")

    def test_a_composed_lstm_trains_as_the_fused_one_does(self):
        same = settings("data.train=train.txt", "train.dtype=float64", "train.max_steps=3")
        self.train(*same, config=ROOT / "configs/bench/composed_lstm.yaml")
        one_way = settings("model.states.lstm.bidirectional=false")
        self.train(*same, *one_way, config=ROOT / "configs/bench/classify.yaml", out="fused")
        losses = [self.read_json(f"{out}/summary.json")["loss"] for out in ("run", "fused")]
        self.assertAlmostEqual(*losses, places=10)
