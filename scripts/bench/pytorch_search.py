"""Batched beam search over the `g2p` model, by Troupe's rules with no length penalty."""

import json
import time
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from pytorch_models import G2p, Texts
from pytorch_workloads import load_model

END = 1
LONGEST, LONGEST_FOR_EACH_LETTER = 50, 2  # The defaults of decode.max_length and its ratio.


class Search:
    def __init__(self, model: G2p, beam: int) -> None:
        self.model, self.beam = model, beam
        # A sound's part of the gates is looked up, and the rest is a single product.
        cell, width = model.decoder.lstm, model.sounds.embedding_dim
        bias = cell.bias_ih + cell.bias_hh
        self.sound_gates = linear(model.sounds.weight, cell.weight_ih[:, :width], bias)
        self.state_weight = torch.cat([cell.weight_ih[:, width:], cell.weight_hh], 1).T.contiguous()

    def step(self, sounds: Tensor, fed_and_h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        gates = self.sound_gates.index_select(0, sounds).addmm_(fed_and_h, self.state_weight)
        i, f, g, o = gates.chunk(4, dim=1)
        c = c.mul_(f.sigmoid_()).addcmul_(i.sigmoid_(), g.tanh())
        return c.tanh().mul_(o.sigmoid_()), c

    def best_outputs(self, words: list[Tensor]) -> list[list[int]]:
        """The words come longest first. Each has one hypothesis at the start, and then `beam`.

        A score only falls, so a hypothesis that is behind a finished one can never win. A word
        leaves the batch when all of its hypotheses are.
        """
        count = len(words)
        texts, live = Texts(words, "cpu"), torch.arange(count)
        memory, is_pad = self.model.encode(texts, live)
        limits = LONGEST + LONGEST_FOR_EACH_LETTER * texts.lengths.flatten()
        shortest_limit, hidden = int(limits[-1]), memory.shape[2]
        fed_and_h, c = torch.zeros(count, 2 * hidden), torch.zeros(count, hidden)
        paths, scores = torch.full((count, 1), END), torch.zeros(count, 1)
        best_scores = torch.full((count,), -torch.inf)
        outputs: list[list[int]] = [[] for _ in words]

        while len(live):
            h, c = self.step(paths[:, -1], fed_and_h, c)
            fed = self.model.decoder.attend(h, memory, is_pad)
            totals = self.model.next(fed).log_softmax(1).view(*scores.shape, -1)
            totals += scores.unsqueeze(2)
            width, choices = totals.shape[1:]
            if (length := paths.shape[1] - 1) >= shortest_limit:
                must_end = (limits[live] <= length).view(-1, 1, 1)
                totals.masked_fill_(must_end & (torch.arange(choices) != END), -torch.inf)

            scores, chosen = totals.flatten(1).topk(self.beam)
            sounds = chosen % choices
            parents = chosen // choices + width * torch.arange(len(live)).unsqueeze(1)

            ended, place = scores.masked_fill(sounds != END, -torch.inf).max(1)
            better = (ended > best_scores).nonzero().flatten()
            finished = paths[parents[better, place[better]], 1:]
            for word, output in zip(live[better].tolist(), finished.tolist(), strict=True):
                outputs[word] = output
            best_scores = torch.maximum(best_scores, ended)
            scores.masked_fill_(sounds == END, -torch.inf)

            kept = (scores.amax(1) > best_scores).nonzero().flatten()
            if len(kept) < len(live):
                by_word = live, memory, is_pad, best_scores, scores, sounds, parents
                live, memory, is_pad, best_scores, scores, sounds, parents = (
                    tensor.index_select(0, kept) for tensor in by_word
                )
            rows = parents.flatten()
            fed_and_h, c = torch.cat([fed, h], 1).index_select(0, rows), c.index_select(0, rows)
            paths = torch.cat([paths.index_select(0, rows), sounds.view(-1, 1)], 1)
        return outputs


def pronounce(model: str, words: list[str], beam: int, batch: int) -> dict[str, Any]:
    """On one thread, in batches sorted by length. Loading the model is not timed."""
    torch.set_num_threads(1)
    network = load_model("g2p", Path(model, "weights.safetensors"), sparse=False, padded=False)
    assert isinstance(network, G2p)
    search = Search(network.requires_grad_(False), beam)
    vocabularies = json.loads(Path(model, "model.json").read_bytes())["vocabularies"]
    ids = {letter: number for number, letter in enumerate(vocabularies["word"])}

    start = time.perf_counter()
    order = sorted(range(len(words)), key=lambda word: -len(words[word]))
    answers = [""] * len(words)
    for first in range(0, len(order), batch):
        chosen = order[first : first + batch]
        letters = [torch.tensor([ids.get(letter, 0) for letter in words[word]]) for word in chosen]
        with torch.inference_mode():
            outputs = search.best_outputs(letters)
        for word, sounds in zip(chosen, outputs, strict=True):
            answers[word] = " ".join(vocabularies["phonemes"][sound] for sound in sounds)
    return {"answers": answers, "words_per_s": len(words) / (time.perf_counter() - start)}
