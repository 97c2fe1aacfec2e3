"""Writes a small encoder with random weights, in Hugging Face's layout."""

import json
import random
import string
import struct

TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "##ler", "##mak", "##ca"]
TOKENS += [start + one for start in ("", "##") for one in string.ascii_lowercase + string.digits]
TOKENS += [".", ",", "!", "'"]
CONFIG = {
    "model_type": "bert",
    "vocab_size": len(TOKENS) + 2,
    "max_position_embeddings": 24,
    "type_vocab_size": 2,
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 20,
}


def shapes():
    width, inner = CONFIG["hidden_size"], CONFIG["intermediate_size"]
    modules = {"embeddings.LayerNorm": [width], "pooler.dense": [width, width]}
    for layer in range(CONFIG["num_hidden_layers"]):
        block = {f"attention.self.{name}": [width, width] for name in ("query", "key", "value")}
        block |= {"attention.output.dense": [width, width], "attention.output.LayerNorm": [width]}
        block |= {"intermediate.dense": [inner, width], "output.dense": [width, inner]}
        block |= {"output.LayerNorm": [width]}
        modules |= {f"encoder.layer.{layer}.{name}": shape for name, shape in block.items()}
    tables = {"word": "vocab_size", "position": "max_position_embeddings"}
    tables["token_type"] = "type_vocab_size"
    return (
        {f"embeddings.{name}_embeddings.weight": [CONFIG[n], width] for name, n in tables.items()}
        | {f"{name}.weight": shape for name, shape in modules.items()}
        | {f"{name}.bias": shape[:1] for name, shape in modules.items()}
    )


def packed(value, dtype):
    if dtype == "BF16":
        return struct.pack("<f", value)[2:]
    return struct.pack({"F32": "<f", "F16": "<e", "I32": "<f"}[dtype], value)


def write_tiny_bert(folder, dtype="F32", rename=str, **changes):
    """Every type holds the weights exactly."""
    rng = random.Random(1)
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, shape in shapes().items():
        centre = 1 if name.endswith("LayerNorm.weight") else 0
        count = shape[0] * (shape[1] if shape[1:] else 1)
        values = b"".join(packed(centre + rng.randint(-16, 16) / 64, dtype) for _ in range(count))
        offsets = [len(data), len(data) + len(values)]
        header[rename(name)] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        data += values
    text = json.dumps(header).encode()
    folder.mkdir(exist_ok=True)
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    (folder / "config.json").write_text(json.dumps(CONFIG | changes))
    (folder / "vocab.txt").write_text("".join(f"{token}\n" for token in TOKENS))
    return folder
