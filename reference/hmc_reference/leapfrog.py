"""The one leapfrog. It uses only +, -, × and ÷, so it runs on any number type."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from hmc_reference.arithmetic import Arithmetic, Scalar, Vector


@dataclass(frozen=True)
class System:
    """U, ∇U, p -> M⁻¹p, ε and L, all in one number type."""

    arithmetic: Arithmetic
    potential: Callable[[Vector], Scalar]
    gradient: Callable[[Vector], Vector]
    velocity: Callable[[Vector], Vector]
    step_size: Scalar
    num_steps: int


def kick(p: Vector, gradient: Vector, time: Scalar) -> Vector:
    return p - gradient * time  # the vector goes first: mpf × array is eight times slower


def drift(q: Vector, velocity: Vector, time: Scalar) -> Vector:
    return q + velocity * time


def steps(system: System, q: Vector, p: Vector) -> Iterator[tuple[Vector, Vector]]:
    """Ψ(q, p), Ψ²(q, p), ..., Ψ^L(q, p), at one new gradient each."""
    half_step = system.step_size / 2  # not 0.5, which would put a float in the proofs
    gradient = system.gradient(q)
    for _ in range(system.num_steps):
        p = kick(p, gradient, half_step)
        q = drift(q, system.velocity(p), system.step_size)
        gradient = system.gradient(q)
        p = kick(p, gradient, half_step)
        yield q, p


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
