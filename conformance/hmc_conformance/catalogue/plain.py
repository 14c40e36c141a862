"""Plain HMC in NumPy, in methods small enough that a fault replaces one of them."""

import math
from typing import Any, NamedTuple

import numpy as np

from hmc_spec.claims import ClaimName

Array = np.ndarray[Any, np.dtype[Any]]


class Point(NamedTuple):
    q: Array
    p: Array
    potential: float
    gradient: Array


class Chain:
    """What HMC and NUTS share: the momentum, the leapfrog and the energy."""

    claim: ClaimName = "hmc"
    problem: Any = None

    def sample(self, problem: Any, start: Array, num_draws: int, rng: np.random.Generator) -> Array:
        self.begin(problem, rng)
        point = self.first(start)
        draws = []
        for _ in range(num_draws):
            point = self.transition(point)
            draws.append(point.q)
        return np.array(draws)

    def begin(self, problem: Any, rng: np.random.Generator) -> None:
        self.rng = rng
        if problem is not self.problem:
            self.problem = problem
            self.prepare(problem)

    def prepare(self, problem: Any) -> None:
        self.step_size: float = problem.step_size
        self.num_steps: int = problem.num_steps
        self.inverse_mass: Array = problem.inverse_mass
        self.root = self.momentum_factor(problem)

    def momentum_factor(self, problem: Any) -> Array:
        return np.linalg.cholesky(problem.mass)

    def first(self, q: Array) -> Point:
        return Point(q, np.zeros_like(q), self.potential(q), self.gradient(q))

    def transition(self, last: Point) -> Point:
        raise NotImplementedError

    def refresh(self, last: Point) -> Point:
        return Point(last.q, self.momentum(), last.potential, last.gradient)

    def momentum(self) -> Array:
        return self.root @ self.noise()

    def noise(self) -> Array:
        return self.rng.standard_normal(len(self.root))

    def propose(self, start: Point) -> Point:
        return self.leapfrog(start, self.step_size, self.num_steps)

    def leapfrog(self, start: Point, size: float, count: int) -> Point:
        q, p, _, gradient = start
        for _ in range(count):
            q, p, gradient = self.step(q, p, gradient, size)
        return Point(q, p, self.potential(q), gradient)

    def step(self, q: Array, p: Array, gradient: Array, size: float) -> tuple[Array, Array, Array]:
        p = p - size / 2 * gradient
        q = self.drift(q, p, size)
        gradient = self.gradient(q)
        return q, p - size / 2 * gradient, gradient

    def drift(self, q: Array, p: Array, size: float) -> Array:
        return q + size * self.velocity(p)

    def velocity(self, p: Array) -> Array:
        return self.inverse_mass @ p

    def energy(self, point: Point) -> float:
        return point.potential + float(point.p @ self.velocity(point.p)) / 2

    def potential(self, q: Array) -> float:
        return float(self.problem.potential(q))

    def gradient(self, q: Array) -> Array:
        return np.asarray(self.problem.gradient(q))


class HMC(Chain):
    def transition(self, last: Point) -> Point:
        start = self.refresh(last)
        end = self.propose(start)
        return end if self.accepts(start, end) else self.reject(start, end)

    def accepts(self, start: Point, end: Point) -> bool:
        return self.rng.random() < self.probability(start, end)

    def probability(self, start: Point, end: Point) -> float:
        log_ratio = self.log_ratio(start, end)
        return 0.0 if math.isnan(log_ratio) else math.exp(min(0.0, log_ratio))

    def log_ratio(self, start: Point, end: Point) -> float:
        return self.energy(start) - self.energy(end)

    def reject(self, start: Point, end: Point) -> Point:
        return start
