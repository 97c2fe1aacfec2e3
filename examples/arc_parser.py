"""An arc-hybrid dependency parser over a BiLSTM (Kiperwasser and Goldberg, 2016), without labels.

python arc_parser.py TRAIN.conllu DEV.conllu [STEPS]

It prints the share of the dev set's words that get the right head.
"""

import sys
from dataclasses import dataclass, field
from pathlib import Path

from troupe import nn
from troupe.nn import Expr

SHIFT, LEFT, RIGHT = range(3)
SIZE, BATCH = 64, 32


@dataclass
class Sentence:
    """Its last position is the root."""

    words: list[str]
    tags: list[str]
    heads: list[int]


def read_sentences(file: Path) -> list[Sentence]:
    sentences = []
    for block in file.read_text(encoding="utf-8-sig").split("\n\n"):
        rows = [row for line in block.split("\n") if (row := line.split("\t"))[0].isdigit()]
        heads = [(int(row[6]) - 1) % (len(rows) + 1) for row in rows]
        words, tags = ([row[cell].lower() for row in rows] + ["<root>"] for cell in (1, 3))
        if rows:
            sentences.append(Sentence(words, tags, heads))
    return sentences


@dataclass
class Parse:
    """The buffer is the positions from `front` on."""

    states: list[Expr]
    front: int = 0
    stack: list[int] = field(default_factory=list)
    heads: dict[int, int] = field(default_factory=dict)

    def legal_moves(self) -> list[int]:
        is_legal = (self.front < len(self.states) - 1, len(self.stack) > 0, len(self.stack) > 1)
        return [move for move in (SHIFT, LEFT, RIGHT) if is_legal[move]]

    def right_move(self, heads: list[int]) -> int:
        """Arcs that cross cannot be built, and then it takes any legal move."""
        if self.stack and self.stack[-1] not in heads[self.front :]:
            if heads[self.stack[-1]] == self.front:
                return LEFT
            if [heads[self.stack[-1]]] == self.stack[-2:-1]:
                return RIGHT
        return self.legal_moves()[0]

    def take(self, move: int) -> None:
        if move == SHIFT:
            self.stack.append(self.front)
            self.front += 1
        else:
            word = self.stack.pop()
            self.heads[word] = self.front if move == LEFT else self.stack[-1]


class Parser:
    def __init__(self, model: nn.Model, sentences: list[Sentence]) -> None:
        self.tokens = model.vocabulary("tokens")
        for token in ["<unk>", *(t for one in sentences for t in one.words + one.tags)]:
            self.tokens.add(token)
        self.embedding = model.table("embedding", len(self.tokens), SIZE)
        self.forward = nn.Cell(model, "forward", 2 * SIZE, SIZE)
        self.backward = nn.Cell(model, "backward", 2 * SIZE, SIZE)
        self.nothing = model.vector("nothing", 2 * SIZE)
        self.hidden = model.matrix("hidden", 2 * SIZE, 8 * SIZE)
        self.output = model.matrix("output", 3, 2 * SIZE)

    def start(self, graph: nn.Graph, sentence: Sentence) -> Parse:
        words, tags = (
            graph.lookup(self.embedding, [self.tokens.find(token) or 0 for token in tokens])
            for tokens in (sentence.words, sentence.tags)
        )
        rows = nn.dropout(nn.concat([words, tags]), 0.3)
        inputs = [rows[at] for at in range(len(sentence.words))]
        both = zip(self.forward.run(inputs), self.backward.run(inputs, reverse=True), strict=True)
        return Parse([nn.concat(pair) for pair in both])

    def scores(self, graph: nn.Graph, parse: Parse) -> Expr:
        seen = [parse.states[at] for at in [*parse.stack[-3:], parse.front]]
        padding = [graph.parameter(self.nothing)] * (4 - len(seen))
        return nn.linear(nn.tanh(nn.linear(nn.concat(padding + seen), self.hidden)), self.output)

    def losses(self, graph: nn.Graph, sentence: Sentence) -> list[Expr]:
        parse, losses = self.start(graph, sentence), []
        while parse.legal_moves():
            move = parse.right_move(sentence.heads)
            losses.append(nn.softmax_cross_entropy(self.scores(graph, parse), move))
            parse.take(move)
        return losses

    def parse_all(self, graph: nn.Graph, sentences: list[Sentence]) -> list[Parse]:
        """The sentences move together, so reading their scores runs one batch."""
        parses = [self.start(graph, sentence) for sentence in sentences]
        while live := [parse for parse in parses if parse.legal_moves()]:
            scores = nn.stack([self.scores(graph, parse) for parse in live]).numpy()
            for parse, own in zip(live, scores, strict=True):
                parse.take(max(parse.legal_moves(), key=own.__getitem__))
        return parses


def main(worker: nn.Worker) -> None:
    train, dev = (read_sentences(Path(file)) for file in sys.argv[1:3])
    model = nn.Model(worker)
    parser = Parser(model, train)
    trainer = nn.Trainer(model, nn.Optimizer.adam(0.003), clip_norm=5)
    while trainer.steps < (int(sys.argv[3]) if len(sys.argv) > 3 else 1000):
        graph, losses = nn.Graph(trainer), []
        for number in trainer.next_batch(len(train), BATCH):
            graph.begin_example(number)
            losses += parser.losses(graph, train[number])
        trainer.step(losses)

    mine = dev[worker.rank :: worker.ranks]
    right = 0
    for first in range(0, len(mine), BATCH):
        some = mine[first : first + BATCH]
        for sentence, parse in zip(some, parser.parse_all(nn.Graph(model), some), strict=True):
            right += sum(parse.heads[word] == head for word, head in enumerate(sentence.heads))
    share = worker.sum(right) / sum(len(sentence.heads) for sentence in dev)
    if worker.rank == 0:
        print(f"unlabelled attachment score {share:.4f}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    nn.run(main)
