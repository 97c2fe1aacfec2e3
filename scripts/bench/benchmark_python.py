"""Times the Python package beside its peers, in turns, on one thread.

Run it with a Python that has the package, onnxruntime, pandas, sentence-transformers and dyNET38.
It exits with 1 if a ratio misses its target.
"""

import argparse
import csv
import gzip
import json
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")

import numpy as np
import onnxruntime
import pandas as pd
import troupe
from huggingface_hub import hf_hub_download

from runs import ROOT, Ratio, compare_losses, measure, on_one_core, output_of, print_table, report
from tree_workload import EPSILON, TreeWorkload

MINILM, MINILM_IN_ONNX = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
BATCHES = (8, 16, 32, 64, 128)
QUIET: dict[str, Any] = {"threads": 1, "device": "cpu", "verbose": False, "overwrite": True}


def seconds_for(work: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def lone_session(file: Path | str) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(str(file), options)


def sentiments(data: Path) -> Any:
    lines = gzip.decompress((data / "sst2/train.txt.gz").read_bytes()).decode().splitlines()
    return pd.DataFrame([line.split(" ", 1) for line in lines], columns=["label", "text"])


def request_ratio(
    config: str, split: Callable[[str], list[str]], frame: Any, scratch: Path, rounds: int
) -> float:
    run = troupe.train(config, train=frame, out=scratch / "small", **QUIET)
    file = scratch / "small.onnx"
    export = ["export", run.folder / "model", "--format", "onnx", "--out", file]
    output_of(sys.executable, "-m", "troupe", *map(str, export))
    model, session = troupe.load(run.folder / "model", threads=1, device="cpu"), lone_session(file)
    stored = session.get_modelmeta().custom_metadata_map
    labels, tokens = json.loads(stored["labels"]), json.loads(stored["vocabularies"])["text"]
    ids = {token: number for number, token in enumerate(tokens)}

    def ours(text: str) -> str:
        return str(model.predict([text])[0]["labels"][0])

    def theirs(text: str) -> str:
        words = [ids.get(word, 0) for word in split(text)]
        inputs = {"text": np.array([words]), "text_lengths": np.array([len(words)])}
        return str(labels[session.run(None, inputs)[0].argmax()])

    texts = [text for text in frame.text[:1000] if text.isascii()]
    if sum(ours(text) != theirs(text) for text in texts) > 0:
        sys.exit("the two do not give the same labels")
    times: dict[str, list[float]] = {"Troupe": [], "ONNX Runtime": []}
    for _ in range(rounds):
        for own, ask in zip(times.values(), (ours, theirs), strict=True):
            own += [1e6 * seconds_for(ask, text) for text in texts]
    rows = [
        [name, *(f"{t:.0f}" for t in np.percentile(own, [50, 99]))] for name, own in times.items()
    ]
    print_table([f"One request to `{config}`", "Median, µs", "99th percentile"], rows)
    return statistics.median(times["Troupe"]) / statistics.median(times["ONNX Runtime"])


def time_requests(data: Path, scratch: Path, rounds: int) -> list[Ratio]:
    """The quick start's classifier, and the larger one of `classify`."""
    frame, pieces = sentiments(data), re.compile(r"[^\W_]+|\S")
    small = request_ratio(
        "quickstart", lambda text: pieces.findall(text.lower()), frame, scratch, rounds
    )
    large = request_ratio("bench/classify", str.split, frame, scratch, rounds)
    return [
        Ratio("A request's time, against ONNX Runtime", small, at_most=0.5),
        Ratio("The same with the model of `classify`", large),
    ]


def onnx_encoder() -> Callable[[Sequence[str], int], Any]:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM_IN_ONNX, "tokenizer.json"))
    tokenizer.no_padding()
    session = lone_session(hf_hub_download(MINILM_IN_ONNX, "onnx/model.onnx"))

    def encode(texts: Sequence[str], batch: int) -> Any:
        pieces = [one.ids for one in tokenizer.encode_batch(texts)]
        order = np.argsort([len(one) for one in pieces])
        vectors = np.empty((len(texts), 384), np.float32)
        for first in range(0, len(texts), batch):
            some = order[first : first + batch]
            ids = np.zeros((len(some), len(pieces[some[-1]])), np.int64)
            for row, number in zip(ids, some, strict=True):
                row[: len(pieces[number])] = pieces[number]
            mask = (ids > 0).astype(np.int64)
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            rows = session.run(None, inputs)[0]
            vectors[some] = np.einsum("btd,bt->bd", rows, np.float32(mask)) / mask.sum(1)[:, None]
        return vectors

    return encode


def time_vectors(data: Path, scratch: Path, rounds: int) -> list[Ratio]:
    from sentence_transformers import SentenceTransformer

    with gzip.open(data / "stsb/test.csv.gz", "rt", encoding="utf-8") as pairs:
        texts = [text for row in csv.reader(pairs) for text in row[:2]]
    options = {"pretrained": MINILM, "set": {"train.max_steps": 0}, **QUIET}
    run = troupe.train("finetune_classify", train=["a b", "c d"], out=scratch / "bert", **options)
    model = troupe.load(run.folder / "model", threads=1, device="cpu")
    sentences = SentenceTransformer(MINILM, device="cpu")
    peers = {
        "sentence-transformers": lambda some, batch: sentences.encode(some, batch_size=batch),
        "ONNX Runtime, sorted": onnx_encoder(),
    }

    def directions(vectors: Any) -> Any:
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def speed_of(encode: Callable[..., Any], argument: Any) -> Callable[[], float]:
        return lambda: len(texts) / seconds_for(encode, texts, argument)

    setups = {"Troupe, sentences": speed_of(model.outputs, "pooled")}
    sample = texts[::6]
    for name, encode in peers.items():
        gap = directions(model.outputs(sample, "pooled")) - directions(encode(sample, 32))
        if abs(gap).max() > 1e-4:
            sys.exit(f"{name} does not give the same vectors")
        batch = max(BATCHES, key=lambda size: speed_of(encode, size)())
        setups[f"{name}, in batches of {batch}"] = speed_of(encode, batch)
    ours, of_torch, of_onnx = measure(rounds, setups).values()
    return [
        Ratio("Sentence vectors, over sentence-transformers", ours / of_torch, at_least=1.3),
        Ratio("Sentence vectors, over ONNX Runtime", ours / of_onnx, at_least=1.1),
    ]


def time_trees(data: Path, scratch: Path, rounds: int) -> list[Ratio]:
    sys.path.append(str(ROOT / "examples"))
    from tree_lstm import BATCH, TreeLstm, read_trees

    workload, steps, warm_up = TreeWorkload(data, scratch), 35, 5
    losses: list[float] = []

    def train() -> float:
        model = troupe.nn.Model()
        words = model.vocabulary("words")
        trees = read_trees(workload.trees, words)
        network = TreeLstm(model, len(words))
        model.save(workload.first_weights)
        trainer = troupe.nn.Trainer(model, troupe.nn.Optimizer.adam(epsilon=EPSILON))

        def step(first: int) -> None:
            graph, terms = troupe.nn.Graph(trainer), []  # type: ignore[var-annotated]
            for tree in trees[first : first + BATCH]:
                network.encode(graph, tree, terms)
            losses.append(trainer.step(terms).loss)

        times = [seconds_for(step, number * BATCH) for number in range(steps)][warm_up:]
        return float(BATCH * len(times) / sum(times))

    def train_peer() -> float:
        run = workload.run_peer(BATCH, steps)
        return float(BATCH * run["steps"] / run["seconds"])

    train()
    compare_losses("Troupe and DyNet", losses[:10], workload.run_peer(BATCH, 10)["losses"])
    ours, theirs = measure(rounds, {"Troupe, trees": train, "DyNet, trees": train_peer}).values()
    return [Ratio("The Tree-LSTM, over DyNet", ours / theirs, at_least=1.8)]


def time_frames(data: Path, scratch: Path, rounds: int) -> list[Ratio]:
    """Whole calls. The frame is written and encoded in each, and the file is in the cache."""
    frame = pd.concat([sentiments(data)] * 20)
    frame.to_parquet(file := scratch / "train.parquet")

    def train(source: Any, cache: Path) -> float:
        options = {"train": source, "set": {"train.epochs": 1, "data.cache": cache}, **QUIET}
        out = scratch / "frames"
        return len(frame) / seconds_for(lambda: troupe.train("bench/classify", out=out, **options))

    train(file, scratch / "cache")
    setups = {
        "From a frame, examples": lambda: train(frame, Path(tempfile.mkdtemp(dir=scratch))),
        "From a prepared file, examples": lambda: train(file, scratch / "cache"),
    }
    of_frame, of_file = measure(rounds, setups).values()
    return [Ratio("Training from a frame, against a file", of_frame / of_file, at_least=0.95)]


PARTS = {
    "requests": time_requests,
    "vectors": time_vectors,
    "trees": time_trees,
    "frames": time_frames,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--data", type=Path, default=ROOT / "data", help="it holds sst2/ and stsb/")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    ratios = []
    with tempfile.TemporaryDirectory() as scratch, on_one_core():
        for name in arguments.only:
            ratios += PARTS[name](arguments.data, Path(scratch), arguments.rounds)
    return report(*ratios)


if __name__ == "__main__":
    sys.exit(main())
