"""Finds PyTorch's fastest set-ups in brief tries, so that only those need to be timed at length."""

import itertools
from collections.abc import Callable
from dataclasses import replace

from peer import Setup

# The others have nothing to pad, or to sort.
RAGGED = ("classify", "tag", "crf", "g2p", "encoder", "finetune", "sasrec")
# The share of the leader's speed that a set-up needs after each try. The first try meets shapes
# for the first time, so it rules out little.
SHARES_TO_GO_ON = (0.6, 0.85, 1)


def orders_for(name: str) -> list[bool]:
    """Whether by length."""
    return [False, True] if name in RAGGED else [False]


def candidates_for(name: str) -> list[Setup]:
    """Without torch.compile. A dense gradient for the table of `sparse` would be a gigabyte.

    FBGEMM updates rows in the backward pass, before DDP could add up the ranks' gradients.
    """
    fused = [Setup(threads=threads, fused_by="FBGEMM") for threads in (1, 2)]
    return (fused if name == "sparse" else []) + [
        Setup(by_length, padded, sparse, threads=threads, ranks=ranks)
        for (threads, ranks), by_length, padded, sparse in itertools.product(
            [(1, 1), (2, 1), (1, 2)],
            orders_for(name),
            [False, True] if name in RAGGED else [False],
            [True] if name == "sparse" else [True, False],
        )
    ]


def is_worth_compiling(name: str, setup: Setup) -> bool:
    """`tag` has only its small softmax to compile, and packed pooling gets slower."""
    if name in ("encoder", "finetune"):
        return not setup.sparse
    return name in ("g2p", "lm", "sasrec") or (name in ("classify", "crf") and setup.padded)


def is_packed_on_one_thread(setup: Setup) -> bool:
    return setup.threads == setup.ranks == 1 and not setup.padded and not setup.by_length


class Scout:
    """It remembers its tries from one race to the next."""

    def __init__(self, try_out: Callable[[Setup], float]) -> None:
        self.try_out = try_out
        self.speeds: dict[Setup, list[float]] = {}

    def best_speed(self, setup: Setup) -> float:
        return max(self.speeds[setup])

    def race(self, setups: list[Setup]) -> Setup:
        for tries, share in enumerate(SHARES_TO_GO_ON, start=1):
            for setup in setups:
                speeds = self.speeds.setdefault(setup, [])
                if setup.compiled and not speeds:
                    self.try_out(setup)  # This one compiles.
                if len(speeds) < tries:
                    speeds.append(self.try_out(setup))
            bar = share * max(map(self.best_speed, setups))
            setups = [setup for setup in setups if self.best_speed(setup) >= bar]
            if len(setups) == 1:
                break
        return setups[0]

    def find_fastest(self, name: str, admits: Callable[[Setup], bool]) -> Setup:
        """Compiling is slow and gains little, so only the winner without it is tried with it."""
        winner = self.race(list(filter(admits, candidates_for(name))))
        if is_worth_compiling(name, winner):
            winner = self.race([winner, replace(winner, compiled=True)])
        return winner
