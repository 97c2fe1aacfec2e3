"""The quirks of real files, against the counts that are published with them."""

import json
import os
import re
import unittest
from pathlib import Path

from harness import ROOT, TroupeTest

DATA = Path(os.environ.get("TROUPE_DATA", ROOT / "data"))


class PublicData(TroupeTest):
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
