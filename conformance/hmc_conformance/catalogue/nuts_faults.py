"""Faults of tree building and selection: first those that shipped, and then others."""

import math

import numpy as np

from hmc_conformance.catalogue.entry import entry
from hmc_conformance.catalogue.nuts import NUTS, Tree, join
from hmc_conformance.catalogue.nuts_variants import (
    NutsCrossChecks,
    NutsOriginal,
    NutsSlice,
    NutsSpan,
)
from hmc_conformance.catalogue.plain import Array, Point


@entry("biased", "u-turn-rule")
class NutsEarlyTurnTest(NUTS):
    """A subtree's U-turn test starts one point early. Stan 2.10 to 2.13, issue 2178."""

    def subtree_stops(self, edge: Point, old: Tree, new: Tree) -> bool:
        return self.turned(old.momentum_sum + new.momentum_sum, edge, new.outer)


@entry("biased", "u-turn-rule")
class NutsAliasedSum(NutsCrossChecks):
    """The old tree's momentum sum is updated in place before the cross checks.

    PyMC3 3.8 to PyMC 4.0.1, and littlemcmc 0.2.2.
    """

    def stops(self, old: Tree, new: Tree) -> bool:
        total = old.momentum_sum + new.momentum_sum
        aliased = old._replace(momentum_sum=total)
        return self.turned(total, old.inner, new.outer) or self.crossed(aliased, new)

    def subtree_stops(self, edge: Point, old: Tree, new: Tree) -> bool:
        return super().stops(old, new)


@entry("biased", "one-way-window", "tree-pick", "tree-direction")
class NutsForwardPickThenAccept(NUTS):
    """A multinomial pick from L forward steps, and then an accept step. AdvancedHMC.jl PR 199."""

    def transition(self, last: Point) -> Point:
        start = self.refresh(last)
        tree = self.seed(start)
        self.sign = 1
        for _ in range(self.num_steps):
            new = self.build(tree.outer, 0)
            if new is None:
                break
            tree = join(tree, new, self.subtree_pick(tree, new))
        accepted = self.rng.exponential() > self.energy(tree.pick) - self.level
        return tree.pick if accepted else start


@entry("biased", "tree-weights")
class NutsBooleanCounts(NutsOriginal):
    """Leaf counts are NumPy booleans, so 1 + 1 = 1. pgmpy 0.1.26."""

    def weight(self, energy_error: float) -> float:
        return np.bool_(energy_error <= 0)  # type: ignore[return-value]


@entry("biased", "tree-direction")
class NutsForwardOnly(NUTS):
    """Always doubles forwards in time."""

    def direction(self, depth: int) -> int:
        return 1


@entry("biased", "tree-direction")
class NutsStickyDirection(NUTS):
    """Keeps the last direction three times in four."""

    def direction(self, depth: int) -> int:
        kept = self.rng.random() < (0.75 if depth else 0.5)
        return self.sign if kept else -self.sign


@entry("biased", "subtree-unchecked")
class NutsNoSubtreeTests(NUTS):
    """Tests only the whole tree for a U-turn."""

    def subtree_stops(self, edge: Point, old: Tree, new: Tree) -> bool:
        return False


@entry("biased", "u-turn-rule")
class NutsOneEndTested(NUTS):
    """Tests for a U-turn only at the end that has just grown."""

    def turned(self, momentum_sum: Array, inner: Point, outer: Point) -> bool:
        return super().turned(momentum_sum, outer, outer)


@entry("biased", "u-turn-rule")
class NutsSumOmitsStart(NUTS):
    """The momentum sum starts from zero."""

    def seed(self, start: Point) -> Tree:
        return super().seed(start)._replace(momentum_sum=np.zeros_like(start.p))


@entry("biased", "tree-pick")
class NutsFavourInSubtrees(NUTS):
    """Favours the new half inside subtrees too."""

    def subtree_pick(self, old: Tree, new: Tree) -> Point:
        return self.pick(old, new)


@entry("biased", "tree-pick")
class NutsAlwaysNewHalf(NUTS):
    """Takes each new half's pick, whatever its weight."""

    def pick(self, old: Tree, new: Tree) -> Point:
        return new.pick


@entry("biased", "tree-weights", "wrong-energy")
class NutsTemperedWeights(NUTS):
    """Weighs each point by exp(-H/2)."""

    def weight(self, energy_error: float) -> float:
        return super().weight(energy_error / 2)


@entry("biased", "tree-weights")
class NutsCappedWeights(NUTS):
    """Weighs each point by its acceptance probability, min(1, exp(-ΔH))."""

    def weight(self, energy_error: float) -> float:
        return math.exp(min(0.0, -energy_error))


@entry("biased", "tree-weights")
class NutsSliceAndWeights(NutsSlice):
    """Draws a slice, and weighs the points in it by exp(-H) as well."""

    def weight(self, energy_error: float) -> float:
        return super().weight(energy_error) * NUTS.weight(self, energy_error)


@entry("biased", "momentum-scale")
class NutsHotMomentum(NUTS):
    """The momentum's scale is 5% too large."""

    def momentum(self) -> Array:
        return 1.05 * super().momentum()


@entry("biased", "subtree-unchecked")
class NutsPicksFromTurnedSubtree(NUTS):
    """Draws from a new half before it looks at whether that half has turned."""

    def seed(self, start: Point) -> Tree:
        self.has_turned = False
        return super().seed(start)

    def build(self, edge: Point, depth: int) -> Tree | None:
        if depth == 0:
            return super().build(edge, 0)
        old = self.build(edge, depth - 1)
        if old is None or self.has_turned:
            return old
        new = self.build(old.outer, depth - 1)
        if new is None:
            return None
        self.has_turned = self.stops(old, new)
        return join(old, new, self.subtree_pick(old, new))

    def stops(self, old: Tree, new: Tree) -> bool:
        return self.has_turned or super().stops(old, new)


@entry("biased", "tree-pick")
class NutsCoinInSubtrees(NUTS):
    """Chooses between the halves of a subtree by a fair coin, whatever their weights."""

    def subtree_pick(self, old: Tree, new: Tree) -> Point:
        return new.pick if self.rng.random() < 0.5 else old.pick


@entry("biased", "u-turn-rule")
class NutsSpanUnoriented(NutsSpan):
    """The span runs from the inner end to the outer, also when the tree grows backwards."""

    def span(self, inner: Point, outer: Point) -> Array:
        return outer.q - inner.q


@entry("biased", "tree-weights", "stale-energy", "wrong-energy")
class NutsSliceBeforeRefresh(NutsSlice):
    """The slice is drawn under the energy that the state had with its old momentum."""

    def first(self, q: Array) -> Point:
        return super().refresh(super().first(q))

    def refresh(self, last: Point) -> Point:
        self.old_energy = self.energy(last)
        return super().refresh(last)

    def seed(self, start: Point) -> Tree:
        tree = super().seed(start)
        self.level += self.old_energy - self.energy(start)
        return tree


@entry("biased", "tree-pick", "tree-direction")
class NutsDirectionDrawReused(NUTS):
    """One uniform draw sets a doubling's direction and decides whether to move to it."""

    def direction(self, depth: int) -> int:
        self.uniform = self.rng.random()
        return 1 if self.uniform < 0.5 else -1

    def pick(self, old: Tree, new: Tree) -> Point:
        return new.pick if self.uniform * old.weight < new.weight else old.pick


@entry("biased", "tree-pick", "tree-weights")
class NutsWeightNotAccumulated(NUTS):
    """Each new half is weighed against the half before it, and not against the whole tree."""

    def seed(self, start: Point) -> Tree:
        self.last_weight = 1.0
        return super().seed(start)

    def pick(self, old: Tree, new: Tree) -> Point:
        old = old._replace(weight=self.last_weight)
        self.last_weight = new.weight
        return super().pick(old, new)


@entry("biased", "depth-limit", "tree-pick", needs="depth limit")
class NutsLastPointAtLimit(NUTS):
    """A tree that reaches the depth limit without a U-turn gives its last point."""

    def direction(self, depth: int) -> int:
        self.at_limit = depth == self.max_depth - 1
        return super().direction(depth)

    def pick(self, old: Tree, new: Tree) -> Point:
        return new.outer if self.at_limit and not self.stops(old, new) else super().pick(old, new)
