"""A plain No-U-Turn sampler, with multinomial weights and the U-turn test on the momentum sum."""

import math
from typing import NamedTuple

from hmc_conformance.catalogue.plain import Array, Chain, Point
from hmc_spec.claims import ClaimName


class Tree(NamedTuple):
    """A stretch of trajectory. It grows from `outer`, and its momenta point forwards in time."""

    inner: Point
    outer: Point
    momentum_sum: Array
    weight: float
    pick: Point


def join(old: Tree, new: Tree, pick: Point) -> Tree:
    total = old.momentum_sum + new.momentum_sum
    return Tree(old.inner, new.outer, total, old.weight + new.weight, pick)


class NUTS(Chain):
    claim: ClaimName = "nuts"
    max_depth = 10
    max_energy_error = 1000.0

    def transition(self, last: Point) -> Point:
        tree = self.seed(self.refresh(last))
        self.sign = 1
        for depth in range(self.max_depth):
            sign = self.direction(depth)
            if sign != self.sign:
                tree = tree._replace(inner=tree.outer, outer=tree.inner)
                self.sign = sign
            new = self.build(tree.outer, depth)
            if new is None:
                break
            stops = self.stops(tree, new)
            tree = join(tree, new, self.pick(tree, new))
            if stops:
                break
        return tree.pick

    def seed(self, start: Point) -> Tree:
        self.level = self.energy(start)
        return Tree(start, start, start.p, 1.0, start)

    def direction(self, depth: int) -> int:
        return 1 if self.rng.random() < 0.5 else -1

    def build(self, edge: Point, depth: int) -> Tree | None:
        """The 2^depth points beyond `edge`, or None if they diverge or turn."""
        if depth == 0:
            return self.leaf(self.leapfrog(edge, self.sign * self.step_size, 1))
        old = self.build(edge, depth - 1)
        new = old and self.build(old.outer, depth - 1)
        if old is None or new is None or self.subtree_stops(edge, old, new):
            return None
        return join(old, new, self.subtree_pick(old, new))

    def leaf(self, point: Point) -> Tree | None:
        error = self.energy(point) - self.level
        # The test is written this way round so that NaN diverges.
        if not error < self.max_energy_error:
            return None
        return Tree(point, point, point.p, self.weight(error), point)

    def weight(self, energy_error: float) -> float:
        # The exponent is capped so that it cannot overflow.
        return math.exp(min(-energy_error, 600))

    def pick(self, old: Tree, new: Tree) -> Point:
        """Favours the new half."""
        return new.pick if self.rng.random() * old.weight < new.weight else old.pick

    def subtree_pick(self, old: Tree, new: Tree) -> Point:
        return new.pick if self.rng.random() * (old.weight + new.weight) < new.weight else old.pick

    def stops(self, old: Tree, new: Tree) -> bool:
        return self.turned(old.momentum_sum + new.momentum_sum, old.inner, new.outer)

    def subtree_stops(self, edge: Point, old: Tree, new: Tree) -> bool:
        return self.stops(old, new)

    def turned(self, momentum_sum: Array, inner: Point, outer: Point) -> bool:
        heading = self.velocity(momentum_sum)
        return bool(heading @ inner.p <= 0 or heading @ outer.p <= 0)
