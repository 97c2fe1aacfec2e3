"""In float64, attention and convolution give PyTorch's losses and gradients.

One step of SGD at a rate of 1 changes each weight by its gradient. PyTorch takes one example at a
time, and so has no padding to get wrong.
"""

import json
import random
from collections.abc import Callable
from typing import Any

from harness import TroupeTest, optional, settings, skip_unless

torch = optional("torch")
safetensors = torch and optional("safetensors.torch")

WIDTH = 12
TOLERANCE = 1e-9
# The longest takes three tiles of keys.
LENGTHS = [(1, 4), (7, 2), (150, 70), (64, 1), (2, 65)]
Weights = dict[str, Any]
Build = Callable[[Weights, Any, Any], Any]


def linear(weights: Weights, stem: str, x: Any, suffix: str = "") -> Any:
    return torch.nn.functional.linear(
        x, weights[f"{stem}weight{suffix}"], weights.get(f"{stem}bias{suffix}")
    )


def angles(length: int, width: int, base: float = 10_000) -> Any:
    return torch.arange(length)[:, None] / base ** (torch.arange(0, width, 2) / width)


def stock_layer(weights: Weights, number: int, *inputs: Any, **options: Any) -> Any:
    """torch.nn's own block, with the weights of that block of the layer `top`."""
    decodes = len(inputs) > 1
    kind = torch.nn.TransformerDecoderLayer if decodes else torch.nn.TransformerEncoderLayer
    places = {
        "self_attn.in_proj_": ["attention_qkv"],
        "self_attn.out_proj.": ["attention_out"],
        "linear1.": ["feed_inner"],
        "linear2.": ["feed_out"],
        "norm1.": ["attention_norm"],
        "norm2.": ["cross_norm" if decodes else "feed_norm"],
    }
    if decodes:
        places["multihead_attn.in_proj_"] = ["cross_query", "cross_kv"]
        places |= {"multihead_attn.out_proj.": ["cross_out"], "norm3.": ["feed_norm"]}
    own = {
        place + role: torch.cat([weights[f"top.{stem}_{role}_l{number}"] for stem in stems])
        for place, stems in places.items()
        for role in ("weight", "bias")
    }
    layer = kind(WIDTH, 3, 20, dropout=0, **options)
    assert own.keys() == layer.state_dict().keys()
    return torch.nn.utils.stateless.functional_call(layer, own, inputs)


@skip_unless(safetensors, "torch and safetensors")
class Layers(TroupeTest):
    def setUp(self) -> None:
        super().setUp()
        self.addCleanup(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float64)

    def check(self, layers: dict[str, Any], build: Build) -> None:
        """`layers` lead from `x`, and perhaps `memory`, to `top`, and so does `build`."""
        rng = random.Random(1)
        texts = [[" ".join(rng.choices("abcdefg", k=n)) for n in pair] for pair in LENGTHS]
        rows = [f"{number % 2},{x},{memory}\n" for number, (x, memory) in enumerate(texts)]
        self.write("train.csv", "label,x,memory\n" + "".join(rows))
        fields = ["x", "memory"] if "memory" in json.dumps(layers) else ["x"]
        model = {name: {"embedding": {"field": name, "dim": WIDTH}} for name in fields} | layers
        model["bent"] = {"activation": {"input": "top", "function": "tanh"}}
        model["pooled"] = {"pool": {"input": "bent", "kinds": "mean"}}
        model["label"] = {"regression": {"input": "pooled", "target": "label"}}
        data = {"train": "train.csv", "format": "table"}
        data["column_types"] = dict.fromkeys(fields, "text")
        train = {"dtype": "float64", "max_steps": 2, "optimizer": {"sgd": {"rate": 1}}}
        self.write("c.yaml", json.dumps({"data": data, "model": model, "train": train}))

        # After a step, no bias is zero and no scale is one.
        self.train("--overwrite", *settings("train.max_steps=1", "train.optimizer.sgd.rate=0.1"))
        step = settings("train.init_from=run/model", "train.max_steps=1")
        loss = json.loads(self.train("--overwrite", *step, out="next").stdout)["loss"]
        weights, after = (safetensors.load(self.weights(out)) for out in ("run", "next"))
        for weight in weights.values():
            weight.requires_grad_()

        losses = []
        for number, answer in enumerate(
            self.predict_json("label,x,memory\n" + "".join(rows), "--inputs")
        ):
            x, *memory = (weights[f"{name}.weight"][answer["inputs"][name]] for name in fields)
            pooled = build(weights, x, memory[0] if memory else None).tanh().mean(0)
            losses.append((linear(weights, "label.", pooled) - number % 2) ** 2)
        expected = torch.cat(losses).mean()
        expected.backward()
        self.assertAlmostEqual(loss, expected.item(), delta=TOLERANCE)
        for name, weight in weights.items():
            self.assertGreater(weight.grad.abs().max(), 1e4 * TOLERANCE, name)
            self.assertLess((weight - after[name] - weight.grad).abs().max(), TOLERANCE, name)

    def test_a_post_norm_encoder_with_learned_positions(self) -> None:
        def build(weights: Weights, x: Any, _: Any) -> Any:
            x = x + weights["placed.weight"][: len(x)]
            for number in range(2):
                x = stock_layer(weights, number, x, activation="gelu", layer_norm_eps=1e-12)
            return x

        stack = {"input": "placed", "layers": 2, "heads": 3, "inner": 20, "norm_first": False}
        stack |= {"positions": "none", "epsilon": 1e-12}
        self.check({"placed": {"positions": "x"}, "top": {"transformer": stack}}, build)

    def test_a_pre_norm_decoder_with_sinusoids_that_recomputes(self) -> None:
        def build(weights: Weights, x: Any, memory: Any) -> Any:
            turns = angles(len(x), WIDTH)
            x = x + torch.cat([turns.sin(), turns.cos()], 1)
            later = torch.ones(len(x), len(x), dtype=torch.bool).triu(1)
            for number in range(2):
                x = stock_layer(weights, number, x, memory, later, norm_first=True)
            scale, shift = (weights[f"top.final_norm_{role}"] for role in ("weight", "bias"))
            return torch.nn.functional.layer_norm(x, [WIDTH], scale, shift)

        stack = {"input": "x", "memory": "memory", "layers": 2, "heads": 3, "inner": 20}
        stack |= {"causal": True, "positions": "sinusoidal", "activation": "relu"}
        self.check({"top": {"transformer": stack | {"recompute": True}}}, build)

    def test_a_block_with_rotary_positions_a_window_fewer_key_heads_and_a_gate(self) -> None:
        def attend(weights: Weights, stem: str, x: Any, causal: bool) -> Any:
            heads = linear(weights, stem + "qkv_", x).view(len(x), 10, 2).transpose(0, 1)
            turns = torch.polar(torch.ones(1), angles(len(x), 2, 50))
            turned = torch.view_as_real(torch.complex(*heads.chunk(2, 2)) * turns).flatten(2)
            keys, values = (part.repeat_interleave(3, 0) for part in (turned[6:8], heads[8:]))
            ahead = torch.arange(len(x)) - torch.arange(len(x))[:, None]
            unseen = (ahead.abs() > 70) | ((ahead > 0) & causal)
            scores = (turned[:6] @ keys.mT / 2**0.5).masked_fill(unseen, -torch.inf)
            mixed = (scores.softmax(2) @ values).transpose(0, 1).flatten(1)
            return linear(weights, stem + "out_", mixed)

        for causal in (False, True):

            def build(weights: Weights, x: Any, _: Any, causal: bool = causal) -> Any:
                for stem in ("top.0.", "top.1."):
                    root = (x.square().mean(1, keepdim=True) + 1e-5).sqrt()
                    normed = x / root * weights[stem + "normed.weight"]
                    mixed = attend(weights, stem + "mixed.", normed, causal)
                    gate, other = linear(weights, stem + "fed.inner_", mixed).chunk(2, 1)
                    x = x + linear(weights, stem + "fed.out_", gate * gate.sigmoid() * other)
                return x

            attention = {"input": "normed", "heads": 6, "key_heads": 2, "window": 70}
            attention |= {"causal": causal, "rotary": True, "rotary_base": 50}
            feed = {"input": "mixed", "activation": "silu", "gated": True, "bias": False}
            layers = {
                "normed": {"rms_norm": "input"},
                "mixed": {"multi_head_attention": attention},
                "fed": {"feed_forward": feed},
                "sum": {"add": ["input", "fed"]},
            }
            with self.subTest(causal=causal):
                self.check({"top": {"block": {"input": "x", "repeat": 2, "layers": layers}}}, build)

    def test_rotary_positions_in_a_wide_head(self) -> None:
        def build(weights: Weights, x: Any, _: Any) -> Any:
            queries, keys, values = linear(weights, "top.qkv_", x).chunk(3, 1)
            turns = torch.polar(torch.ones(1), angles(len(x), WIDTH))
            queries, keys = (torch.complex(*part.chunk(2, 1)) * turns for part in (queries, keys))
            scores = (queries @ keys.conj().T).real / WIDTH**0.5
            return linear(weights, "top.out_", scores.softmax(1) @ values)

        attention = {"input": "x", "heads": 1, "rotary": True}
        self.check({"top": {"multi_head_attention": attention}}, build)

    def test_convolutions(self) -> None:
        # Their kernel sizes, dilations and strides, and whether they are causal.
        shapes = {"a": (3, 1, 1, False), "b": (4, 3, 2, False), "top": (3, 2, 3, True)}

        def build(weights: Weights, x: Any, _: Any) -> Any:
            for name, (size, dilation, stride, causal) in shapes.items():
                span = (size - 1) * dilation
                before = span if causal else span // 2
                padded = torch.nn.functional.pad(x.T, (before, span - before))
                kernel = weights[f"{name}.weight"].view(5, size, -1).mT
                bias = weights[f"{name}.bias"]
                x = torch.nn.functional.conv1d(padded, kernel, bias, stride, 0, dilation).T
            return x

        keys = ("kernel_size", "dilation", "stride", "causal")
        layers = {
            name: {
                "convolution": {"input": source, "size": 5, **dict(zip(keys, shape, strict=True))}
            }
            for source, (name, shape) in zip(["x", "a", "b"], shapes.items(), strict=True)
        }
        self.check(layers, build)
