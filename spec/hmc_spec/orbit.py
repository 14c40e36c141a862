"""The reference's NUTS on one closed orbit, in fractions. The counterexamples on trees run on it.

Point i has the weight exp(-H) = WEIGHTS[i mod 8]. The orbit turns round between points 0 and 1.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from hmc_reference import nuts

WEIGHTS = np.array([Fraction(weight) for weight in (1, 2, 4, 3, 1, 5, 2, 1)])
# A tree doubles at most this many times.
MAX_DEPTH = 3


def has_turned(tree: range) -> bool:
    return any(i % len(WEIGHTS) == 0 for i in tree[:-1])


class _SeenFrom(NamedTuple):
    """The orbit, with its points numbered from `start`."""

    start: int
    discards: Callable[[range], bool]

    def weight(self, i: int) -> Any:
        return WEIGHTS[(self.start + i) % len(WEIGHTS)]

    def has_turned(self, block: range) -> bool:
        return has_turned(self._placed(block))

    def is_discarded(self, block: range) -> bool:
        return self.discards(self._placed(block))

    def _placed(self, block: range) -> range:
        return range(self.start + block.start, self.start + block.stop)


def bias(
    *,
    forward: Fraction = nuts.FAIR,
    is_discarded: Callable[[range], bool] = has_turned,
    jump: Callable[[Any, Any], Any] = nuts.in_proportion,
) -> float:
    """The total variation distance between π and πP. It is exactly 0 for a valid sampler.

    A tree doubles forwards with probability `forward`. Unless the new half `is_discarded`, the draw
    moves into it with probability `jump(weight of the old half, weight of the new)`.
    """
    target = WEIGHTS / sum(WEIGHTS)
    selection = nuts.Selection(nuts.multinomial, jump)
    after = 0 * target
    for start, share in enumerate(target):
        orbit = _SeenFrom(start, is_discarded)
        for step, chance in nuts.distribution(orbit, selection, MAX_DEPTH, forward).items():
            after[(start + step) % len(WEIGHTS)] += share * chance
    return float(sum(abs(after - target)) / 2)
