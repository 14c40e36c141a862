"""Valid proposals and accept rules, for the checks that call `integrate` and `accept_probability`.

They are not entries: some have no momentum draw of their own, and the rest are slow as chains.
"""

import math
from collections.abc import Callable

import numpy as np

from hmc_conformance.catalogue.plain import HMC, Array, Point


class ImplicitMidpoint(HMC):
    """Solved by fixed-point iteration, to an absolute tolerance."""

    tolerance = 1e-6

    def step(self, q: Array, p: Array, gradient: Array, size: float) -> tuple[Array, Array, Array]:
        end_q = q
        end_p = p
        for _ in range(100):
            guess = np.append(end_q, end_p)
            force = self.gradient((q + end_q) / 2)
            end_q = self.drift(q, (p + end_p) / 2, size)
            end_p = p - size * force
            if not abs(np.append(end_q, end_p) - guess).max() > self.tolerance:
                break
        return end_q, end_p, gradient


class LooseMidpoint(ImplicitMidpoint):
    tolerance = 1e-4


class DifferencedForce(HMC):
    """Takes the gradient by forward differences, so that its noise is far above float64's."""

    def gradient(self, q: Array) -> Array:
        shifted = self.problem.potential(q + 1e-8 * np.eye(len(q)))
        return np.asarray((shifted - self.potential(q)) / 1e-8)


class HeavierAccept(HMC):
    """Drifts by M⁻¹, but draws the momentum from N(0, 3M) and accepts accordingly."""

    def momentum(self) -> Array:
        return math.sqrt(3) * super().momentum()

    def energy(self, point: Point) -> float:
        return point.potential + float(point.p @ self.velocity(point.p)) / 6


class Relativistic(HMC):
    """K = sqrt(1 + pᵀM⁻¹p). Only its path and its α are used, so it has no momentum draw."""

    def drift(self, q: Array, p: Array, size: float) -> Array:
        return q + size * self.velocity(p) / math.sqrt(1 + p @ self.velocity(p))

    def energy(self, point: Point) -> float:
        return point.potential + math.sqrt(1 + point.p @ self.velocity(point.p))


class HessianMetric(HMC):
    """Riemannian, with a metric that is M on a Gaussian and varies with q elsewhere."""

    def metric(self, q: Array) -> tuple[float, float]:
        varies = "gaussian" not in self.problem.name
        return 1 + varies * np.sin(q[0]) / 3, varies * np.cos(q[0]) / 3

    def energy(self, point: Point) -> float:
        factor = self.metric(point.q)[0]
        kinetic = point.p @ self.velocity(point.p) / factor + len(point.q) * np.log(factor)
        return point.potential + float(kinetic) / 2

    def step(self, q: Array, p: Array, gradient: Array, size: float) -> tuple[Array, Array, Array]:
        """The generalised leapfrog."""

        def kicked(q: Array, p: Array, guess: Array) -> Array:
            factor, slope = self.metric(q)
            metric_force = slope / factor * (len(q) - guess @ self.velocity(guess) / factor) / 2
            return np.asarray(p - size / 2 * (self.gradient(q) + metric_force * np.eye(len(q))[0]))

        def drifted(guess: Array) -> Array:
            time = size / 2 * (1 / self.metric(q)[0] + 1 / self.metric(guess)[0])
            return self.drift(q, half, time)

        half = self.solved(lambda guess: kicked(q, p, guess), p)
        end = self.solved(drifted, q)
        return end, kicked(end, half, half), gradient

    def solved(self, function: Callable[[Array], Array], guess: Array) -> Array:
        for _ in range(50):
            before = guess
            guess = function(before)
            if abs(guess - before).max() < 1e-8:
                return guess
        return np.full_like(guess, np.nan)


class UnitVelocity(HMC):
    """Isokinetic dynamics. It keeps only the direction of the momentum that it is given."""

    min_dimension = 2

    def leapfrog(self, start: Point, size: float, count: int) -> Point:
        q = start.q
        self.log_jacobian = 0.0
        velocity = np.linalg.solve(self.root, start.p)
        velocity /= np.linalg.norm(velocity)
        for _ in range(count):
            velocity = self.turned(q, velocity, size / 2)
            q = self.drift(q, self.root @ velocity, size)
            velocity = self.turned(q, velocity, size / 2)
        return Point(q, self.root @ velocity, self.potential(q), start.gradient)

    def turned(self, q: Array, velocity: Array, time: float) -> Array:
        force = -np.linalg.solve(self.root, self.gradient(q))
        downhill = force / np.linalg.norm(force)
        angle = time * np.linalg.norm(force) / (len(q) - 1)
        along = downhill @ velocity
        stretch = np.cosh(angle) + along * np.sinh(angle)
        self.log_jacobian -= (len(q) - 1) * np.log(stretch)
        turn = np.sinh(angle) + along * (np.cosh(angle) - 1)
        return np.asarray((velocity + downhill * turn) / stretch)

    def log_ratio(self, start: Point, end: Point) -> float:
        return start.potential - end.potential + self.log_jacobian
