"""Exactly the kernel that `hmc` claims, with habits that make its trace hard to read."""

import math
from typing import Any

import numpy as np

from hmc_conformance.catalogue.entry import entry
from hmc_conformance.catalogue.plain import HMC, Array, Point


@entry("exact")
class ProbesAtStart(HMC):
    """Tries the gradient at the origin and near the start before it begins."""

    def first(self, q: Array) -> Point:
        for probe in (np.zeros_like(q), q + 1e-6, q - 1e-6):
            self.gradient(probe)
        return super().first(q)


@entry("exact")
class ProbesAlways(HMC):
    """Calls the gradient at a random point after one step in four, as a curvature monitor might."""

    def step(self, q: Array, p: Array, gradient: Array, size: float) -> tuple[Array, Array, Array]:
        moved = super().step(q, p, gradient, size)
        if self.rng.random() < 0.25:
            self.gradient(q + size * self.noise())
        return moved


@entry("exact")
class Untidy(HMC):
    """Prints, overwrites its arguments, and reuses one buffer for points and one for draws."""

    def prepare(self, problem: Any) -> None:
        super().prepare(problem)
        self.inverse_mass = self.inverse_mass.copy()
        self.scratch = np.empty(problem.dimension)
        self.draws = np.empty((0, problem.dimension))

    def gradient(self, q: Array) -> Array:
        self.scratch[:] = q
        return super().gradient(self.scratch)

    def sample(self, problem: Any, start: Array, num_draws: int, rng: np.random.Generator) -> Array:
        print("sampling", num_draws)
        draws = super().sample(problem, start, num_draws, rng)
        if len(self.draws) < num_draws:
            self.draws = np.empty_like(draws)
        self.draws[:num_draws] = draws
        start[:] = problem.mass[:] = problem.inverse_mass[:] = np.nan
        return self.draws[:num_draws]


@entry("exact")
class OwnGradient(HMC):
    """Goes round `problem.gradient`, as a compiled sampler does, so it leaves no trace."""

    def gradient(self, q: Array) -> Array:
        return np.asarray(self.problem._problem.gradient(q))


@entry("exact")
class StopsEarly(HMC):
    """Gives up a path at a gradient that is not finite, since it could only be rejected."""

    def leapfrog(self, start: Point, size: float, count: int) -> Point:
        q, p, _, gradient = start
        for _ in range(count):
            q, p, gradient = self.step(q, p, gradient, size)
            if not np.isfinite(gradient).all():
                break
        return Point(q, p, self.potential(q), gradient)


@entry("exact")
class StopsAtDivergence(HMC):
    """Gives up a path whose energy has risen by a finite 1000. Next to none come back."""

    def leapfrog(self, start: Point, size: float, count: int) -> Point:
        point = start
        limit = self.energy(start) + 1000
        for _ in range(count):
            point = super().leapfrog(point, size, 1)
            if limit < self.energy(point) < math.inf:
                break
        return point


@entry("exact", needs="wall")
class RejectsAtWall(HMC):
    """Gives up a path at its first point beyond a wall, even one that would have come back."""

    def leapfrog(self, start: Point, size: float, count: int) -> Point:
        for _ in range(count):
            if math.isfinite(start.potential):
                start = super().leapfrog(start, size, 1)
        return start


@entry("exact")
class Memoised(HMC):
    """Asks for the gradient with every potential, and remembers the last few points."""

    def first(self, q: Array) -> Point:
        self.memory: dict[bytes, Array] = {}
        return super().first(q)

    def potential(self, q: Array) -> float:
        self.gradient(q)
        return super().potential(q)

    def gradient(self, q: Array) -> Array:
        if len(self.memory) > 4:
            self.memory.clear()
        if q.tobytes() not in self.memory:
            self.memory[q.tobytes()] = super().gradient(q)
        return self.memory[q.tobytes()]


@entry("exact")
class ChecksReversibility(HMC):
    """Integrates back from each proposal, as a debugging aid, and discards the result."""

    def propose(self, start: Point) -> Point:
        end = super().propose(start)
        super().propose(end._replace(p=-end.p))
        return end


@entry("exact")
class StopsAtInfinity(HMC):
    """Gives up a path whose energy has risen by 1000 or to +inf, but goes on through NaN."""

    def leapfrog(self, start: Point, size: float, count: int) -> Point:
        point = start
        limit = self.energy(start) + 1000
        while count and not self.energy(point) > limit:
            point = super().leapfrog(point, size, 1)
            count = count - 1
        return point


@entry("exact", "fixed-seed")
class FewSeeds(HMC):
    """Seeds a generator of its own with one of 1,000 numbers, so some calls share a seed."""

    def begin(self, problem: Any, rng: np.random.Generator) -> None:
        super().begin(problem, np.random.default_rng(rng.integers(1000)))
