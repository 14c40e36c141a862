"""NUTS on one closed leapfrog orbit, in exact fractions. The counterexamples on trees run on it.

Point i has the weight exp(-H) = WEIGHTS[i mod 8]. The orbit turns round between points 0 and 1.
"""

from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import numpy as np

WEIGHTS = np.array([Fraction(weight) for weight in (1, 2, 4, 3, 1, 5, 2, 1)])
MAX_SIZE = 8
HALF = Fraction(1, 2)


def has_turned(tree: range) -> bool:
    return any(i % len(WEIGHTS) == 0 for i in tree[:-1])


def weights(tree: range) -> Any:
    """The weight that the tree gives to each point of the orbit."""
    return WEIGHTS * np.bincount(np.array(tree) % len(WEIGHTS), minlength=len(WEIGHTS)).tolist()


def bias(
    *,
    forward: Fraction = HALF,
    is_discarded: Callable[[range], bool] = has_turned,
    jump: Callable[[Any, Any], Any] = lambda old, new: new / (old + new),
) -> float:
    """The total variation distance between π and πP. It is exactly 0 for a valid sampler.

    A tree doubles forwards with probability `forward`. Unless the new half `is_discarded`, the draw
    moves into it with probability `jump(weight of the old half, weight of the new)`.
    """

    def endings(tree: range, draw: Any, chance: Fraction) -> Iterator[Any]:
        if has_turned(tree) or len(tree) == MAX_SIZE:
            yield draw * chance
            return
        for start, odds in [(tree.stop, forward), (tree.start - len(tree), 1 - forward)]:
            half = range(start, start + len(tree))
            if is_discarded(half):
                yield draw * chance * odds
                continue
            new = weights(half)
            moves = jump(sum(weights(tree)), sum(new))
            doubled = range(min(tree.start, half.start), max(tree.stop, half.stop))
            yield from endings(doubled, draw * (1 - moves) + new / sum(new) * moves, chance * odds)

    target = WEIGHTS / sum(WEIGHTS)
    starts = [(range(i, i + 1), chance) for i, chance in enumerate(target)]
    after = sum(sum(endings(tree, weights(tree) / WEIGHTS, chance)) for tree, chance in starts)
    return float(sum(abs(after - target)) / 2)
