"""Samplers that use `problem.bounds` to stay in a box, and their faults."""

from typing import Any

import numpy as np
from scipy import special

from hmc_conformance.catalogue.entry import entry
from hmc_conformance.catalogue.hooks import Unhookable
from hmc_conformance.catalogue.plain import HMC, Array

# One drift may have this many bounces. A path with more is rejected, and so is its reverse.
MOST_BOUNCES = 50


class Bounded(HMC):
    claim = "reversible"

    def prepare(self, problem: Any) -> None:
        super().prepare(problem)
        self.lower, self.upper = problem.bounds

    def step(self, q: Array, p: Array, gradient: Array, size: float) -> tuple[Array, Array, Array]:
        q, p = self.fly(q, p - size / 2 * gradient, size)
        gradient = self.gradient(q)
        return q, p - size / 2 * gradient, gradient

    def fly(self, q: Array, p: Array, time: float) -> tuple[Array, Array]:
        """The drift, with whatever it does at the bounds."""
        raise NotImplementedError


@entry("exact")
class Bounces(Bounded):
    """Drifts to each wall that it meets, and reflects there in the metric of the mass."""

    def fly(self, q: Array, p: Array, time: float) -> tuple[Array, Array]:
        for _ in range(MOST_BOUNCES):
            velocity = self.velocity(p)
            waits = abs((np.where(velocity > 0, self.upper, self.lower) - q) / velocity)
            wall = np.argmin(waits)
            if not waits[wall] < time:
                return q + time * velocity, p
            q = q + waits[wall] * velocity
            p = p.copy()
            time = time - waits[wall]
            p[wall] -= 2 * velocity[wall] / self.inverse_mass[wall, wall]
        return q * np.nan, p


@entry("exact")
class Folds(Bounded):
    """Folds a coordinate that has left the box back in, and negates its momentum."""

    mass = "diagonal"

    def fly(self, q: Array, p: Array, time: float) -> tuple[Array, Array]:
        q = self.drift(q, p, time)
        for _ in range(MOST_BOUNCES):
            outside = (q < self.lower) | (q > self.upper)
            if not outside.any():
                break
            q = 2 * q.clip(self.lower, self.upper) - q
            p = self.turn(p, outside)
        return q, p

    def turn(self, p: Array, outside: Array) -> Array:
        return np.where(outside, -p, p)


@entry("biased", needs="bounds")
class FoldsUnderDenseMass(Folds):
    """Negates one coordinate of the momentum, which is a reflection only for a diagonal mass."""

    mass = "dense"


@entry("biased", needs="bounds")
class FoldsWithoutTurning(Folds):
    """Folds the position back in, but leaves the momentum as it is."""

    def turn(self, p: Array, outside: Array) -> Array:
        return p


@entry("biased", needs="bounds")
class ClampsToBounds(Folds):
    """Puts a coordinate that has left the box on the wall, and negates its momentum."""

    def fly(self, q: Array, p: Array, time: float) -> tuple[Array, Array]:
        free = self.drift(q, p, time)
        q = free.clip(self.lower, self.upper)
        return q, self.turn(p, q != free)


@entry("exact")
class Unconstrains(Unhookable, Bounded):
    """Moves the log or the logit of each bounded coordinate, with the Jacobian in its energy."""

    def prepare(self, problem: Any) -> None:
        super().prepare(problem)
        self.scale = np.sqrt(self.inverse_mass.diagonal())
        self.floored = np.isfinite(self.lower)
        self.capped = np.isfinite(self.upper)
        self.boxed = np.flatnonzero(self.floored | self.capped)

    def fly(self, q: Array, p: Array, time: float) -> tuple[Array, Array]:
        move = time * self.velocity(p)
        moved = q + move
        for i in self.boxed:
            moved[i] = self.shifted(i, q[i], move[i] / self.scale[i])
        return moved, p

    def shifted(self, i: np.intp, x: float, shift: float) -> Any:
        """Coordinate i, after its log or logit has grown by `shift`."""
        lower = self.lower[i]
        upper = self.upper[i]
        if not self.capped[i]:
            return lower + (x - lower) * np.exp(shift)
        if not self.floored[i]:
            return upper - (upper - x) * np.exp(-shift)
        return lower + (upper - lower) * special.expit(np.log((x - lower) / (upper - x)) + shift)

    def slopes(self, q: Array) -> tuple[Array, Array]:
        """For each bounded coordinate, dq/dy and its derivative in q, where y is what moves."""
        below = 1 / (q - self.lower)[self.boxed]
        above = 1 / (self.upper - q)[self.boxed]
        slope = 1 / (self.scale[self.boxed] * (below + above))
        return slope, slope * (below - above)

    def gradient(self, q: Array) -> Array:
        gradient = super().gradient(q).copy()
        slope, slope_derivative = self.slopes(q)
        gradient[self.boxed] = slope * gradient[self.boxed] - slope_derivative
        return gradient

    def potential(self, q: Array) -> float:
        return super().potential(q) - self.log_jacobian(q)

    def log_jacobian(self, q: Array) -> float:
        return float(np.log(self.slopes(q)[0]).sum())


@entry("biased", "wrong-energy", needs="bounds")
class UnconstrainsWithoutJacobian(Unconstrains):
    """The accept step leaves out the transform's Jacobian."""

    def log_jacobian(self, q: Array) -> float:
        return 0.0 if (self.slopes(q)[0] > 0).all() else -np.inf
