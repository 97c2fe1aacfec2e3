"""Attention, positions and convolution under ONNX Runtime, whole and step by step."""

from typing import Any

from harness import reviews
from onnx_harness import RANDOM, TEXTS, OnnxTest, embedding, recurrent, softmax, sources
from test_shipped_configs import conll


def stack(source: str, **options: Any) -> dict[str, Any]:
    return {"transformer": {"input": source, "layers": 2, "heads": 2, **options}}


def convolution(source: str, **options: Any) -> dict[str, Any]:
    return {"convolution": {"input": source, "size": 8, **options}, "parameters": {"bias": RANDOM}}


class Transformers(OnnxTest):
    def test_encoders(self) -> None:
        model = {
            "words": embedding("text", 8),
            "bert": stack("words", positions="learned", max_length=7, norm_first=False),
            "llama": stack("bert", key_heads=1, norm="rms", gated=True, bias=False, window=2),
            "short": convolution("llama", kernel_size=4, dilation=2, stride=2),
            "shorter": convolution("short", stride=2, causal=True),
            "states": recurrent("lstm", "cudnn", "shorter", bidirectional=True),
            "both": stack("words", memory="states", positions="sinusoidal", recompute=True),
            "pooled": {"pool": {"input": "both", "kinds": ["mean", "last"]}},
            "label": softmax("pooled", "label"),
        }
        self.fit(model, reviews(40, 1))
        self.check_scores(TEXTS)

    def test_a_tagger_with_blocks_over_characters(self) -> None:
        layers = {"near": convolution("input", stride=2), "seen": stack("near", layers=1)}
        model = {
            "letters": embedding("letters"),
            "spelling": {"block": {"input": "letters", "repeat": 2, "layers": layers}},
            "words": {"pool": {"input": "spelling", "kinds": "max"}},
            "states": stack("words", causal=True),
            "tag": softmax("states", "tag"),
        }
        fields = {"letters": {"column": "word", "characters": True}}
        self.fit(model, conll(40, 1), format="conll", fields=fields)
        self.check_scores("a\nnewish\nbmak\n\ncça\n")

    def test_a_decoder_has_its_caches_as_states(self) -> None:
        model = {
            "words": embedding("source", 8),
            "short": convolution("words", stride=2),
            "encoder": stack("short"),
            "before": embedding("target", previous=True),
            "lower": recurrent("gru", "cudnn", "before"),
            "near": convolution("lower", dilation=2, causal=True),
            "decoder": stack("near", memory="encoder", causal=True, key_heads=1, window=3),
            "next": softmax("decoder", "target"),
        }
        self.write("target.txt", sources().upper())
        self.fit(model, sources(), data_files=["train.txt", "target.txt"], format="aligned")
        self.check_search(["a b c", "", "d new"])

    def test_a_language_model_has_steps_but_no_recurrent_states(self) -> None:
        model = {
            "words": embedding("text", 8, previous=True),
            "states": stack("words", causal=True, positions="learned"),
            "next": softmax("states", "text"),
        }
        self.fit(model, reviews(40, 1), format="text")
        self.check_search([""], "--steps")
        words = ["export", "run/model", "--format", "onnx", "--out", "m.onnx", "--states"]
        self.assertIn("use --steps", self.run_troupe(*words, status=2).stderr)
