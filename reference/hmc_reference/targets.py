"""Targets π ∝ exp(-U). Each is defined once, and runs in every number type."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import sympy
from scipy import special

from hmc_reference.arithmetic import FLOAT64, Arithmetic, Floats, Scalar, Vector, exact, exact_array
from hmc_reference.expressions import compiled
from hmc_reference.laws import LAWS, z
from hmc_reference.mass import PositiveDefinite


class Field(NamedTuple):
    potential: Callable[[Vector], Scalar]
    gradient: Callable[[Vector], Vector]


class Target(ABC):
    dimension: int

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


def _mean(values: Any) -> Vector:
    mean = exact_array(values)
    if mean.ndim != 1 or not mean.size:
        raise ValueError("the mean must be a list of one or more numbers")
    return mean


class Gaussian(ExactTarget):
    def __init__(self, mean: Any, covariance: Any = None) -> None:
        self.mean = _mean(mean)
        self.dimension = len(self.mean)
        self.covariance = PositiveDefinite(covariance, self.dimension, "covariance")

    def field(self, arithmetic: Arithmetic) -> Field:
        mean, solve = arithmetic.array(self.mean), self.covariance.solver(arithmetic)

        def potential(q: Vector) -> Scalar:
            offset = q - mean
            return arithmetic.dot(offset, solve(offset)) / 2

        return Field(potential, lambda q: solve(q - mean))

    @cached_property
    def _factors(self) -> tuple[Floats, Floats]:
        root = FLOAT64.cholesky(self.covariance.matrix).T
        return root, np.asarray(np.linalg.inv(root), dtype=float)

    def from_normal(self, scores: Floats) -> Floats:
        return np.asarray(FLOAT64.array(self.mean) + scores @ self._factors[0])

    def to_normal(self, q: Floats) -> Floats:
        return np.asarray((q - FLOAT64.array(self.mean)) @ self._factors[1])


class HalfGaussian(Gaussian):
    """A Gaussian behind a wall at q[0] = mean[0].

    Above the wall U is +inf or NaN. ∇U goes on as before, so a path can come back, except under
    "nan-gradient", where both are NaN.
    """

    def __init__(
        self, mean: Any, covariance: Any = None, wall: Literal["inf", "nan", "nan-gradient"] = "inf"
    ) -> None:
        if wall not in ("inf", "nan", "nan-gradient"):
            raise ValueError(f"the wall is {wall!r}, and not inf, nan or nan-gradient")
        super().__init__(mean, covariance)
        self.wall = wall

    def field(self, arithmetic: Arithmetic) -> Field:
        inside, edge = super().field(arithmetic), arithmetic.number(self.mean[0])
        outside = arithmetic.infinity if self.wall == "inf" else arithmetic.nan

        def potential(q: Vector) -> Scalar:
            return arithmetic.where(q[..., 0] > edge, outside, inside.potential(q))

        def gradient(q: Vector) -> Vector:
            return arithmetic.where(q[..., :1] > edge, outside, inside.gradient(q))

        return Field(potential, gradient if self.wall == "nan-gradient" else inside.gradient)

    def from_normal(self, scores: Floats) -> Floats:
        folded = scores.copy()
        folded[..., 0] = special.ndtri(special.ndtr(scores[..., 0]) / 2)
        return super().from_normal(folded)

    def to_normal(self, q: Floats) -> Floats:
        scores = super().to_normal(q)
        scores[..., 0] = special.ndtri(np.minimum(2 * special.ndtr(scores[..., 0]), 1))
        return scores


class Product(ExactTarget):
    """U(q) = Σ u(z_i) with z = A(q - μ), for a scalar u named in `LAWS`."""

    def __init__(self, law: str, mean: Any, transform: Any = None) -> None:
        if law not in LAWS:
            raise ValueError(f"the law is {law!r}, and not one of {', '.join(LAWS)}")
        self.law, self.mean = LAWS[law], _mean(mean)
        self.dimension = size = len(self.mean)
        self.transform = exact_array(np.eye(size) if transform is None else transform)
        if self.transform.shape != (size, size):
            raise ValueError(
                f"the transform has shape {self.transform.shape}, but the dimension is {size}"
            )
        if np.linalg.slogdet(FLOAT64.array(self.transform)).sign == 0:
            raise ValueError("the transform is singular")

    def field(self, arithmetic: Arithmetic) -> Field:
        mean, matrix = arithmetic.array(self.mean), arithmetic.array(self.transform)
        forward, back = arithmetic.linear(matrix), arithmetic.linear(matrix.T)
        u = compiled(self.law.potential, [z], arithmetic)
        # sinh/cosh overflows to NaN where tanh does not.
        derivative = self.law.potential.diff(z).replace(
            sympy.sinh, lambda x: sympy.tanh(x) * sympy.cosh(x)
        )
        slope = compiled(derivative, [z], arithmetic)
        return Field(
            lambda q: u([forward(q - mean)]).sum(axis=-1),
            lambda q: back(slope([forward(q - mean)])),
        )

    def from_normal(self, scores: Floats) -> Floats:
        factors = np.sign(scores) * self.law.inverse_tail(special.ndtr(-np.abs(scores)))
        inverse = np.linalg.inv(FLOAT64.array(self.transform))
        return np.asarray(FLOAT64.array(self.mean) + factors @ inverse.T)

    def to_normal(self, q: Floats) -> Floats:
        factors = (q - FLOAT64.array(self.mean)) @ FLOAT64.array(self.transform).T
        return np.asarray(-np.sign(factors) * special.ndtri(self.law.tail(np.abs(factors))))


class Expression(Target):
    """U as a sympy expression in `symbols`. The gradient is derived from it."""

    def __init__(self, potential: Any, symbols: Sequence[Any]) -> None:
        self.symbols = [sympy.Dummy(real=True) for _ in symbols]
        self.potential = sympy.sympify(potential, strict=True).xreplace(
            dict(zip(symbols, self.symbols, strict=True))
        )
        if unknown := self.potential.free_symbols - set(self.symbols):
            raise ValueError(f"the potential has symbols that are not coordinates: {unknown}")
        self.dimension = len(symbols)
        self.slopes = [self.potential.diff(symbol) for symbol in self.symbols]

    def field(self, arithmetic: Arithmetic) -> Field:
        u, *slopes = (
            compiled(part, self.symbols, arithmetic) for part in [self.potential, *self.slopes]
        )

        def gradient(q: Vector) -> Vector:
            coordinates, result = list(q.T), np.empty_like(q)
            for i, slope in enumerate(slopes):
                result.T[i] = slope(coordinates)
            return result

        return Field(lambda q: np.transpose(u(list(q.T)))[()], gradient)


def _coordinates(dimension: int, name: str) -> Any:
    if dimension < 2:
        raise ValueError(f"a {name} needs two or more dimensions")
    return sympy.symbols(f"q:{dimension}")


class Banana(Expression, ExactTarget):
    """Standard normal, with q[1] bent by curvature × (q[0]² - 1)."""

    def __init__(self, dimension: int = 2, curvature: Any = "0.5") -> None:
        x, y, *rest = q = _coordinates(dimension, "banana")
        self.curvature = exact(curvature)
        bent = y - sympy.Rational(self.curvature) * (x**2 - 1)
        super().__init__(sum(score**2 for score in [x, bent, *rest]) / 2, q)

    def _bend(self, points: Floats, sign: int) -> Floats:
        bent = points.copy()
        bent[..., 1] += sign * float(self.curvature) * (points[..., 0] ** 2 - 1)
        return bent

    def from_normal(self, scores: Floats) -> Floats:
        return self._bend(scores, 1)

    def to_normal(self, q: Floats) -> Floats:
        return self._bend(q, -1)


class Funnel(Expression, ExactTarget):
    """Neal's funnel: q[0] ~ N(0, scale²), and the others are N(0, exp(q[0])) given it."""

    def __init__(self, dimension: int = 2, scale: Any = 3) -> None:
        v, *rest = q = _coordinates(dimension, "funnel")
        self.scale = exact(scale)
        if self.scale <= 0:
            raise ValueError("the funnel's scale must be positive")
        neck = sum(x**2 for x in rest) * sympy.exp(-v) + len(rest) * v
        super().__init__(((v / sympy.Rational(self.scale)) ** 2 + neck) / 2, q)

    def from_normal(self, scores: Floats) -> Floats:
        v = scores[..., :1] * float(self.scale)
        return np.concatenate([v, scores[..., 1:] * np.exp(v / 2)], axis=-1)

    def to_normal(self, q: Floats) -> Floats:
        v = q[..., :1]
        return np.concatenate([v / float(self.scale), q[..., 1:] * np.exp(-v / 2)], axis=-1)


class Shifted(ExactTarget):
    """The same law, with a constant added to U."""

    def __init__(self, target: ExactTarget, constant: Any) -> None:
        self.target, self.constant, self.dimension = target, exact(constant), target.dimension

    def field(self, arithmetic: Arithmetic) -> Field:
        potential, gradient = self.target.field(arithmetic)
        constant = arithmetic.number(self.constant)
        return Field(lambda q: potential(q) + constant, gradient)

    def from_normal(self, scores: Floats) -> Floats:
        return self.target.from_normal(scores)

    def to_normal(self, q: Floats) -> Floats:
        return self.target.to_normal(q)


class Functions(Target):
    """U and ∇U as Python functions of one point. They get an array of the number type in use."""

    def __init__(
        self,
        dimension: int,
        potential: Callable[[Vector], Scalar],
        gradient: Callable[[Vector], Vector],
    ) -> None:
        self.dimension, self.potential, self.gradient = dimension, potential, gradient

    def field(self, arithmetic: Arithmetic) -> Field:
        def pointwise(function: Callable[[Vector], Any]) -> Callable[[Vector], Any]:
            return lambda q: np.apply_along_axis(
                lambda point: np.array(function(point.copy()), dtype=q.dtype), -1, q
            )[()]

        return Field(pointwise(self.potential), pointwise(self.gradient))
