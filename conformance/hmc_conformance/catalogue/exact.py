"""Exactly the kernel that `hmc` claims, written in the many ways that people write it."""

import math
from typing import Any

import numpy as np
from scipy import linalg

from hmc_conformance.catalogue.entry import entry
from hmc_conformance.catalogue.plain import HMC, Array, Chain, Point


class SinglePrecision(Chain):
    """Keeps every array and the energy in float32."""

    def prepare(self, problem: Any) -> None:
        super().prepare(problem)
        self.inverse_mass = self.inverse_mass.astype(np.float32)

    def first(self, q: Array) -> Point:
        return super().first(q.astype(np.float32))

    def momentum(self) -> Array:
        return super().momentum().astype(np.float32)

    def energy(self, point: Point) -> float:
        return float(np.float32(super().energy(point)))


class Widened(SinglePrecision):
    """Computes in float32, and returns float64."""

    def sample(self, problem: Any, start: Array, num_draws: int, rng: np.random.Generator) -> Array:
        return super().sample(problem, start, num_draws, rng).astype(float)


@entry("exact")
class Plain(HMC):
    """The textbook's kernel, with the gradient and the potential cached."""


@entry("exact")
class Float32(SinglePrecision, HMC):
    """Computes in float32 throughout."""


@entry("exact")
class Float32Declared(Widened, HMC):
    """Computes in float32, returns float64, and says so."""

    dtype = "float32"


@entry("exact")
class Uncached(HMC):
    """Calls the gradient at both ends of every step."""

    def step(self, q: Array, p: Array, gradient: Array, size: float) -> tuple[Array, Array, Array]:
        return super().step(q, p, self.gradient(q), size)


@entry("exact")
class FusedKicks(HMC):
    """Neal's form, in which neighbouring half-kicks are one kick."""

    def leapfrog(self, start: Point, size: float, count: int) -> Point:
        q = start.q
        p = start.p - size / 2 * self.gradient(start.q)
        for remaining in reversed(range(count)):
            q = self.drift(q, p, size)
            gradient = self.gradient(q)
            p = p - (size if remaining else size / 2) * gradient
        return Point(q, p, self.potential(q), gradient)


@entry("exact")
class Whitened(HMC):
    """Integrates x = Cᵀq with a unit mass, where M = CCᵀ. Even the start makes the round trip."""

    def prepare(self, problem: Any) -> None:
        super().prepare(problem)
        self.whiten = np.linalg.inv(self.root)

    def leapfrog(self, start: Point, size: float, count: int) -> Point:
        x = start.q @ self.root
        r = self.whiten @ start.p
        gradient = self.gradient(x @ self.whiten)
        for _ in range(count):
            r = r - size / 2 * (self.whiten @ gradient)
            x = x + size * r
            gradient = self.gradient(x @ self.whiten)
            r = r - size / 2 * (self.whiten @ gradient)
        q = x @ self.whiten
        return Point(q, self.root @ r, self.potential(q), gradient)


@entry("exact")
class VelocityForm(HMC):
    """Velocity Verlet as molecular dynamics writes it, in v = M⁻¹p and the acceleration."""

    def leapfrog(self, start: Point, size: float, count: int) -> Point:
        q = start.q
        v = self.velocity(start.p)
        gradient = start.gradient
        for _ in range(count):
            before = -self.velocity(gradient)
            q = q + size * v + size**2 / 2 * before
            gradient = self.gradient(q)
            v = v + size / 2 * (before - self.velocity(gradient))
        return Point(q, self.problem.mass @ v, self.potential(q), gradient)


@entry("exact")
class CholeskySolves(HMC):
    """Never uses the inverse mass, and accepts by an exponential draw."""

    def velocity(self, p: Array) -> Array:
        return np.asarray(linalg.cho_solve((self.root, True), p, check_finite=False))

    def accepts(self, start: Point, end: Point) -> bool:
        return self.rng.exponential() > -self.log_ratio(start, end)


@entry("exact")
class SymmetricRoot(HMC):
    """Draws the momentum with the symmetric square root of M."""

    def momentum_factor(self, problem: Any) -> Array:
        values, vectors = np.linalg.eigh(problem.mass)
        return np.asarray(vectors * np.sqrt(values) @ vectors.T)


@entry("exact")
class EitherDirection(HMC):
    """Integrates backwards in time half of the time, which the momentum's symmetry hides."""

    def transition(self, last: Point) -> Point:
        start = self.refresh(last)
        size = math.copysign(self.step_size, self.rng.random() - 0.5)
        end = self.leapfrog(start, size, self.num_steps)
        return end if self.accepts(start, end) else start


@entry("exact")
class DiagonalOnly(HMC):
    """Supports only a diagonal mass, and says so."""

    mass = "diagonal"

    def momentum(self) -> Array:
        return np.asarray(np.sqrt(self.problem.mass.diagonal()) * self.noise())

    def velocity(self, p: Array) -> Array:
        return self.inverse_mass.diagonal() * p


@entry("exact")
class IdentityOnly(HMC):
    """Has no mass, and says so."""

    mass = "identity"

    def momentum(self) -> Array:
        return self.noise()

    def velocity(self, p: Array) -> Array:
        return p


@entry("exact")
class ScaledMomentum(HMC):
    """Carries εp, so that the drift has no step size in it."""

    def leapfrog(self, start: Point, size: float, count: int) -> Point:
        q, stride, _, gradient = start._replace(p=size * start.p)
        for _ in range(count):
            stride = stride - size**2 / 2 * gradient
            q = q + self.velocity(stride)
            gradient = self.gradient(q)
            stride = stride - size**2 / 2 * gradient
        return Point(q, stride / size, self.potential(q), gradient)


@entry("exact")
class PositionsOnly(HMC):
    """Störmer's two-step recursion, which recovers the momentum at the end."""

    def leapfrog(self, start: Point, size: float, count: int) -> Point:
        previous = start.q
        q = self.drift(previous, start.p - size / 2 * start.gradient, size)
        for _ in range(count - 1):
            following = 2 * q - previous - size**2 * self.velocity(self.gradient(q))
            previous = q
            q = following
        gradient = self.gradient(q)
        p = np.linalg.solve(self.inverse_mass, (q - previous) / size) - size / 2 * gradient
        return Point(q, p, self.potential(q), gradient)
