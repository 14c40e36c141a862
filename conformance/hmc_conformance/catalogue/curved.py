"""Samplers whose momentum is scaled by where they are, and their faults."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hmc_conformance.catalogue.entry import entry
from hmc_conformance.catalogue.hooks import Accepts, Unhookable
from hmc_conformance.catalogue.plain import HMC, Array, Point


class Curved(HMC):
    """Something varies with x, which is q[0] in the units that the mass gives it."""

    claim = "reversible"

    def prepare(self, problem: Any) -> None:
        super().prepare(problem)
        self.unit = math.sqrt(self.inverse_mass[0, 0])

    def place(self, q: Array) -> float:
        return float(q[0]) / self.unit


@entry("biased", "damping", "wrong-energy", "jacobian")
class IgnoresVolume(Curved):
    """Scales the momentum up by where the path starts, and down by where it ends."""

    def log_scale(self, q: Array) -> float:
        return 0.1 * math.tanh(self.place(q))

    def propose(self, start: Point) -> Point:
        end = super().propose(start._replace(p=start.p * math.exp(self.log_scale(start.q))))
        return end._replace(p=end.p * math.exp(-self.log_scale(end.q)))


@entry("exact", needs="hooks")
class CorrectsForVolume(IgnoresVolume, Accepts):
    """The same map, with its Jacobian in the accept step."""

    def log_ratio(self, start: Point, end: Point) -> float:
        log_jacobian = len(start.q) * (self.log_scale(start.q) - self.log_scale(end.q))
        return super().log_ratio(start, end) + log_jacobian


def log_metric(x: float) -> tuple[float, float]:
    """The log of the mass along x, and its derivative. An infinite x gives NaN."""
    return math.sin(x % math.tau), math.cos(x % math.tau)


def metric_force(x: float, momentum: float) -> float:
    """-∂K/∂x, where K = (momentum² / metric + log metric) / 2."""
    level, slope = log_metric(x)
    return slope * (momentum * momentum * math.exp(-level) - 1) / 2


@entry("exact")
class Riemannian(Unhookable, Curved):
    """The mass along x is exp(sin x). A step is rejected unless its reverse leads back."""

    def along(self, p: Array) -> float:
        """The momentum of x."""
        return float(self.inverse_mass[0] @ p) / self.unit

    def pushed(self, p: Array, change: float) -> Array:
        return np.concatenate([p[:1] + change / self.unit, p[1:]])

    def refresh(self, last: Point) -> Point:
        p = self.momentum()
        deviation = math.exp(log_metric(self.place(last.q))[0] / 2)
        return last._replace(p=self.pushed(p, (deviation - 1) * self.along(p)))

    def energy(self, point: Point) -> float:
        level = log_metric(self.place(point.q))[0]
        momentum = self.along(point.p)
        return super().energy(point) + (momentum * momentum * math.expm1(-level) + level) / 2

    def step(self, q: Array, p: Array, gradient: Array, size: float) -> tuple[Array, Array, Array]:
        p = p - size / 2 * gradient
        before = self.along(p)
        move, after = self.checked_flow(self.place(q), before, size)
        q = self.drift(q, self.pushed(p, move / size - before), size)
        gradient = self.gradient(q)
        return q, self.pushed(p, after - before) - size / 2 * gradient, gradient

    def checked_flow(self, x: float, momentum: float, size: float) -> tuple[float, float]:
        move, after = self.flow(x, momentum, size)
        back, returned = self.flow(x + move, -after, size)
        leads_back = abs(move + back) + abs(momentum + returned) < 1e-6
        return (move, after) if leads_back else (math.nan, math.nan)

    def flow(self, x: float, momentum: float, size: float) -> tuple[float, float]:
        """The generalised leapfrog for K alone: how far x moves, and its new momentum."""
        half = self.solve(lambda guess: momentum + size / 2 * metric_force(x, guess), momentum)

        def half_move(offset: float) -> float:
            return size / 2 * half * math.exp(-log_metric(x + offset)[0])

        outset = half_move(0)
        move = self.solve(lambda guess: outset + half_move(guess), 0.0)
        return move, half + size / 2 * metric_force(x + move, half)

    def solve(self, sweep: Callable[[float], float], guess: float) -> float:
        """A fixed point, or NaN."""
        for _ in range(50):
            last = guess
            guess = sweep(last)
            if not abs(guess - last) > 1e-9:
                return guess
        return math.nan


@entry("biased", "no-way-back")
class RiemannianThreeSweeps(Riemannian):
    """Makes three sweeps for each implicit equation, and no reverse check."""

    sweeps = 3

    def checked_flow(self, x: float, momentum: float, size: float) -> tuple[float, float]:
        return self.flow(x, momentum, size)

    def solve(self, sweep: Callable[[float], float], guess: float) -> float:
        for _ in range(self.sweeps):
            guess = sweep(guess)
        return guess


@entry("biased", "no-way-back")
class RiemannianSixSweeps(RiemannianThreeSweeps):
    """The same, with six sweeps."""

    sweeps = 6


@entry("biased", "wrong-energy", "jacobian")
class RiemannianWithoutDeterminant(Riemannian):
    """The accept step leaves out the metric's log determinant."""

    def energy(self, point: Point) -> float:
        return super().energy(point) - log_metric(self.place(point.q))[0] / 2
