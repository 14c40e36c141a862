"""Faults of tree building and selection: first those that shipped, and then others."""

import math

import numpy as np

from hmc_conformance.catalogue.entry import entry
from hmc_conformance.catalogue.nuts import NUTS, Tree, join
from hmc_conformance.catalogue.nuts_variants import NutsCrossChecks, NutsOriginal, NutsSlice
from hmc_conformance.catalogue.plain import Array, Point


@entry("biased")
class NutsEarlyTurnTest(NUTS):
    """A subtree's U-turn test starts one point early. Stan 2.10 to 2.13, issue 2178."""

    def subtree_stops(self, edge: Point, old: Tree, new: Tree) -> bool:
        return self.turned(old.momentum_sum + new.momentum_sum, edge, new.outer)


@entry("biased")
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


@entry("biased")
class NutsForwardPickThenAccept(NUTS):
    """A multinomial pick from L forward steps, and then an accept step. AdvancedHMC.jl PR 199."""

    def transition(self, last: Point) -> Point:
        start = self.refresh(last)
        tree, self.sign = self.seed(start), 1
        for _ in range(self.num_steps):
            if (new := self.build(tree.outer, 0)) is None:
                break
            tree = join(tree, new, self.subtree_pick(tree, new))
        accepted = self.rng.exponential() > self.energy(tree.pick) - self.level
        return tree.pick if accepted else start


@entry("biased")
class NutsBooleanCounts(NutsOriginal):
    """Leaf counts are NumPy booleans, so 1 + 1 = 1. pgmpy 0.1.26."""

    def weight(self, energy_error: float) -> float:
        return np.bool_(energy_error <= 0)  # type: ignore[return-value]


@entry("biased")
class NutsForwardOnly(NUTS):
    """Always doubles forwards in time."""

    def direction(self, depth: int) -> int:
        return 1


@entry("biased")
class NutsStickyDirection(NUTS):
    """Keeps the last direction three times in four."""

    def direction(self, depth: int) -> int:
        kept = self.rng.random() < (0.75 if depth else 0.5)
        return self.sign if kept else -self.sign


@entry("biased")
class NutsNoSubtreeTests(NUTS):
    """Tests only the whole tree for a U-turn."""

    def subtree_stops(self, edge: Point, old: Tree, new: Tree) -> bool:
        return False


@entry("biased")
class NutsOneEndTested(NUTS):
    """Tests for a U-turn only at the end that has just grown."""

    def turned(self, momentum_sum: Array, inner: Point, outer: Point) -> bool:
        return super().turned(momentum_sum, outer, outer)


@entry("biased")
class NutsSumOmitsStart(NUTS):
    """The momentum sum starts from zero."""

    def seed(self, start: Point) -> Tree:
        return super().seed(start)._replace(momentum_sum=np.zeros_like(start.p))


@entry("biased")
class NutsFavourInSubtrees(NUTS):
    """Favours the new half inside subtrees too."""

    def subtree_pick(self, old: Tree, new: Tree) -> Point:
        return self.pick(old, new)


@entry("biased")
class NutsAlwaysNewHalf(NUTS):
    """Takes each new half's pick, whatever its weight."""

    def pick(self, old: Tree, new: Tree) -> Point:
        return new.pick


@entry("biased", "wrong-energy")
class NutsTemperedWeights(NUTS):
    """Weighs each point by exp(-H/2)."""

    def weight(self, energy_error: float) -> float:
        return super().weight(energy_error / 2)


@entry("biased")
class NutsCappedWeights(NUTS):
    """Weighs each point by its acceptance probability, min(1, exp(-ΔH))."""

    def weight(self, energy_error: float) -> float:
        return math.exp(min(0.0, -energy_error))


@entry("biased")
class NutsSliceAndWeights(NutsSlice):
    """Draws a slice, and weighs the points in it by exp(-H) as well."""

    def weight(self, energy_error: float) -> float:
        return super().weight(energy_error) * NUTS.weight(self, energy_error)


@entry("biased", "momentum-scale")
class NutsHotMomentum(NUTS):
    """The momentum's scale is 5% too large."""

    def momentum(self) -> Array:
        return 1.05 * super().momentum()
