"""Each shipped config learns a small data set of its format with only the paths changed."""

import json
import random
import subprocess
import sys

from harness import ROOT, TroupeTest, reviews, settings
from test_heads import requests
from tiny_bert import write_tiny_bert


def sentences(count, seed):
    """Lists of (word, tag), where a word's ending gives its tag."""
    rng = random.Random(seed)
    kinds = [("ler", "B-NP"), ("mak", "B-VP"), ("ça", "O")]
    for _ in range(count):
        chosen = rng.choices(kinds, k=rng.randint(1, 4))
        yield [(rng.choice("abcde") + ending, tag) for ending, tag in chosen]


def conll(count, seed):
    return "".join("".join(f"{w}\t{t}\n" for w, t in s) + "\n" for s in sentences(count, seed))


def conllu(count, seed):
    def lines(sentence):
        tokens = (f"{n}\t{w}\t_\t{t}" + "\t_" * 6 + "\n" for n, (w, t) in enumerate(sentence, 1))
        return "# a comment\n" + "".join(tokens) + "\n"

    return "".join(map(lines, sentences(count, seed)))


def fasttext(count, seed):
    return "".join(f"__label__{line}\n" for line in reviews(count, seed).splitlines())


class ShippedConfigs(TroupeTest):
    def check_learns(self, name, make_data, metric, *changes):
        self.write("train.txt", make_data(160, 1))
        self.write("dev.txt", make_data(20, 2))
        words = settings("data.train=train.txt", "data.dev=dev.txt", *changes)
        self.train(*words, config=ROOT / "configs" / name)
        scores = json.loads(self.run_troupe("eval", "run/model", "dev.txt").stdout)
        self.assertEqual(scores[metric], 1)

    def predict(self, text):
        return self.run_troupe("predict", "run/model", stdin=text).stdout

    def test_classify_lstm(self):
        self.check_learns("classify_lstm.yaml", reviews, "accuracy")

    def test_bench_classify(self):
        # Its two epochs are only six steps of so little data.
        self.check_learns("bench/classify.yaml", reviews, "accuracy", "train.epochs=10")

    def test_classify_bag(self):
        self.check_learns("classify_bag.yaml", fasttext, "p_at_1")
        self.assertEqual(self.predict("Good!\n__label__pos bad\n"), "__label__pos\n__label__neg\n")

    def test_tag_conll(self):
        self.check_learns("tag_conll.yaml", conll, "f1")
        self.assertEqual(self.predict("aler\nbmak\n\n\ncça\n"), "aler B-NP\nbmak B-VP\n\n\ncça O\n")

    def test_tag_crf(self):
        self.check_learns("tag_crf.yaml", conll, "f1", "train.epochs=8")

    def finetuning(self):
        """A small encoder with random weights needs a higher rate."""
        folder = write_tiny_bert(self.folder / "bert")
        return [
            f"model.encoder.pretrained.from={folder}",
            "train.optimizer.adam.rate=0.02",
            "train.epochs=10",
        ]

    def test_finetune_classify(self):
        self.check_learns("finetune_classify.yaml", reviews, "accuracy", *self.finetuning())

    def test_finetune_tag(self):
        self.check_learns("finetune_tag.yaml", conll, "f1", *self.finetuning())

    def test_finetune_similarity_takes_a_table_with_a_header_or_without(self):
        rows = [(a, b, 5 if a == b else 0) for a in "abc" for b in "abc"] * 20
        self.write("bare.csv", "".join(f"{a},{b},{score}\n" for a, b, score in rows))
        named = "".join(f"{score},x,{a},{b}\n" for a, b, score in rows)
        self.write("named.csv", f"score,id,first,second\n{named}")
        for name in ("bare", "named"):
            words = settings(f"data.train={name}.csv", "data.dev=bare.csv", *self.finetuning())
            words += settings("train.epochs=30")
            self.train(*words, config=ROOT / "configs/finetune_similarity.yaml", out=name)
        self.assertEqual(self.weights("bare"), self.weights("named"))
        self.assertLess(self.read_json("bare/summary.json")["dev"]["mse"], 1)

    def test_translate_transformer_reads_a_lexicon_with_only_its_format_changed(self):
        def lexicon(count, seed):
            words = (random.Random(seed + n).choices("abc", k=2) for n in range(count))
            return "".join(f"{a}{b} {a.upper()}1 {b.upper()}2\n" for a, b in words)

        smaller = ["train.batch_tokens=80", "train.schedule.warmup_steps=30", "train.epochs=12"]
        self.write("train.txt", lexicon(160, 1))
        words = settings("data.train=train.txt", "data.dev=", "data.format=lexicon", *smaller)
        self.train(*words, config=ROOT / "configs/translate_transformer.yaml")
        self.assertEqual(self.predict("ca\n"), "C1 A2\n")

    def test_transcribe_ctc(self):
        sounds = (f"{n % 3}\t" + f"{n % 3},{n % 7 / 7} " * 2 + "3,0\n" for n in range(300))
        self.write("clips.tsv", "digit\tframes\n" + "".join(sounds))
        self.run_program(
            sys.executable, ROOT / "scripts/digit_strings.py", "clips.tsv", "runs/digits"
        )
        self.train(config=ROOT / "configs/transcribe_ctc.yaml")
        scores = json.loads(self.run_troupe("eval", "run/model", "runs/digits/test.jsonl").stdout)
        self.assertEqual(scores["wer"], 0)

    def test_tag_conllu(self):
        self.check_learns("tag_conllu.yaml", conllu, "accuracy")
        gold = conllu(5, 3)
        blank = (
            gold.replace("\tB-NP\t", "\t_\t").replace("\tB-VP\t", "\t_\t").replace("\tO\t", "\t_\t")
        )
        self.assertEqual(self.predict(blank), gold)

    def test_intent_slots(self):
        self.check_learns("intent_slots.yaml", requests, "f1", "train.epochs=5")
        self.assertEqual(self.predict("words\nPay to Oslo\n"), "intent\tslots\nfare\tO O B-city\n")

    def test_recommend_gru(self):
        rounds = ([f"i{(user + at) % 40}" for at in range(6)] for user in range(240))
        self.write("all.txt", "".join(f"user {' '.join(items)}\n" for items in rounds))
        smaller = settings("train.batch_size=32", "model.next.softmax.samples=64")
        smaller += settings("data.train=all.txt")
        self.train(*smaller, "--workers", 2, config=ROOT / "configs/recommend_gru.yaml")
        scores = json.loads(self.run_troupe("eval", "run/model", "all.txt").stdout)
        self.assertEqual(scores["ndcg_at_10"], 1)
        answers = self.predict("new i7 i8\nnewer\n").splitlines()
        self.assertEqual([len(answer.split()) for answer in answers], [10, 10])
        self.assertEqual(answers[0].split()[0], "i9")

    def test_click_history(self):
        # A user keeps to one of ten kinds of item.
        rng = random.Random(1)
        items = ([f"{n % 10}-{k}" for k in rng.sample(range(9), 9)] for n in range(1500))
        users = (" ".join(["user", *taken]) for taken in items)
        self.write("all.txt", "\n".join(users))
        script = ROOT / "scripts/beauty_clicks.py"
        subprocess.run(
            [sys.executable, script, "all.txt", "runs/clicks"], cwd=self.folder, check=True
        )
        self.train(config=ROOT / "configs/click_history.yaml")
        self.assertGreater(self.read_json("run/summary.json")["dev"]["auc"], 0.95)
        answers = self.predict("Item;History\n3-2;3-0 3-1\n4-2;3-0 3-1\n")
        self.assertEqual(answers, "label\n1\n0\n")
