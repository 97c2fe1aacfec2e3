"""Transformers and blocks in configs. test_pytorch_layers.py checks their math."""

import json
from typing import Any

from harness import ROOT, TroupeTest, listings, settings

CONFIG = """\
data: {train: train.txt, dev: dev.txt}
model:
  words: {embedding: {field: text, dim: 8}}
  near: {convolution: {input: words, size: 8, stride: 2, activation: relu}}
  states: {transformer: {input: near, layers: 2, heads: 2, key_heads: 1, dropout: 0.2}}
  pooled: {pool: {input: states, kinds: mean}}
  label: {softmax: {input: pooled, target: label}}
train: {batch_size: 16, epochs: 4, optimizer: {adam: {rate: 0.02}}}
"""
LANGUAGE_MODEL = """\
data: {train: train.txt, format: text}
model:
  words: {embedding: {field: text, previous: true, dim: 8}}
  states: {transformer: {input: words, heads: 2, causal: true, positions: learned, max_length: 9}}
  next: {softmax: {input: states, target: text}}
train: {max_steps: 1}
"""


def block(layers: str, more: str = "") -> list[str]:
    return settings(
        "model.states=", f"model.states={{block: {{input: near, layers: {layers}{more}}}}}"
    )


class Transformers(TroupeTest):
    def setUp(self) -> None:
        super().setUp()
        self.write("c.yaml", CONFIG)

    def parameters(self, *arguments: str) -> dict[str, Any]:
        plan = json.loads(self.run_troupe("plan", "c.yaml", "--json", *arguments).stdout)
        return {one["name"]: one for one in plan["parameters"]}

    def test_any_workers_placement_threads_and_recomputing_give_the_same_bits(self) -> None:
        same = settings("train.reproducible=true", "train.pieces=4")
        summary = json.loads(self.train(*same, "--threads", 1).stdout)
        self.assertGreater(summary["dev"]["accuracy"], 0.9)
        spread = settings("cluster.tables=sharded", "cluster.dense=server")
        self.train(*same, "--workers", 2, "--servers", 1, *spread, out="spread")
        again = settings("model.states.transformer.recompute=true")
        self.train(*same, "--threads", 2, *again, out="again")
        self.assertEqual(self.weights("spread"), self.weights("run"))
        self.assertEqual(self.weights("again"), self.weights("run"))

    def test_dropout_does_not_depend_on_the_cut_of_a_batch(self) -> None:
        short = settings("train.dtype=float64", "train.max_steps=3", "data.dev=")
        whole, cut = (
            json.loads(self.train("--overwrite", *short, *settings(f"train.accumulate={n}")).stdout)
            for n in (1, 5)
        )
        self.assertAlmostEqual(whole["loss"], cut["loss"], places=9)

    def test_the_manuals_block_is_the_built_in_one(self) -> None:
        [listing] = [text for text in listings("transformers.md", "yaml") if "repeat:" in text]
        self.write("own.yaml", "extends: c.yaml\n" + listing.replace("256", "8"))
        built_in = "{input: words, layers: 4, heads: 4, norm: rms, gated: true, activation: silu}"
        self.write("c.yaml", CONFIG.replace("  near:", "  #"))
        self.train(*settings("train.max_steps=1"), config="own.yaml")
        theirs = self.parameters(
            *settings("model.states=", f"model.states={{transformer: {built_in}}}")
        )
        plan = json.loads(self.run_troupe("plan", "own.yaml", "--json").stdout)
        self.assertCountEqual(
            [one["shape"] for one in plan["parameters"]], [one["shape"] for one in theirs.values()]
        )

    def test_blocks_nest_share_and_read_the_layers_around_them(self) -> None:
        inner = "{block: {input: input, repeat: 2, layers: {fed: {feed_forward: input}}}}"
        tied = "{linear: {input: inner, size: 8}, share: one}"
        layers = f"{{inner: {inner}, tied: {tied}, sum: {{add: [tied, near]}}}}"
        names = self.parameters(*block(layers, ", repeat: 3"))
        self.assertIn("states.2.inner.1.fed.out_bias", names)
        self.assertEqual(
            [name for name in names if "one" in name or "tied" in name], ["one.weight", "one.bias"]
        )

    def test_mistakes_name_their_place(self) -> None:
        for changes, message in [
            (settings("model.states.transformer.heads=3"), "model.states: a width of 8 cannot be"),
            (settings("model.states.transformer.input=label"), "depend on itself"),
            (block("{a: {rms_norm: inptu}}"), "states.block.layers.a: there is no layer 'inptu'"),
            (block("{input: {rms_norm: near}}"), "this name stands for the block's input"),
            (block("{a: {embedding: {field: text, dim: 8}}}"), "belongs outside the block"),
            (block("{a: {rms_norm: input}, b: {rms_norm: input}}"), "a: no other layer reads"),
        ]:
            with self.subTest(message):
                self.assertIn(message, self.train("--overwrite", *changes, status=2).stderr)
        idle = settings("model.states.transformer.max_length=9", "train.max_steps=0")
        self.assertIn("no effect without learned positions", self.train(*idle).stderr)

    def test_learned_positions_end_a_search_and_refuse_a_longer_text(self) -> None:
        self.write("c.yaml", LANGUAGE_MODEL)
        self.train()
        [answer] = self.predict_json("w1 w2\n", *settings("decode.min_length=30"))
        self.assertEqual(len(answer["outputs"][0].split()), 6)
        self.write("long.txt", "w1 " * 12 + "\n")
        for command in ("eval", "predict"):
            failure = self.run_troupe(command, "run/model", "long.txt", status=2).stderr
            self.assertIn("long.txt:1: 'text' has 13 tokens, but the model's learned", failure)
        ahead = settings("model.states.transformer.causal=false")
        self.assertIn("without `causal: true`", self.train(*ahead, out="other", status=2).stderr)

    def test_the_benchmarks_config_learns(self) -> None:
        changes = ["data.train=train.txt", "data.dev=dev.txt", "train.max_steps=20"]
        changes += ["model.words.embedding.dim=16", "model.states.transformer.inner=16"]
        changes += ["train.optimizer.adam.rate=0.02"]
        result = self.train(*settings(*changes), config=ROOT / "configs/bench/encoder.yaml")
        self.assertGreater(json.loads(result.stdout)["dev"]["accuracy"], 0.9)

    def test_an_example_beyond_the_learned_positions_is_refused_by_its_line(self) -> None:
        learned = settings(
            "model.states.transformer={input: near, heads: 2, positions: learned, max_length: 4}"
        )
        self.write("long.txt", "pos " + "a " * 8 + "\nneg " + "a " * 9 + "\npos a\n")
        message = "long.txt:2: 'text' has 9 tokens, but the model's learned positions take only 8"
        for key in ("train", "dev"):
            said = self.train(*learned, *settings(f"data.{key}=long.txt"), status=2).stderr
            self.assertIn(message, said)
        self.train(*learned)
        self.assertIn(message, self.run_troupe("eval", "run/model", "long.txt", status=2).stderr)
        answers = self.predict_json("a\n" + "a " * 9 + "\na\n", "--keep-going")
        self.assertEqual(["error" in answer for answer in answers], [False, True, False])
