"""The No-U-Turn sampler, as the exact odds of each point of an orbit.

The orbit's points are numbered by the integers, with the start at 0. A block of them is a range.
A tree is a tuple of blocks: the start, and then each doubling that was kept.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import cache
from itertools import pairwise, product
from math import prod
from typing import NamedTuple, Protocol

from hmc_reference import leapfrog
from hmc_reference.arithmetic import Scalar, Vector
from hmc_reference.leapfrog import System
from hmc_reference.uturn import Point, StopRule

type Tree = tuple[range, ...]
type ByPoint = dict[int, Scalar]

FAIR = Fraction(1, 2)


class Orbit(Protocol):
    """All that the sampler asks about an orbit. Any multiple of exp(-H) will do as the weight."""

    def weight(self, i: int) -> Scalar: ...
    def has_turned(self, block: range) -> bool: ...
    def is_discarded(self, block: range) -> bool: ...


class LeapfrogOrbit:
    """The points Ψⁱ(q, p), computed as they are asked for."""

    def __init__(self, system: System, q: Vector, p: Vector, rule: StopRule) -> None:
        self.system = replace(system, num_steps=1)
        self.rule = rule
        self._points = {0: Point(q, p)}
        self.energy = cache(self._energy)
        self.has_turned = cache(self._has_turned)
        self.is_discarded = cache(self._is_discarded)
        if self.is_discarded(range(1)):
            raise ValueError("the energy at the start is not finite")

    def __getitem__(self, i: int) -> Point:
        sign = 1 if i > 0 else -1
        if i not in self._points:
            for j in range(sign, i + sign, sign):
                if j not in self._points:
                    self._points[j] = self._step(self._points[j - sign], sign)
        return self._points[i]

    def weight(self, i: int) -> Scalar:
        return self.system.arithmetic.function("exp")(self.energy(0) - self.energy(i))

    def _step(self, point: Point, sign: int) -> Point:
        """Ψ, or its inverse R∘Ψ∘R."""
        q, p = leapfrog.integrate(self.system, point.q, point.p * sign)
        return Point(q, p * sign)

    def _energy(self, i: int) -> Scalar:
        return leapfrog.energy(self.system, *self[i])

    def _has_turned(self, block: range) -> bool:
        return self.rule(self.system, [self[i] for i in block])

    def _is_discarded(self, block: range) -> bool:
        """It or one of its subtrees has turned, or it holds a point whose energy is not finite."""
        if len(block) == 1:
            return not self.system.arithmetic.isfinite(self.energy(block[0]))
        half = len(block) // 2
        return any(map(self.is_discarded, (block[:half], block[half:]))) or self.has_turned(block)


def grow(orbit: Orbit, directions: Iterable[int]) -> Tree:
    """Double forwards for +1 and backwards for -1, until a U-turn or the end of the directions."""
    whole = range(1)
    tree = [whole]
    for direction in directions:
        shift = direction * len(whole)
        new = range(whole.start + shift, whole.stop + shift)
        if orbit.is_discarded(new):
            break
        tree.append(new)
        whole = range(min(whole.start, new.start), max(whole.stop, new.stop))
        if orbit.has_turned(whole):
            break
    return tuple(tree)


def multinomial(weights: ByPoint) -> Iterator[tuple[Scalar, ByPoint]]:
    """Each point counts for its weight."""
    yield 1, weights


def sliced(weights: ByPoint) -> Iterator[tuple[Scalar, ByPoint]]:
    """A level is uniform below the start's weight. The points above it count equally."""
    start = weights[0]
    for low, high in pairwise(sorted({0, *(min(weight, start) for weight in weights.values())})):
        yield (high - low) / start, {i: start if w >= high else 0 for i, w in weights.items()}


def in_proportion(old: Scalar, new: Scalar) -> Scalar:
    return new / (old + new)


def favouring_new(old: Scalar, new: Scalar) -> Scalar:
    return min(1, new / old)


class Selection(NamedTuple):
    """`cases` gives each way to count the points, with its chance.

    `jump` is the chance to move into a new half, from the counts of the old half and the new.
    """

    cases: Callable[[ByPoint], Iterable[tuple[Scalar, ByPoint]]]
    jump: Callable[[Scalar, Scalar], Scalar]


SELECTIONS = {
    "multinomial-uniform": Selection(multinomial, in_proportion),
    "multinomial-progressive": Selection(multinomial, favouring_new),
    "slice-uniform": Selection(sliced, in_proportion),
    "slice-progressive": Selection(sliced, favouring_new),
}


def odds(orbit: Orbit, tree: Tree, selection: Selection) -> ByPoint:
    """The chance that each point of the tree is the draw."""
    weights = {i: orbit.weight(i) for block in tree for i in block}
    return _mixture(
        (chance, _draw(tree, counts, selection.jump)) for chance, counts in selection.cases(weights)
    )


def _draw(tree: Tree, counts: ByPoint, jump: Callable[[Scalar, Scalar], Scalar]) -> ByPoint:
    """At each doubling the draw may jump into the new half, where it falls by count."""
    old = counts[0]
    # The quotient is 1, in the number type.
    draw = {0: old / old}
    for half in tree[1:]:
        new = sum(counts[i] for i in half)
        jumps = jump(old, new)
        draw = {i: chance * (1 - jumps) for i, chance in draw.items()}
        draw |= {i: jumps * counts[i] / new if new else 0 for i in half}
        old = old + new
    return draw


def trees(orbit: Orbit, max_depth: int, forward: Scalar = FAIR) -> dict[Tree, Scalar]:
    """The chance of each tree, if each doubling goes forwards with probability `forward`."""
    coin = {1: forward, -1: 1 - forward}
    chances = defaultdict[Tree, Scalar](int)
    for directions in product(coin, repeat=max_depth):
        chances[grow(orbit, directions)] += prod(coin[direction] for direction in directions)
    return chances


def distribution(
    orbit: Orbit, selection: Selection, max_depth: int, forward: Scalar = FAIR
) -> ByPoint:
    """The chance that each point of the orbit is the next state, over all trees."""
    return _mixture(
        (chance, odds(orbit, tree, selection))
        for tree, chance in trees(orbit, max_depth, forward).items()
    )


def _mixture(parts: Iterable[tuple[Scalar, Mapping[int, Scalar]]]) -> ByPoint:
    total: ByPoint = defaultdict(int)
    for share, chances in parts:
        for i, chance in chances.items():
            total[i] += chance * share
    return dict(sorted(total.items()))
