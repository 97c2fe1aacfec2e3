"""Users' own files, from the command line: the cache, vectors, `extends`, and public data sets."""

import array
import json
import os
import re
import resource
import struct
import subprocess
import unittest
from pathlib import Path

from harness import ROOT, TIMEOUT_S, TroupeTest, reviews, settings

DATA = Path(os.environ.get("TROUPE_DATA", ROOT / "data"))

TWO_HEADS = """\
data: {train: rows.csv, format: table, fields: {item: {raw: true}}}
model:
  item: {embedding: {field: item, dim: 4}}
  kind: {softmax: {input: item, target: kind}}
  click: {logistic: {input: item, target: click}}
train: {batch_size: 4, epochs: 30, optimizer: {adam: {rate: 0.1}}}
"""


class Files(TroupeTest):
    def test_a_text_a_table_and_json_lines_give_the_same_model(self) -> None:
        pairs = [line.split(" ", 1) for line in reviews(200, 1).splitlines()]
        self.write("t.jsonl", "".join(json.dumps({"text": t, "y": y}) + "\n" for y, t in pairs))
        table = "Reviews\r\nText;Y\r\n" + "\r\n".join(f'"{t}";{y}' for y, t in pairs)
        (self.folder / "t.csv").write_text(table, encoding="utf-16")
        self.train()
        for name in ["t.jsonl", "t.csv"]:
            changes = settings(f"data.train={name}", "data.column_names.label=y")
            said = self.train(*changes, out=f"of-{name}").stderr
            self.assertEqual(self.weights(f"of-{name}"), self.weights("run"))
        self.assertIn("t.csv:2: this is taken as the header", said)
        lines = '{"text": "good w1"}\n\n{"text": "bad"}\n'
        answers = self.run_troupe("predict", "run/model", stdin=lines).stdout
        self.assertEqual(answers, "pos\n\nneg\n")

    def test_predict_never_takes_a_table_for_text_in_silence(self) -> None:
        self.train()
        for table in ["id,text\n1,good\n2,bad\n", '{"text": "good"}\n{"text": "bad"}\n']:
            answers = self.run_troupe("predict", "run/model", stdin=table).stdout
            self.assertTrue(answers.endswith("pos\nneg\n"), answers)
        self.write("one.csv", 'text\n"good\nw1"\n"bad , w2"\n')
        answers = self.run_troupe("predict", "run/model", "one.csv").stdout
        self.assertEqual(answers, "label\npos\nneg\n")
        self.write("other.csv", "id,review\n1,good\n")
        said = self.run_troupe("predict", "run/model", "other.csv", status=2).stderr
        self.assertIn("other.csv:1: the header has no column 'text'", said)
        said = self.run_troupe("predict", "run/model", stdin='{"review": "good"}\n').stderr
        self.assertIn("looks like JSON, but names no column", said)

    def test_a_doubtful_layout_is_read_whole_or_named(self) -> None:
        def train_on(name: str, text: str, *more: str, status: int = 0) -> str:
            self.write(name, text)
            changes = settings(f"data.train={name}", "train.epochs=1", *more)
            return self.train("--overwrite", *changes, status=status).stderr

        stray = 'label\ttext\npos\t" great fun\n\nneg\tawful\n\npos\t5 inch"\n'
        self.assertIn("3 training examples", train_on("a.tsv", stray))
        prose = "neg bad\npos it has a title, label, text, and icon\nneg awful\n"
        self.assertIn("3 training examples", train_on("b.txt", prose))
        joined = "label,text\npos,good\nLabel,Text\nneg,bad\n"
        self.assertIn("2 training examples", train_on("c.csv", joined))
        swapped = joined + "text,label\nbad,neg\n"
        self.assertIn("d.csv:5: the header comes again", train_on("d.csv", swapped, status=2))
        unknown = "Review Text,Star Rating\ngreat fun,5\nawful bore,1\n"
        self.assertIn("has no column 'label'", train_on("e.csv", unknown, status=2))
        self.assertIn("if this is a header", train_on("f.tsv", "mood\treview\npos\tgood\n"))
        kinds = "text\thello\npos\tgood\n"
        self.assertIn("data.plain", train_on("g.txt", kinds, status=2))
        self.assertIn("2 training examples", train_on("g.txt", kinds, "data.plain=true"))

    def test_labels_that_look_alike_get_a_warning(self) -> None:
        self.write("train.txt", "pos good\nneg bad\nPos. fine\n")
        self.assertRegex(self.train().stderr, "labels '[Pp]os.?' and '[Pp]os.?' are two classes")

    def test_labels_cut_at_the_wrong_delimiter_get_a_warning(self) -> None:
        self.write("train.txt", "".join(f"{n % 2},w{n} more words\n" for n in range(40)))
        self.assertIn("40 of the 40 labels occur only once", self.train().stderr)

    def test_predict_needs_no_target_of_any_head_and_reports_unknown_keys(self) -> None:
        self.write("c.yaml", TWO_HEADS)
        self.write("rows.csv", "item,kind,click\n" + "a,x,1\nb,y,0\n" * 4)
        self.train()
        known = self.run_troupe("predict", "run/model", stdin="item\nb\na\n")
        self.assertEqual((known.stdout, known.stderr), ("click\n0\n1\n", ""))
        said = self.run_troupe("predict", "run/model", stdin="item\nB\na\n").stderr
        self.assertIn("1 of the 2 keys looked up in item.weight have no row", said)

    def test_a_run_of_an_extended_config_repeats_without_its_base(self) -> None:
        (self.folder / "more").mkdir()
        self.write("more/short.yaml", "extends: ../c.yaml\ntrain: {epochs: 1}\n")
        self.train(config="more/short.yaml")
        self.assertEqual(self.read_json("run/summary.json")["examples"], 200)
        (self.folder / "c.yaml").unlink()
        self.train(config="run/config.yaml", out="again")
        self.assertEqual(self.weights("again"), self.weights("run"))


class Cache(TroupeTest):
    def setUp(self) -> None:
        super().setUp()
        self.write("train.txt", reviews(1000, 1) * 70)  # Large enough to be cached.
        self.changes = settings("data.cache=cache", "train.max_steps=3", "train.reproducible=true")

    def start(self, out: str, *words: str, **options: object) -> subprocess.Popen[str]:
        words = ("train", "c.yaml", "--out", out, *self.changes, *words)
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        return self.start_troupe(*words, text=True, **pipes, **options)

    def test_jobs_and_ranks_that_start_together_share_one_file(self) -> None:
        for job in [self.start("a", "--workers", "2"), self.start("b"), self.start("c")]:
            self.assertNotIn("warning", self.assert_ends(job, [], 0))
        (entry,) = (self.folder / "cache").glob("*.troupe-ids")
        inode = entry.stat().st_ino
        with entry.open("rb"):  # Or a new file could take its number.
            self.train(*self.changes)
            self.assertEqual(entry.stat().st_ino, inode)
        self.assertEqual({self.weights(out) for out in "abc"}, {self.weights("run")})
        self.assertNotIn("cache", (self.folder / "run/model/config.yaml").read_text())

    def test_a_run_goes_on_where_no_file_can_hold_its_data(self) -> None:
        def limit_files() -> None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

        job = self.start("full", preexec_fn=limit_files)
        said = job.communicate(timeout=TIMEOUT_S)[1]
        self.assertEqual(job.returncode, 0, said)
        self.assertIn("warning: the tokenised data is in memory", said)
        self.assertEqual([file.suffix for file in (self.folder / "cache").iterdir()], [".lock"])
        self.train(*self.changes)
        self.assertEqual(self.weights("full"), self.weights("run"))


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


class PublicData(TroupeTest):
    """The quirks of real files, against the counts that are published with them."""

    def read(self, name: str, form: str, train: str, dev: str, source: str, target: str) -> str:
        """Trains no step of the smallest model that reads the fields, and returns its messages."""
        if not (DATA / name).is_dir():
            raise unittest.SkipTest(f"there is no {DATA / name}; TROUPE_DATA names the folder")
        generates = form in {"text", "aligned", "lexicon", "histories"}
        model: dict[str, object] = {"x": {"embedding": {"field": source, "dim": 1}}}
        if generates:
            model["y"] = {"embedding": {"field": target, "dim": 1, "previous": True}}
            if source == target:
                del model["x"]
            else:
                model["z"] = {"attention": {"query": "y", "memory": "x"}}
        elif not form.startswith("conll"):
            model["y"] = {"pool": {"input": "x", "kinds": "sum"}}
        model["out"] = {"softmax": {"input": list(model)[-1], "target": target}}
        files = {"train": train, "dev": dev}
        data = {key: [str(DATA / name / one) for one in few.split()] for key, few in files.items()}
        config = {"data": {**data, "format": form, "cache": "cache"}, "model": model}
        decode = {"beam": 1, "max_length": 1, "max_length_ratio": 0}
        self.write("c.yaml", json.dumps({**config, "train": {"max_steps": 0}, "decode": decode}))
        said = self.train().stderr
        self.tokens = self.read_json("run/model/model.json")["vocabularies"]
        self.dev = self.read_json("run/summary.json")["dev"]
        self.examples = tuple(map(int, re.findall(r"(\d+) training examples, (\w+) dev", said)[0]))
        return said

    def test_sst2_keeps_no_break_spaces_escapes_and_repeats(self) -> None:
        said = self.read("sst2", "labelled_text", "train.txt.gz", "dev.txt", "text", "label")
        self.assertEqual(self.examples, (6920, 872))
        self.assertTrue(any("\u00a0" in token for token in self.tokens["text"]))
        self.assertLessEqual({"-lrb-", "-rrb-", "writer\\/director"}, set(self.tokens["text"]))
        self.assertIn("a no-break space is kept", said)

    def test_trec_has_a_byte_that_is_not_utf8(self) -> None:
        said = self.read("trec", "labelled_text", "train.txt", "test.txt", "text", "label")
        self.assertEqual((self.examples, len(self.tokens["label"])), ((5452, 500), 6))
        self.assertIn("train.txt:66: bytes that are not UTF-8", said)
        self.assertTrue(any("\u00f0" in token for token in self.tokens["text"]))

    def test_cooking_has_spare_spaces_and_an_unseen_label(self) -> None:
        said = self.read("cooking", "fasttext", "train.txt.gz", "dev.txt", "text", "label")
        self.assertEqual((self.examples, len(self.tokens["label"])), ((12404, 3000), 735))
        self.assertNotIn("", self.tokens["text"])
        self.assertIn("has 1 label that the model lacks", said)

    def test_conll2000_has_a_hash_as_a_word_and_an_unseen_tag(self) -> None:
        said = self.read("conll2000", "conll", "train.txt.gz", "test.txt.gz", "word", "tag")
        self.assertEqual((self.examples, len(self.tokens["tag"])), ((8936, 2012), 22))
        self.assertIn("#", self.tokens["word"])
        self.assertIn("never predicts: I-LST", said)

    def test_partut_has_comments_and_multiword_lines(self) -> None:
        self.read("ud-english-partut", "conllu", "train.conllu.gz", "dev.conllu", "form", "upos")
        self.assertEqual((self.examples, len(self.tokens["upos"])), ((1781, 156), 17))

    def test_turkish_has_multiword_lines_and_four_kinds_of_i(self) -> None:
        self.read("ud-turkish", "conllu", "train.conllu.gz", "dev.conllu.gz", "form", "upos")
        self.assertEqual((self.examples, len(self.tokens["upos"])), ((3948, 844), 14))
        self.assertLessEqual(set("iI\u0130\u0131"), set("".join(self.tokens["form"])))

    def test_ptb_has_its_own_unknown_token_and_spaces_around_lines(self) -> None:
        self.read("ptb", "text", "train.txt.gz", "dev.txt.gz", "text", "text")
        self.assertEqual((self.examples, len(self.tokens["text"])), ((42068, 3370), 10000))

    def test_cmudict_has_alternatives_apostrophes_and_an_empty_last_line(self) -> None:
        self.read("cmudict", "lexicon", "train.txt.gz", "test.txt.gz", "word", "phonemes")
        self.assertEqual((self.examples, self.dev["examples"]), ((108952, 12855), 11994))
        self.assertEqual([len(self.tokens[key]) for key in ("word", "phonemes")], [102069, 41])

    def test_multi30k_keeps_its_escapes_and_its_pairs(self) -> None:
        train = "train.de.gz train.en.gz"
        self.read("multi30k", "aligned", train, "dev.de dev.en", "source", "target")
        self.assertEqual(self.examples, (29000, 1014))
        self.assertLessEqual({"&apos;s", "&quot;", "&amp;"}, set(self.tokens["target"]))

    def test_beauty_has_every_user_and_item(self) -> None:
        self.read("amazon-beauty", "histories", "all.txt.gz", "all.txt.gz", "items", "items")
        self.assertEqual((self.examples[0], len(self.tokens["items"])), (22363, 12101 + 2))
