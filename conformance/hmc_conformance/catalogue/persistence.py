"""Relatives of HMC that refresh only part of the momentum, and their faults."""

import math

import numpy as np

from hmc_conformance.catalogue.entry import entry
from hmc_conformance.catalogue.hooks import Unhookable
from hmc_conformance.catalogue.jitter import Jittered
from hmc_conformance.catalogue.plain import HMC, Array, Point
from hmc_conformance.catalogue.splittings import ThreeStage
from hmc_conformance.catalogue.variants import MALA, Barker, PersistentMomentum, PersistentUniform


@entry("exact", relative=True)
class GHMC(PersistentMomentum, MALA):
    """Generalised HMC: one step a transition, and a tenth of the momentum's variance is fresh."""

    claim = "invariant"
    kept = math.sqrt(0.9)
    fresh = math.sqrt(0.1)


@entry("exact", relative=True)
class DriftingUniform(PersistentUniform, GHMC):
    """GHMC with Neal's non-reversible accept draw."""


@entry("exact", relative=True)
class PersistentBarker(PersistentMomentum, Barker):
    """A partial refresh between paths, and Barker's rule."""

    claim = "invariant"


@entry("exact", relative=True)
class PersistentThreeStage(PersistentMomentum, ThreeStage, Jittered):
    """A partial refresh between paths, a three-stage splitting and a jittered step."""

    claim = "invariant"


@entry("exact", relative=True)
class MALT(Unhookable, HMC):
    """Refreshes in part between the steps of a path, and accepts by the steps' summed errors."""

    claim = "reversible"
    kept = 0.8
    fresh = 0.6

    def propose(self, start: Point) -> Point:
        self.errors = []
        end = start
        for _ in range(self.num_steps):
            mixed = end._replace(p=self.kept * end.p + self.fresh * self.momentum())
            end = self.leapfrog(mixed, self.step_size, 1)
            self.errors.append(self.energy(end) - self.energy(mixed))
        return end

    def log_ratio(self, start: Point, end: Point) -> float:
        return -sum(self.errors)


@entry("differs", "start-up")
class StartsAtRest(PersistentMomentum):
    """The first momentum is 0. The long-run law is π, but a chain's first draws are too cold."""

    claim = "invariant"
    kept = 0.9
    fresh = math.sqrt(0.19)

    def first(self, q: Array) -> Point:
        return super().first(q)._replace(p=np.zeros_like(q))


@entry("biased", "momentum-flip", "momentum-persists", relative=True)
class PersistsWithoutFlip(PersistentMomentum):
    """A partial refresh that does not flip the momentum after a rejection."""

    claim = "invariant"

    def reject(self, start: Point, end: Point) -> Point:
        return start


@entry("biased", "momentum-flip", relative=True)
class DriftingUniformWithoutFlip(DriftingUniform):
    """Does not flip the momentum after a rejection."""

    def reject(self, start: Point, end: Point) -> Point:
        return start


@entry("biased", "momentum-flip", relative=True)
class FlipsAfterMoveToo(PersistentMomentum):
    """The proposal's flip is never undone, so the momentum is negated after a move as well."""

    claim = "invariant"

    def transition(self, last: Point) -> Point:
        point = super().transition(last)
        return point if point.q is last.q else point._replace(p=-point.p)


@entry("biased", "momentum-flip", needs="wall", relative=True)
class NoFlipAtWall(GHMC):
    """A proposal whose energy is not finite is rejected early, before the flip."""

    def reject(self, start: Point, end: Point) -> Point:
        return super().reject(start, end) if math.isfinite(self.energy(end)) else start


@entry("biased", "refresh-scale", "momentum-scale", "momentum-persists", relative=True)
class RefreshWithoutRoot(PersistentMomentum):
    """Refreshes to ap + (1 - a²)z, with no square root. AdvancedHMC.jl PR 280."""

    claim = "invariant"
    fresh = 1 - PersistentMomentum.kept**2


@entry("biased", "refresh-scale", "momentum-scale", relative=True)
class RefreshTooLarge(DriftingUniform):
    """The fresh part is 3% too large, which a chain takes tens of transitions to show."""

    fresh = 1.03 * GHMC.fresh


@entry("biased", "refresh-scale", "momentum-scale", relative=True)
class MaltWithoutRoot(MALT):
    """Each refresh within the path adds (1 - a²)z, with no square root."""

    fresh = 1 - MALT.kept**2


@entry("biased", "wrong-energy", relative=True)
class MaltEndToEnd(MALT):
    """Accepts by the change in H over the whole path, which counts the refreshes too."""

    def log_ratio(self, start: Point, end: Point) -> float:
        return self.energy(start) - self.energy(end)


@entry("biased", "wrong-energy", relative=True)
class MaltLastErrorOnly(MALT):
    """Each step's error overwrites the sum, so the accept step sees only the last."""

    def log_ratio(self, start: Point, end: Point) -> float:
        return -self.errors[-1]


@entry("biased", relative=True)
class UniformNotRescaled(DriftingUniform):
    """The drifting accept draw is not rescaled after a move."""

    def accepts(self, start: Point, end: Point) -> bool:
        self.level = (self.level + 1.1) % 2 - 1
        return abs(self.level) < self.probability(start, end)
