"""Faults of fixed-length HMC that shipped in libraries, each re-created as a mechanism."""

import math
from typing import Any

import numpy as np

from hmc_conformance.catalogue.entry import entry
from hmc_conformance.catalogue.plain import HMC, Array, Point


@entry("biased", "transposed-factor", "momentum-covariance", needs="dense mass")
class TransposedFactor(HMC):
    """With M⁻¹ = LLᵀ, draws L⁻¹z and not L⁻ᵀz. Stan to 2.18.1, PR 2672."""

    def momentum_factor(self, problem: Any) -> Array:
        return np.linalg.inv(np.linalg.cholesky(problem.inverse_mass))


@entry("biased", "momentum-covariance", needs="diagonal mass")
class MassAsDeviation(HMC):
    """Uses a diagonal mass as the standard deviation. hamiltorch, fixed in b250f92."""

    mass = "diagonal"

    def momentum_factor(self, problem: Any) -> Array:
        return np.array(problem.mass)


@entry("biased", "drift-mass", "wrong-energy", needs="dense mass")
class ColumnSums(HMC):
    """Draws from the dense mass, but K and the drift use the column sums of M⁻¹. flowMC 0.4.5."""

    def prepare(self, problem: Any) -> None:
        super().prepare(problem)
        self.inverse_mass = np.diag(problem.inverse_mass.sum(axis=0))


@entry("biased", "wrong-energy")
class KineticAtPosition(HMC):
    """Evaluates K at the position. BlackJAX 0.2, PR 47."""

    def energy(self, point: Point) -> float:
        return point.potential + float(point.q @ self.velocity(point.q)) / 2


@entry("biased", "stale-energy", "wrong-energy")
class EnergyBeforeRefresh(HMC):
    """The start's energy is cached from before the momentum draw. flowMC issue 78."""

    def first(self, q: Array) -> Point:
        return self.refresh(super().first(q))

    def transition(self, last: Point) -> Point:
        end = self.propose(self.refresh(last))
        return end if self.accepts(last, end) else last


@entry("biased", "tilted-accept")
class AcceptsWhenBelow(HMC):
    """Accepts when the ratio is below the uniform draw. Keanu PR 33."""

    def probability(self, start: Point, end: Point) -> float:
        return 1 - super().probability(start, end) if math.isfinite(end.potential) else 0.0


@entry("biased", "stale-energy", "wrong-energy")
class KeepsOldDensity(HMC):
    """The new point keeps the old log density. DynamicHMC.jl, fixed in 89ea051."""

    def propose(self, start: Point) -> Point:
        return super().propose(start)._replace(potential=start.potential)


@entry("biased", "dropped-rejections")
class RejectionsUnrecorded(HMC):
    """Records nothing for a rejection. hamiltorch issue 5."""

    def transition(self, last: Point) -> Point:
        # The tries are limited so that it cannot hang.
        for _ in range(200):
            start = self.refresh(last)
            end = self.propose(start)
            if self.accepts(start, end):
                return end
        return last


@entry("biased", "dropped-rejections")
class RetriesUntilAccepted(RejectionsUnrecorded):
    """Tries again after a rejection, each time from a new gradient call. inference-tools 0.15.1."""

    def refresh(self, last: Point) -> Point:
        return super().refresh(self.first(last.q))


@entry("biased", "resumes-from-rejected")
class ResumesFromRejected(HMC):
    """Records the old state, but goes on from the rejected one. hamiltorch, fixed in d799e83."""

    def first(self, q: Array) -> Point:
        self.cursor = super().first(q)
        return self.cursor

    def transition(self, last: Point) -> Point:
        start = self.refresh(self.cursor)
        self.cursor = self.propose(start)
        return self.cursor if self.accepts(start, self.cursor) else last


@entry("biased", "non-finite-accepted", needs="wall")
class NanAccepted(HMC):
    """`min(0, nan)` is 0, so a NaN energy is accepted. mici 0.2.0."""

    def probability(self, start: Point, end: Point) -> float:
        return math.exp(min(0.0, self.log_ratio(start, end)))


@entry("biased", "non-finite-accepted", needs="wall")
class NanBecomesZero(HMC):
    """NaN states become 0 in mid-path, and can then be accepted. torchebm 0.8.9."""

    def step(self, q: Array, p: Array, gradient: Array, size: float) -> tuple[Array, Array, Array]:
        q, p, gradient = super().step(q, p, gradient, size)
        if math.isnan(q @ p):
            q = np.nan_to_num(q)
            p = np.nan_to_num(p)
            gradient = self.gradient(q)
        return q, p, gradient


@entry("biased", "wall-force", needs="wall")
class NegatedGradientAtWall(HMC):
    """Beyond a wall, the path goes on with the last gradient, negated. CmdStan 2.39, static HMC."""

    def step(self, q: Array, p: Array, gradient: Array, size: float) -> tuple[Array, Array, Array]:
        p = p - size / 2 * gradient
        q = self.drift(q, p, size)
        fresh = self.gradient(q)
        gradient = fresh if math.isfinite(self.potential(q)) else -gradient
        return q, p - size / 2 * gradient, gradient


@entry("biased", "lopsided-splitting", "half-kick")
class KickThenDrift(HMC):
    """A full kick and then a drift, with the plain accept step. pgmpy 0.1.26, `ModifiedEuler`."""

    def step(self, q: Array, p: Array, gradient: Array, size: float) -> tuple[Array, Array, Array]:
        p = p - size * gradient
        q = self.drift(q, p, size)
        return q, p, self.gradient(q)


@entry("differs", "step-size", "drift-mass", meets="reversible")
class HalfDrift(HMC):
    """Drifts by ε/2. Keanu PR 492."""

    def drift(self, q: Array, p: Array, size: float) -> Array:
        return q + size / 2 * self.velocity(p)


@entry("differs", "drift-mass", meets="reversible")
class DriftIgnoresMass(HMC):
    """Drifts by εp. TFP 0.12."""

    def drift(self, q: Array, p: Array, size: float) -> Array:
        return q + size * p


@entry("differs", "step-size", meets="reversible")
class HalfInteriorKicks(HMC):
    """The kicks between the drifts are half their size. pyhmc 0.1.2."""

    def leapfrog(self, start: Point, size: float, count: int) -> Point:
        q, p, _, gradient = start
        for _ in range(count):
            p = p - size / 2 * gradient
            q = self.drift(q, p, size)
            gradient = self.gradient(q)
        return Point(q, p - size / 2 * gradient, self.potential(q), gradient)
