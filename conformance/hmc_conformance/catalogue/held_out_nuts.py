"""No-U-Turn samplers that were written and labelled without sight of the checks."""

from hmc_conformance.catalogue.entry import entry
from hmc_conformance.catalogue.nuts import NUTS, Tree, join
from hmc_conformance.catalogue.nuts_variants import NutsSlice, NutsSpan
from hmc_conformance.catalogue.plain import Array, Point


@entry("biased")
class NutsPicksFromTurnedSubtree(NUTS):
    """Draws from a new half before it looks at whether that half has turned."""

    def seed(self, start: Point) -> Tree:
        self.spoilt = False
        return super().seed(start)

    def build(self, edge: Point, depth: int) -> Tree | None:
        if depth == 0:
            return super().build(edge, 0)
        old = self.build(edge, depth - 1)
        if old is None or self.spoilt:
            return old
        if (new := self.build(old.outer, depth - 1)) is None:
            return None
        self.spoilt = self.stops(old, new)
        return join(old, new, self.subtree_pick(old, new))

    def stops(self, old: Tree, new: Tree) -> bool:
        return self.spoilt or super().stops(old, new)


@entry("biased")
class NutsCoinInSubtrees(NUTS):
    """Chooses between the halves of a subtree by a fair coin, whatever their weights."""

    def subtree_pick(self, old: Tree, new: Tree) -> Point:
        return new.pick if self.rng.random() < 0.5 else old.pick


@entry("biased")
class NutsSpanUnoriented(NutsSpan):
    """The span runs from the inner end to the outer, also when the tree grows backwards."""

    def span(self, inner: Point, outer: Point) -> Array:
        return outer.q - inner.q


@entry("biased", "stale-energy", "wrong-energy")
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


@entry("biased")
class NutsDirectionDrawReused(NUTS):
    """One uniform draw sets a doubling's direction and decides whether to move to it."""

    def direction(self, depth: int) -> int:
        self.uniform = self.rng.random()
        return 1 if self.uniform < 0.5 else -1

    def pick(self, old: Tree, new: Tree) -> Point:
        return new.pick if self.uniform * old.weight < new.weight else old.pick


@entry("biased")
class NutsWeightNotAccumulated(NUTS):
    """Each new half is weighed against the half before it, and not against the whole tree."""

    def seed(self, start: Point) -> Tree:
        self.last_weight = 1.0
        return super().seed(start)

    def pick(self, old: Tree, new: Tree) -> Point:
        old, self.last_weight = old._replace(weight=self.last_weight), new.weight
        return super().pick(old, new)


@entry("differs", meets="reversible")
class NutsRandomDepth(NUTS):
    """Each transition draws its own limit of one to four doublings."""

    def transition(self, last: Point) -> Point:
        self.max_depth = int(self.rng.integers(1, 5))
        return super().transition(last)
