"""Files that other tools are known to misread in silence."""

import gzip
import json
import os
import resource
import subprocess
import unittest

from harness import TROUPE, TroupeTest, reviews, settings

TAGGER = "model={w: {embedding: {field: word, dim: 4}}, tag: {softmax: {input: w, target: tag}}}"
CLICKS = "model={x: {numbers: x}, click: {logistic: {input: x, target: label}}}"
SPELLER = (
    "model={s: {embedding: {field: word, dim: 4}}, e: {gru: {input: s, hidden: 4}},"
    " p: {embedding: {field: phonemes, previous: true, dim: 4}},"
    " d: {gru: {input: p, hidden: 4, initial_h: e.h}},"
    " next: {softmax: {input: d, target: phonemes}}}"
)


class Misreads(TroupeTest):
    def train_on(self, name: str, text: str, *changes: str, status: int = 0) -> str:
        self.write(name, text)
        words = settings(f"data.train={name}", "data.dev=", "train.epochs=1", *changes)
        return self.train("--overwrite", *words, status=status).stderr

    def vocabulary(self, field: str) -> set[str]:
        return set(self.read_json("run/model/model.json")["vocabularies"][field]) - {"<unk>"}

    def test_prepare_and_train_show_the_first_example_and_each_field(self) -> None:
        self.write("train.txt", "so good\tGreat fun\nbad\tdull\nbad\tno fun at all\nbad\t\n")
        changes = settings("data.delimiter=tab", "data.dev=", "data.fields.text.lowercase=true")
        for said in self.train(*changes), self.run_troupe("prepare", "c.yaml", *changes):
            self.assertRegex(said.stderr, r"text +a vocabulary of 7; 1\.8 .* 25% +great fun\n")
            self.assertRegex(said.stderr, r'label +2 labels, 75% of them bad +"so good"\n')
            self.assertNotIn("warning", said.stderr)

    def test_the_keys_that_describe_a_file_give_the_same_model_and_go_with_it(self) -> None:
        self.write("train.txt", reviews(200, 1).replace("w1", "слово"))
        self.train()
        rows = [line.split(" ", 1) for line in (self.folder / "train.txt").read_text().splitlines()]
        text = "% an export\n" + "".join(f"7::'{text}'::{label}\n" for label, text in rows)
        (self.folder / "t.dat").write_text(text, encoding="koi8-r")
        keys = "delimiter: '::', quoting: single, comment: '%', encoding: koi8-r"
        data = f"data={{train: t.dat, dev: {{held_out: 0.1}}, columns: [n, text, label], {keys}}}"
        self.train(*settings(data, "data.dev="), out="other")
        self.train(*settings("data.dev="), out="plain")
        self.assertEqual(self.weights("other"), self.weights("plain"))
        answers = self.run_troupe("predict", "other/model", "t.dat").stdout.splitlines()
        self.assertEqual(answers, [""] + [label for label, _ in rows])

    def test_a_key_that_cannot_apply_is_refused_by_name(self) -> None:
        for changes in (
            ["data.encoding=klingon"],
            ["data.encoding=latin1//IGNORE"],
            ['data.delimiter="'],
            ["data.header=true", "data.format=conllu"],
            ["data.header=false", "data.format=table"],
        ):
            said = self.train(*settings(*changes), status=2).stderr
            self.assertIn(changes[0].partition("=")[0], said)

    def test_the_advice_of_an_error_or_a_warning_leads_to_the_right_reading(self) -> None:
        news = '"1","Rain","Clouds, say some"\n"2","Goal","A late one"\n'
        self.assertIn("data.columns", self.train_on("t.csv", news, status=2))
        self.train_on("t.csv", news, "data.columns=[label, title, text]")
        self.assertEqual(self.vocabulary("label"), {"1", "2"})

        conll = ["data.format=conll", "data.columns=[number, word, tag]", TAGGER]
        noted = "# a\n1\tSan Remo\tB-LOC\n2\tis\tO\n\n# b\n1\tit\tO\n"
        self.assertIn("data.comment", self.train_on("t.txt", noted, *conll, status=2))
        self.train_on("t.txt", noted, *conll, "data.comment=#")
        self.assertEqual(self.vocabulary("word"), {"San Remo", "is", "it"})

        lexicon = ["data.format=lexicon", SPELLER]
        weighted = "cat 1.0 k a t\nact 0.5 a k t\n"
        self.assertIn("[word, probability, phonemes]", self.train_on("t.txt", weighted, *lexicon))
        lexicon += ["data.columns=[word, probability, phonemes]", "data.delimiter=space"]
        self.train_on("t.txt", weighted, *lexicon)
        self.assertEqual(self.vocabulary("phonemes"), {"</s>", "k", "a", "t"})

    def test_a_tagger_answers_words_with_spaces_as_they_were_given(self) -> None:
        conll = ["data.format=conll", TAGGER, "train.epochs=50"]
        self.train_on("t.txt", "San Remo\tB-LOC\ncafé\tO\n\n" * 8, *conll)
        asked = "San Remo\ncafe\u0301\n"
        answers = self.run_troupe("predict", "run/model", stdin=asked).stdout
        self.assertEqual(answers, "San Remo\tB-LOC\ncafe\u0301\tO\n")
        self.assertEqual(self.predict_json(asked)[0]["tokens"], asked.splitlines())

    def test_doubtful_labels_get_a_warning_in_every_format(self) -> None:
        fasttext, table = ["data.format=fasttext"], ["data.format=table", CLICKS]
        one = "in every training example"
        for name, text, changes, warning in [
            ("t.txt", "a x\na y\n", [], one),
            ("t.csv", "label,x\n1,0\n1,1\n", table, one),
            ("t.txt", "__label__ a x\n__label__ b y\n", fasttext, "a label is only __label__"),
            ("t.txt", "__label__ice cream\tx\n__label__golf\ty\n", fasttext, "at the first space"),
            ("t.txt", "__label__sci-fi x\n__label__scifi y\n", fasttext, "are two classes"),
            ("t.csv", "label,text\n\uff211,x\nA1,y\n", [], "are two classes"),
            ("t.txt", "a B-X\nb B_X\n", ["data.format=conll", TAGGER], "are two classes"),
            ("t.csv", "label,text\n250,x\n250.0,y\n1,z\n", [], "'250' and '250.0'"),
            ("t.jsonl", '{"label": 2, "text": "x"}\n{"label": 2.0, "text": "y"}\n', [], "'2.0'"),
        ]:
            with self.subTest(text):
                self.assertIn(warning, self.train_on(name, text, *changes))
        distinct = "".join(f"{label} x\n" for label in ["1", "-1", "1.5", "15", "C", "C#", "C++"])
        self.assertNotIn("warning", self.train_on("t.txt", distinct))

    def test_a_class_that_the_sample_misses_is_still_a_class(self) -> None:
        rows = ["0,1\n"] * 10000
        rows[100] = "1,0\n"
        table = ["data.format=table", CLICKS, "train.max_steps=1"]
        self.assertNotIn("warning", self.train_on("t.csv", "label,x\n" + "".join(rows), *table))

    def test_doubtful_inputs_get_a_warning(self) -> None:
        bag = "model.pooled.pool.input=words", "model.states="
        table = "label,text\n" + "".join(f"{n % 2},word w{n}\n" for n in range(40))
        split = "data.format=table", "data.fields.text.split_punctuation=true"
        self.assertIn("data.column_types.text", self.train_on("t.csv", table, *split, *bag))
        said = self.train_on("t.csv", table, *split, *bag, "data.column_types.text=text")
        self.assertNotIn("warning", said)
        unspaced = "".join(f"{n % 2} 今天{n}\n" for n in range(40))
        self.assertIn("data.fields.text.units", self.train_on("t.txt", unspaced))
        self.assertIn("'text' has no tokens", self.train_on("t.csv", "label,text\na,\nb,\n"))

        times, clicks = "label,x\n1,1700000000\n0,1700000100\n", ["data.format=table", CLICKS]
        self.assertIn("'x' are around 1.7e+09", self.train_on("t.csv", times, *clicks))
        said = self.train_on("t.csv", times, *clicks, "data.fields.x.log=true")
        self.assertNotIn("warning", said)

    def test_mostly_unknown_tokens_get_a_warning_wherever_they_come(self) -> None:
        self.write("dev.txt", reviews(40, 2).upper().replace("POS", "pos").replace("NEG", "neg"))
        for result in (
            self.train(),
            self.run_troupe("eval", "run/model", "dev.txt"),
            self.run_troupe("predict", "run/model", stdin="GOOD W1 W2\n" * 10),
        ):
            self.assertRegex(result.stderr, "100% of the tokens of 'text' in .* are unknown")
        known = self.run_troupe("predict", "run/model", stdin="good w1 W2\n" * 10)
        self.assertEqual(known.stderr, "")

    def test_each_row_gets_one_answer(self) -> None:
        self.train()
        self.write("rows.csv", 'text\ngood\n""\n\ntext\nbad\n')
        self.assertEqual(
            self.run_troupe("predict", "run/model", "rows.csv", "--json").stdout.count("\n"), 5
        )
        self.write("rows.tsv", 'text\n"w1 good\nbad\ngood w1"\n')
        answers = self.run_troupe("predict", "run/model", "rows.tsv").stdout
        self.assertEqual(answers.split(), ["label", "pos", "neg", "pos"])

        self.train_on("t.csv", "label,x\n1,1\n0,0\n", "data.format=table", CLICKS)
        self.write("rows.csv", "id,x\n1,1\n,\n3,0\nTotal,1\n")
        result = self.run_troupe("predict", "run/model", "rows.csv", "--json")
        answers = [json.loads(line) is None for line in result.stdout.splitlines()]
        self.assertEqual(answers, [False, True, False, False])
        self.assertIn("rows.csv:5: the last row looks like totals", result.stderr)

    def test_a_log_of_events_with_a_gap_is_not_taken_for_histories(self) -> None:
        model = (
            "model={h: {embedding: {field: items, previous: true, dim: 4}},"
            " next: {softmax: {input: h, target: items}}}"
        )
        log = "u0\ti1\t\t99\n" + "".join(f"u{n // 6}\ti{n % 7}\t5\t{n}\n" for n in range(60))
        said = self.train_on("t.txt", log, "data.format=histories", model, status=2)
        self.assertIn("a row for each event", said)

    def test_a_long_line_without_spaces_has_subwords(self) -> None:
        text = "".join(chr(0x4E00 + n * n % 97) for n in range(70000))
        changes = "data.fields.text={units: subwords, subwords: 99}", "train.max_steps=0"
        self.assertIn("2 training examples", self.train_on("t.txt", f"a {text}\nb x\n", *changes))

    @unittest.skipIf(os.environ.get("TROUPE_SANITIZE"), "sanitizers need a vast address space")
    def test_an_example_too_large_for_memory_is_refused_by_its_line(self) -> None:
        def limit() -> None:
            resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

        for name, text, cause in [
            ("a.csv.gz", b"label,text\nx," + b"," * (100 << 20) + b"y", "this row has"),
            ("b.gz", b"y b\nx " + b"a " * (50 << 20), "too large for this process's memory"),
        ]:
            (self.folder / name).write_bytes(gzip.compress(text, 1))
            command = [
                TROUPE,
                "prepare",
                "c.yaml",
                "--threads",
                "1",
                *settings(f"data.train={name}"),
            ]
            result = subprocess.run(
                command,
                cwd=self.folder,
                capture_output=True,
                text=True,
                preexec_fn=limit,
                check=False,
            )
            self.assertRegex(result.stderr, f"{name}:2: .*{cause}")
