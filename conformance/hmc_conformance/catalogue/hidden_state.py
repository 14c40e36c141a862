"""HMC within Gibbs and pseudo-marginal HMC, whose faults are in what they cache."""

import math
from typing import Any

import numpy as np

from hmc_conformance.catalogue.entry import entry
from hmc_conformance.catalogue.hooks import Unhookable
from hmc_conformance.catalogue.plain import HMC, Array, Point


@entry("exact")
class WithinGibbs(Unhookable, HMC):
    """A random-walk update of the last coordinate, and then HMC on the others given it."""

    claim = "invariant"

    def prepare(self, problem: Any) -> None:
        super().prepare(problem)
        block = slice(max(1, problem.dimension - 1))
        self.inverse_mass = np.zeros_like(problem.mass)
        self.inverse_mass[block, block] = np.linalg.inv(problem.mass[block, block])
        self.stride = self.step_size / math.sqrt(problem.mass[-1, -1])

    def transition(self, last: Point) -> Point:
        return super().transition(self.conditioned(last, self.random_walk(last.q)))

    def random_walk(self, q: Array) -> Array:
        proposal = np.append(q[:-1], q[-1] + self.stride * self.rng.standard_normal())
        rise = self.potential(proposal) - self.potential(q)
        return proposal if rise < self.rng.exponential() else q

    def conditioned(self, last: Point, q: Array) -> Point:
        """HMC's state, once the other block has moved."""
        return self.first(q)


@entry("biased", "stale-energy", "wrong-energy", "stale-gradient", "half-kick")
class GibbsKeepsCache(WithinGibbs):
    """HMC keeps U and ∇U from the last conditional."""

    def conditioned(self, last: Point, q: Array) -> Point:
        return last._replace(q=q)


@entry("biased", "stale-gradient", "half-kick")
class GibbsKeepsGradient(WithinGibbs):
    """HMC takes U anew, but keeps ∇U from the last conditional."""

    def conditioned(self, last: Point, q: Array) -> Point:
        return last._replace(q=q, potential=self.potential(q))


@entry("exact")
class PseudoMarginal(Unhookable, HMC):
    """Accepts by an unbiased log-normal estimate of the density, which it keeps with the state."""

    claim = "reversible"

    def spread(self, q: Array) -> float:
        """The deviation of the log estimate, which varies from place to place."""
        return float(0.8 + 0.5 * np.sin(q[0] / math.sqrt(self.inverse_mass[0, 0])))

    def potential(self, q: Array) -> float:
        spread = self.spread(q)
        return super().potential(q) + spread * (spread / 2 + self.rng.standard_normal())

    def first(self, q: Array) -> Point:
        start = super().first(q)
        return start._replace(potential=start.potential - self.head_start(q))

    def head_start(self, q: Array) -> float:
        """In equilibrium, a kept log estimate exceeds a fresh one by its variance."""
        return self.spread(q) ** 2


@entry("differs", "start-up")
class PseudoMarginalFreshStart(PseudoMarginal):
    """Each call begins with a fresh estimate, as real ones must. The long-run law is π."""

    def head_start(self, q: Array) -> float:
        return 0.0


@entry("biased", "wrong-energy")
class EstimatesAfresh(PseudoMarginalFreshStart):
    """Estimates the current point's density again in every transition."""

    def refresh(self, last: Point) -> Point:
        return super().refresh(last._replace(potential=self.potential(last.q)))
