"""The one integrator: the leapfrog, or any other splitting into kicks and drifts.

It uses only +, -, × and ÷, so it runs on any number type.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from hmc_reference.arithmetic import Arithmetic, Scalar, Vector
from hmc_reference.splitting import LEAPFROG, Splitting


@dataclass(frozen=True)
class System:
    """U, ∇U, p -> M⁻¹p, ε and L, all in one number type, and the shape of a step."""

    arithmetic: Arithmetic
    potential: Callable[[Vector], Scalar]
    gradient: Callable[[Vector], Vector]
    velocity: Callable[[Vector], Vector]
    step_size: Scalar
    num_steps: int
    splitting: Splitting = LEAPFROG


def kick(p: Vector, gradient: Vector, time: Scalar) -> Vector:
    # The vector goes first, because mpf × array is eight times slower.
    return p - gradient * time


def drift(q: Vector, velocity: Vector, time: Scalar) -> Vector:
    return q + velocity * time


def steps(system: System, q: Vector, p: Vector) -> Iterator[tuple[Vector, Vector]]:
    """Ψ(q, p), Ψ²(q, p), ..., Ψ^L(q, p), at one new gradient for each drift."""
    number = system.arithmetic.number
    opening, *times = [system.step_size * number(c) for c in system.splitting.coefficients]
    stages = [times[i : i + 2] for i in range(0, len(times), 2)]
    gradient = system.gradient(q)
    for _ in range(system.num_steps):
        p = kick(p, gradient, opening)
        for drift_time, kick_time in stages:
            q = drift(q, system.velocity(p), drift_time)
            gradient = system.gradient(q)
            p = kick(p, gradient, kick_time)
        yield q, p


def predict(before: Vector, here: Vector, gradient: Vector, step_size: Scalar) -> Vector:
    """The leapfrog position that follows two others, in either direction of time.

    `gradient` is M⁻¹∇U(here), which is the gradient itself in coordinates where M = I.
    """
    return drift(here, kick((here - before) / step_size, gradient, step_size), step_size)


def integrate(system: System, q: Vector, p: Vector) -> tuple[Vector, Vector]:
    """Φ = Ψ^L."""
    (end,) = deque(steps(system, q, p), maxlen=1)
    return end


def flip(q: Vector, p: Vector) -> tuple[Vector, Vector]:
    """R."""
    return q, -p


def propose(system: System, q: Vector, p: Vector) -> tuple[Vector, Vector]:
    """F = R∘Φ, the involution."""
    return flip(*integrate(system, q, p))


def energy(system: System, q: Vector, p: Vector) -> Scalar:
    """H = U + pᵀM⁻¹p/2."""
    return system.potential(q) + system.arithmetic.dot(p, system.velocity(p)) / 2
