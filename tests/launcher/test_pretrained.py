"""The layer `pretrained`, on a small encoder. test_pretrained_elsewhere.py checks its math."""

import json
import shutil

from harness import TroupeTest, settings
from tiny_bert import TOKENS, write_tiny_bert

CONFIG = """\
data: {train: train.txt, dev: dev.txt}
model:
  encoder: {pretrained: {from: bert, field: text}}
  pooled: {pool: {input: encoder, kinds: mean}}
  label: {softmax: {input: pooled, target: label}}
train: {batch_size: 16, max_steps: 3, optimizer: {adam: {rate: 0.01}}}
"""


def encoder(*changes):
    return settings(*(f"model.encoder.pretrained.{change}" for change in changes))


class Pretrained(TroupeTest):
    def setUp(self):
        super().setUp()
        self.write("c.yaml", CONFIG)
        self.bert = write_tiny_bert(self.folder / "bert")

    def pieces(self, text, field="text"):
        answers = self.predict_json(text, "--inputs")
        return [" ".join(TOKENS[at] for at in one["inputs"][field]) for one in answers]

    def tensors(self, out="run"):
        data = self.weights(out)
        start = 8 + int.from_bytes(data[:8], "little")
        header = json.loads(data[8:start])
        del header["__metadata__"]
        return {name: data[start:][slice(*one["data_offsets"])] for name, one in header.items()}

    def test_each_way_to_store_the_weights_gives_the_same_model(self):
        def as_of_old(name):
            name = name.replace("LayerNorm.weight", "LayerNorm.gamma")
            return "bert." + name.replace("LayerNorm.bias", "LayerNorm.beta")

        self.train()
        for how in ({"dtype": "F16"}, {"dtype": "BF16"}, {"rename": as_of_old}):
            write_tiny_bert(self.bert, **how)
            self.train("--overwrite", out="other")
            self.assertEqual(self.weights("other"), self.weights("run"))

    def test_the_saved_model_needs_no_other_folder(self):
        self.train()
        shutil.rmtree(self.bert)
        self.assertEqual(
            self.pieces("Good, çler €\n\n"), ["[CLS] good , c ##ler [UNK] [SEP]", "[CLS] [SEP]"]
        )
        scores = json.loads(self.run_troupe("eval", "run/model", "dev.txt").stdout)
        self.assertEqual(scores["loss"], self.read_json("run/summary.json")["dev"]["loss"])
        more = settings("data.train=train.txt", "train.init_from=run/model", "train.max_steps=0")
        self.train(*more, config="run/model/config.yaml", out="again")
        self.assertEqual(self.weights("again"), self.weights("run"))

    def test_it_is_written_back_as_it_was_read(self):
        self.train()
        self.run_troupe("export", "run/model", "--format", "transformers", "--out", "new/tuned")
        self.train(*encoder("from=new/tuned"), *settings("train.max_steps=0"), out="again")
        first, again = self.tensors(), self.tensors("again")
        self.assertEqual(
            {name for name in first if first[name] != again[name]}, {"label.weight", "label.bias"}
        )
        words = ["export", "run/model", "--format", "transformers", "--out", "new/tuned"]
        self.assertIn("holds a model", self.run_troupe(*words, status=2).stderr)
        (self.folder / "new/tuned/config.json").rename(self.folder / "new/tuned/tokenizer.json")
        self.assertIn("holds 'tokenizer.json'", self.run_troupe(*words, status=2).stderr)

    def test_any_cluster_gives_the_same_bits_in_reproducible_mode(self):
        same = [*settings("train.reproducible=true"), *encoder("max_length=8")]
        self.train(*same)
        clusters = {"sharded": ["--workers", 3], "server": ["--workers", 2, "--servers", 1]}
        for tables, ranks in clusters.items():
            more = [*settings(f"cluster.tables={tables}"), *encoder("recompute=true")]
            self.train(*same, *ranks, *more, out=tables)
            self.assertEqual(self.weights(tables), self.weights("run"))

    def test_lower_layers_can_be_frozen_or_slower_and_words_train_by_rows(self):
        self.train(*settings("train.max_steps=0"), out="start")
        self.train(*encoder("freeze=1"))
        start, end = self.tensors("start"), self.tensors()
        moved = {name for name in start if start[name] != end[name]}
        self.assertIn("encoder.feed_out_weight_l1", moved)
        self.assertEqual(
            [name for name in moved if not name.endswith("_l1") and "label" not in name], []
        )

        # Adam's first step moves a weight by the rate.
        self.train(*encoder("rate_decay=0.5"), *settings("train.max_steps=1"), out="slower")
        slower = self.tensors("slower")
        for name, rate in {
            "feed_norm_bias_l1": 0.01,
            "feed_norm_bias_l0": 0.005,
            "words": 0.0025,
        }.items():
            pairs = zip(
                *(memoryview(one[f"encoder.{name}"]).cast("f") for one in (start, slower)),
                strict=True,
            )
            self.assertAlmostEqual(max(abs(a - b) for a, b in pairs), rate, places=5)
        plan = json.loads(self.run_troupe("plan", "c.yaml", "--json").stdout)
        gradients = {one["name"]: one["gradient"] for one in plan["parameters"]}
        self.assertEqual(gradients["encoder.words"], "sparse")

    def test_the_user_is_told_of_long_texts(self):
        self.write("train.txt", "pos a\nneg a b c d e\npos a b c d e f\n")
        for how, fate, expected in [
            ("windows", "read in overlapping windows", "[CLS] a b c d [SEP] [CLS] d e [SEP]"),
            ("cut", "cut", "[CLS] a b c d [SEP]"),
        ]:
            said = self.train("--overwrite", *encoder("max_length=6", f"long_texts={how}")).stderr
            note = "the text 'text' has more than the 6 pieces that the encoder takes, so it is "
            note += fate
            self.assertIn(f"train.txt:2: {note} (2 times in all)", said)
            self.assertEqual(self.pieces("a b c d e\n"), [expected])
            said = self.run_troupe("predict", "run/model", stdin="a\na b c d e\n").stderr
            self.assertIn(f"in 1 example, {note}", said)
        [answer] = self.predict_json("a b c d e\n", "--inputs", *encoder("long_texts=windows"))
        self.assertEqual(len(answer["inputs"]["text"]), 10)

    def test_a_pair_of_texts_is_one_input(self):
        self.write("pairs.csv", "label,text,other\npos,good,3.0\nneg,a b,bad\n")
        data = settings("data={train: pairs.csv, format: table}", "data.dev=")
        self.train(*data, *encoder("pair=other"))
        self.assertEqual(self.pieces("text,other\nbad,3.0\n"), ["[CLS] bad [SEP] 3 . 0 [SEP]"])
        [answer] = self.predict_json("text,other\nbad,a\n", "--inputs")
        self.assertEqual(answer["inputs"]["text.types"], [0, 0, 0, 1, 1])

    def test_a_cased_encoder_sees_accents_as_they_were_written(self):
        self.write("bert/tokenizer_config.json", '{"do_lower_case": false}')
        self.write("bert/vocab.txt", "\n".join([*TOKENS, "é", "##\u0301"]))
        self.train()
        ids = [one["inputs"]["text"][1:-1] for one in self.predict_json("é\ne\u0301\n", "--inputs")]
        self.assertEqual(ids, [[len(TOKENS)], [TOKENS.index("e"), len(TOKENS) + 1]])

    def test_what_is_not_supported_is_refused_by_name(self):
        for how, expected in [
            ({"model_type": "roberta"}, "config.json: the model_type 'roberta' is not supported"),
            ({"position_embedding_type": "relative_key"}, "'relative_key' is not supported"),
            ({"hidden_act": "gelu_new"}, "the activation 'gelu_new' is not supported"),
            ({"is_decoder": True}, "is_decoder is not supported"),
            ({"num_hidden_layers": 3}, "no tensor 'encoder.layer.2.attention.self.query.weight'"),
            ({"hidden_size": "wide"}, "hidden_size should be from 1 to"),
            ({"intermediate_size": 21}, "it is [20, 16], but config.json makes it [21, 16]"),
            ({"vocab_size": 5}, "but vocab_size is 5"),
            ({"dtype": "I32"}, "it holds I32"),
        ]:
            write_tiny_bert(self.bert, **how)
            self.assertIn(expected, self.train(status=2).stderr)
        write_tiny_bert(self.bert)
        for change, expected in [
            (encoder("from=org/name"), "hf download"),
            (encoder("from="), "expected the folder of a model"),
            (encoder("max_length=25"), "the model's 24 positions"),
            (
                [*encoder("long_texts=cut"), *settings("model.pooled.pool.input=encoder.words")],
                "needs all the words",
            ),
            (
                settings("model.other={pretrained: {from: other, field: text}, share: encoder}"),
                "no folder of its own",
            ),
            (encoder("freeze=3"), "3 blocks cannot be frozen"),
            (settings("data.fields.text.lowercase=true"), "`lowercase` does not apply"),
        ]:
            self.assertIn(expected, self.train(*change, status=2).stderr)

    def test_a_resumed_run_goes_on_from_its_own_weights(self):
        self.train()
        self.train("--resume", *settings("train.max_steps=5"))
        self.train(*settings("train.max_steps=5"), out="whole")
        self.assertEqual(self.weights("run"), self.weights("whole"))
