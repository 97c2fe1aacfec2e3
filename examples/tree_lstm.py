"""A binary Tree-LSTM (Tai, Socher and Manning, 2015) that labels every phrase of a parsed sentence.

python tree_lstm.py TREES OUT [STEPS]

Each line of TREES is such as "(3 (2 a) (4 gem))". It also runs under `mpirun` and `troupe run`.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from troupe import nn
from troupe.nn import Expr, linear, sigmoid, tanh

LABELS, SIZE, BATCH = 5, 128, 64


@dataclass(slots=True)
class Tree:
    label: int
    word: int  # Of a leaf.
    children: list["Tree"]  # None, or two.


def parse_tree(tokens: Iterator[str], words: nn.Vocabulary) -> Tree:
    """Reads on from just after an opening bracket."""
    tree = Tree(int(next(tokens)), 0, [])
    while (token := next(tokens)) != ")":
        if token == "(":
            tree.children.append(parse_tree(tokens, words))
        else:
            tree.word = words.add(token)
    return tree


def read_trees(file: Path, words: nn.Vocabulary) -> list[Tree]:
    lines = filter(str.strip, file.read_text(encoding="utf-8-sig").split("\n"))
    return [parse_tree(iter(re.findall(r"[()]|[^() ]+", line)[1:]), words) for line in lines]


class TreeLstm:
    def __init__(self, model: nn.Model, words: int) -> None:
        self.embedding = model.table("embedding", words, SIZE)
        self.leaf = model.matrix("leaf", 3 * SIZE, SIZE)
        self.join = model.matrix("join", 3 * SIZE, 2 * SIZE)
        self.bias = model.vector("bias", 3 * SIZE)
        self.forget_left = model.matrix("forget_left", SIZE, SIZE)
        self.forget_right = model.matrix("forget_right", SIZE, SIZE)
        self.forget_bias = model.vector("forget_bias", SIZE)
        self.output = model.matrix("output", LABELS, SIZE)

    def encode(self, graph: nn.Graph, tree: Tree, losses: list[Expr]) -> tuple[Expr, Expr]:
        """The state and the memory. It adds a loss for each phrase of the tree."""
        if not tree.children:
            word = graph.lookup(self.embedding, tree.word)
            i, o, u = nn.split(linear(word, self.leaf, self.bias), 3)
            c = sigmoid(i) * tanh(u)
        else:
            left_h, left_c = self.encode(graph, tree.children[0], losses)
            right_h, right_c = self.encode(graph, tree.children[1], losses)
            i, o, u = nn.split(linear(nn.concat([left_h, right_h]), self.join, self.bias), 3)
            keep_left = sigmoid(linear(left_h, self.forget_left, self.forget_bias))
            keep_right = sigmoid(linear(right_h, self.forget_right, self.forget_bias))
            c = keep_left * left_c + keep_right * right_c + sigmoid(i) * tanh(u)
        h = sigmoid(o) * tanh(c)
        losses.append(nn.softmax_cross_entropy(linear(h, self.output), tree.label))
        return h, c


def main(worker: nn.Worker) -> None:
    model = nn.Model(worker)
    words = model.vocabulary("words")
    trees = read_trees(Path(sys.argv[1]), words)
    network = TreeLstm(model, len(words))
    out, steps = Path(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else 400

    trainer = nn.Trainer(
        model, nn.Optimizer.adam(), checkpoints=out / "checkpoints", checkpoint_every_steps=100
    )
    while trainer.steps < steps:
        graph = nn.Graph(trainer)
        losses: list[Expr] = []
        for number in trainer.next_batch(len(trees), BATCH):
            network.encode(graph, trees[number], losses)
        result = trainer.step(losses)
        if worker.rank == 0 and (trainer.steps % 20 == 0 or trainer.steps == steps):
            print(f"step {trainer.steps}  loss {result.loss:.6f}", flush=True)
    model.save(out / "model")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    nn.run(main)
