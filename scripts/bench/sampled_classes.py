"""The classes that a sampled softmax draws, as in core/base/random.h and core/ops/sampling.cc."""

import math
from functools import reduce

SEED = 1
# The XXH3 hashes of the names "noise" and "sampled classes".
NOISE, SAMPLED_CLASSES = 0x74AC862BE52AEE0C, 0x7489EA1E5900F72C
ALL_BITS = (1 << 64) - 1


def mix(x: int) -> int:
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & ALL_BITS
    x = (x ^ x >> 27) * 0x94D049BB133111EB & ALL_BITS
    return x ^ x >> 31


def descend(key: int, counter: int) -> int:
    return mix(key ^ mix((counter + 0x9E3779B97F4A7C15) & ALL_BITS))


def draw_classes(count: int, classes: int, step: int) -> list[int]:
    """By Zipf's law, with the default seed. The first step is 1."""
    key = reduce(descend, (NOISE, step, SAMPLED_CLASSES), SEED)
    draws = ((descend(key, at) >> 11) * 2.0**-53 for at in range(count))
    return [min(int(math.expm1(draw * math.log1p(classes))), classes - 1) for draw in draws]


def chance_of(drawn: int, classes: int) -> float:
    return math.log1p(1 / (drawn + 1)) / math.log1p(classes)
