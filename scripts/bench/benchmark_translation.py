"""Times a Transformer's beam search beside CTranslate2's, in float32 on one thread.

It takes the model that `results.py --only multi30k` leaves. Run it with a Python that has
ctranslate2, safetensors and sentencepiece. It exits with 1 if the ratio misses its target.
"""

# mypy: disable-error-code="import-not-found"

import argparse
import itertools
import json
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ctranslate2
from ctranslate2 import specs
from safetensors.numpy import load_file
from sentencepiece import SentencePieceProcessor

from runs import ROOT, Ratio, measure, on_one_core, output_of, report, troupe_command
from workloads import ONE_THREAD

# Those of translate_transformer.yaml.
HEADS, SCALE, END = 4, 14, "</s>"
BEAM, LONGEST = 5, 60
BATCHES = (32, 64, 128, 256, 512)
LEAST_AGREEMENT = 0.97  # The two drop finished hypotheses in different ways.


def fill_block(block: Any, stack: str, number: int, weights: dict[str, Any]) -> None:
    def pair(name: str) -> list[Any]:
        return [weights[f"{stack}.{name}_{part}_l{number}"] for part in ("weight", "bias")]

    parts = {"attention": (block.self_attention, ["qkv", "out"])}
    if stack == "decoder":
        parts["cross"] = block.attention, ["query", "kv", "out"]
    for name, (attention, roles) in parts.items():
        attention.layer_norm.gamma, attention.layer_norm.beta = pair(f"{name}_norm")
        for linear, role in zip(attention.linear, roles, strict=True):
            linear.weight, linear.bias = pair(f"{name}_{role}")
    feed, (weight, bias) = block.ffn, pair("feed_inner")
    half = len(bias) // 2
    feed.layer_norm.gamma, feed.layer_norm.beta = pair("feed_norm")
    feed.linear_0.weight, feed.linear_0.bias = weight[:half], bias[:half]
    feed.linear_0_noact.weight, feed.linear_0_noact.bias = weight[half:], bias[half:]
    feed.linear_1.weight, feed.linear_1.bias = pair("feed_out")


def convert(model: Path, out: Path) -> None:
    weights = load_file(model / "weights.safetensors")
    options = {"activation": specs.Activation.SWISH, "ffn_glu": True}
    options |= {"rotary_dim": 0, "rotary_interleave": False}
    stacks = {}
    kinds = {"encoder": specs.TransformerEncoderSpec, "decoder": specs.TransformerDecoderSpec}
    for name, kind in kinds.items():
        layers = next(n for n in itertools.count() if f"{name}.feed_out_bias_l{n}" not in weights)
        stack = stacks[name] = kind(layers, HEADS, **options)
        stack.scale_embeddings = False
        stack.layer_norm.gamma = weights[f"{name}.final_norm_weight"]
        stack.layer_norm.beta = weights[f"{name}.final_norm_bias"]
        for number, block in enumerate(stack.layer):
            fill_block(block, name, number, weights)
    encoder, decoder = stacks.values()
    encoder.embeddings[0].weight = SCALE * weights["source_words.weight"]
    decoder.embeddings.weight = SCALE * weights["target_words.weight"]
    decoder.projection.weight = weights["target_words.weight"]
    decoder.projection.bias = weights["target_words.bias"]

    spec = specs.TransformerSpec(encoder, decoder)
    vocabularies = json.loads((model / "model.json").read_text())["vocabularies"]
    spec.register_source_vocabulary(vocabularies["source"])
    spec.register_target_vocabulary(vocabularies["target"])
    spec.config.decoder_start_token = spec.config.bos_token = END
    spec.validate()
    spec.optimize()
    spec.save(str(out))


def peer_for(model: Path, scratch: Path) -> Callable[[list[str], int], list[str]]:
    """It sorts the lines by length."""
    convert(model, scratch)
    translator = ctranslate2.Translator(str(scratch), compute_type="float32", intra_threads=1)
    source, target = (SentencePieceProcessor(str(model / f"subwords-{n}.model")) for n in (0, 1))

    def translate(lines: list[str], batch: int) -> list[str]:
        results = translator.translate_batch(
            source.encode(lines, out_type=str, num_threads=1),
            max_batch_size=batch,
            beam_size=BEAM,
            length_penalty=0,
            max_decoding_length=LONGEST,
        )
        return [target.decode(result.hypotheses[0]) for result in results]

    return translate


def translate_in_troupe(model: Path, file: Path) -> list[str]:
    search = {"beam": BEAM, "length_penalty": 0, "max_length": LONGEST, "max_length_ratio": 0}
    settings = [f"decode.{key}={value}" for key, value in search.items()]
    command = troupe_command("predict", model, file, *ONE_THREAD.split(), settings=settings)
    return output_of(*command).splitlines()


def lines_per_s(translate: Callable[..., list[str]], *arguments: Any) -> float:
    start = time.perf_counter()
    return len(translate(*arguments)) / (time.perf_counter() - start)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", type=Path, default=ROOT / "runs/results/multi30k-translate_transformer/model")
    add("--data", type=Path, default=ROOT / "data", help="it holds multi30k/")
    add("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    model, file = arguments.model, arguments.data / "multi30k/dev.de"
    lines = file.read_text(encoding="utf-8").splitlines()
    with tempfile.TemporaryDirectory() as scratch, on_one_core():
        peer = peer_for(model, Path(scratch))
        batch = max(BATCHES, key=partial(lines_per_s, peer, lines))
        pairs = zip(translate_in_troupe(model, file), peer(lines, batch), strict=True)
        same = sum(ours == theirs for ours, theirs in pairs)
        print(f"Lines a second. The two agree on {same:,} of {len(lines):,}.\n")
        if same < LEAST_AGREEMENT * len(lines):
            sys.exit("the two do not make the same search")
        name = f"CTranslate2 {ctranslate2.__version__}, in batches of {batch}"
        setups = {
            "Troupe, the whole command": partial(lines_per_s, translate_in_troupe, model, file),
            name: partial(lines_per_s, peer, lines, batch),
        }
        ours, theirs = measure(arguments.rounds, setups).values()
    return report(Ratio("Beam search over CTranslate2's", ours / theirs, at_least=1.1))


if __name__ == "__main__":
    sys.exit(main())
