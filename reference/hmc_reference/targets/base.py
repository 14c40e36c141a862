"""What every target provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hmc_reference.arithmetic import Arithmetic, Floats, Scalar, Vector, exact, exact_array


class Field(NamedTuple):
    potential: Callable[[Vector], Scalar]
    gradient: Callable[[Vector], Vector]


class Target(ABC):
    dimension: int
    # If the support is known to end, this says what U is beyond it.
    wall: str | None = None

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        """(lower, upper) for each coordinate of the support, infinite where there is no bound."""
        return np.full(self.dimension, -np.inf), np.full(self.dimension, np.inf)

    @abstractmethod
    def field(self, arithmetic: Arithmetic) -> Field:
        """U and ∇U in that number type."""


class ExactTarget(Target):
    """A target that is a known transform of N(0, I), so that it can be sampled exactly."""

    @abstractmethod
    def from_normal(self, scores: Floats) -> Floats: ...

    @abstractmethod
    def to_normal(self, q: Floats) -> Floats: ...

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return self.from_normal(rng.standard_normal((count, self.dimension)))


class Shifted(ExactTarget):
    """The same law, with a constant added to U."""

    def __init__(self, target: ExactTarget, constant: Any) -> None:
        self.target = target
        self.constant = exact(constant)
        self.dimension = target.dimension
        self.wall = target.wall

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        return self.target.bounds

    def field(self, arithmetic: Arithmetic) -> Field:
        potential, gradient = self.target.field(arithmetic)
        constant = arithmetic.number(self.constant)
        return Field(lambda q: potential(q) + constant, gradient)

    def from_normal(self, scores: Floats) -> Floats:
        return self.target.from_normal(scores)

    def to_normal(self, q: Floats) -> Floats:
        return self.target.to_normal(q)


def exact_mean(values: Any) -> Vector:
    mean = exact_array(values)
    if mean.ndim != 1 or not mean.size:
        raise ValueError("the mean must be a list of one or more numbers")
    return mean
