"""The `tree` workload in DyNet with autobatching, from Troupe's first weights. It prints JSON.

python dynet_tree.py TREES BATCH STEPS FIRST_WEIGHTS
"""

import json
import re
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dynet_config
import numpy as np

from tree_workload import EPSILON

dynet_config.set(autobatch=1, mem=1024)

import dynet as dy  # noqa: E402 (it reads the configuration as it is imported)

WARM_UP_STEPS = 5


@dataclass
class Tree:
    label: int
    word: int
    children: list["Tree"]


def parse_tree(tokens: Iterator[str], words: dict[str, int]) -> Tree:
    """Reads on from just after an opening bracket."""
    tree = Tree(int(next(tokens)), 0, [])
    while (token := next(tokens)) != ")":
        if token == "(":
            tree.children.append(parse_tree(tokens, words))
        else:
            tree.word = words[token]
    return tree


def read_weights(path: Path) -> dict[str, Any]:
    stored = path.read_bytes()
    start = 8 + int.from_bytes(stored[:8], "little")
    return {
        name: np.frombuffer(stored[start:][slice(*info["data_offsets"])], "<f4").reshape(
            info["shape"]
        )
        for name, info in json.loads(stored[8:start]).items()
        if name != "__metadata__"
    }


class TreeLstm:
    """As in DyNet's own benchmark, each gate has a matrix of its own."""

    def __init__(self, model: Any, weights: dict[str, Any]) -> None:
        def add(values: Any) -> Any:
            return model.parameters_from_numpy(values.copy())

        self.embedding = model.lookup_parameters_from_numpy(weights["embedding"].copy())
        self.leaf, self.join, self.bias = (
            [add(gate) for gate in np.split(weights[name], 3)] for name in ("leaf", "join", "bias")
        )
        self.forget = [add(weights["forget_left"]), add(weights["forget_right"])]
        self.forget_bias = add(weights["forget_bias"])
        self.output = add(weights["output"])

    def encode(self, tree: Tree, losses: list[Any]) -> tuple[Any, Any]:
        states = [self.encode(child, losses) for child in tree.children]
        x = dy.concatenate([h for h, _ in states]) if states else self.embedding[tree.word]
        i, o, u = (
            dy.affine_transform([bias, matrix, x])
            for bias, matrix in zip(self.bias, self.join if states else self.leaf, strict=True)
        )
        c = dy.cmult(dy.logistic(i), dy.tanh(u))
        for (child_h, child_c), matrix in zip(states, self.forget, strict=False):
            keep = dy.logistic(dy.affine_transform([self.forget_bias, matrix, child_h]))
            c += dy.cmult(keep, child_c)
        h = dy.cmult(dy.logistic(o), dy.tanh(c))
        losses.append(dy.pickneglogsoftmax(self.output * h, tree.label))
        return h, c


def main() -> None:
    file, batch, steps, folder = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4])
    tokens = json.loads((folder / "model.json").read_bytes())["vocabularies"]["words"]
    words = {word: number for number, word in enumerate(tokens)}
    trees = [
        parse_tree(iter(re.findall(r"[()]|[^() ]+", line)[1:]), words)
        for line in Path(file).read_text(encoding="utf-8").splitlines()[: batch * steps]
    ]
    model = dy.ParameterCollection()
    network = TreeLstm(model, read_weights(folder / "weights.safetensors"))
    trainer = dy.AdamTrainer(model, 0.001, eps=EPSILON)
    trainer.set_clip_threshold(-1)

    means, seconds, building_seconds = [], 0.0, 0.0
    for step in range(steps):
        if step == WARM_UP_STEPS:
            seconds = building_seconds = 0.0
        start = time.perf_counter()
        dy.renew_cg()
        losses: list[Any] = []
        for tree in trees[step * batch : (step + 1) * batch]:
            network.encode(tree, losses)
        mean = dy.esum(losses) / len(losses)
        building_seconds += time.perf_counter() - start
        means.append(mean.value())
        mean.backward()
        trainer.update()
        seconds += time.perf_counter() - start
    times = {"seconds": seconds, "building_seconds": building_seconds}
    print(json.dumps({"steps": steps - WARM_UP_STEPS, "losses": means, **times}))


if __name__ == "__main__":
    main()
