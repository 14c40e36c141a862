"""The Gaussian, whole or cut by a wall."""

import math
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy import special

from hmc_reference.arithmetic import FLOAT64, Arithmetic, Floats, Scalar, Vector
from hmc_reference.mass import PositiveDefinite
from hmc_reference.targets.base import ExactTarget, Field, exact_mean


class Gaussian(ExactTarget):
    """N(mean, covariance). The covariance is None for the identity, a diagonal, or a matrix."""

    def __init__(self, mean: Any, covariance: Any = None) -> None:
        self.mean = exact_mean(mean)
        self.dimension = len(self.mean)
        self.covariance = PositiveDefinite(covariance, self.dimension, "covariance")

    def field(self, arithmetic: Arithmetic) -> Field:
        mean = arithmetic.vector(self.mean)
        solve = self.covariance.solver(arithmetic)

        def potential(q: Vector) -> Scalar:
            offset = q - mean
            return arithmetic.dot(offset, solve(offset)) / 2

        return Field(potential, lambda q: solve(q - mean))

    @cached_property
    def _factors(self) -> tuple[Floats, Floats]:
        """From N(0, I) to the offset from the mean, and back: diagonals, or matrices."""
        entries = FLOAT64.array(self.covariance.entries)
        if entries.ndim == 1:
            return entries**0.5, entries**-0.5
        root = FLOAT64.cholesky(entries).T
        return root, np.asarray(np.linalg.inv(root), dtype=float)

    def from_normal(self, scores: Floats) -> Floats:
        return np.asarray(FLOAT64.array(self.mean) + _times(scores, self._factors[0]))

    def to_normal(self, q: Floats) -> Floats:
        return _times(q - FLOAT64.array(self.mean), self._factors[1])


def _times(vectors: Floats, factor: Floats) -> Floats:
    return np.asarray(vectors * factor if factor.ndim == 1 else vectors @ factor)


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

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        lower, upper = super().bounds
        upper[0] = self.mean[0]
        return lower, upper

    def field(self, arithmetic: Arithmetic) -> Field:
        inside = super().field(arithmetic)
        edge = arithmetic.number(self.mean[0])
        outside = math.inf if self.wall == "inf" else math.nan

        def beyond(q: Vector) -> Scalar:
            return arithmetic.unpack(q)[..., 0] - edge

        def wall(_: Vector) -> Scalar:
            return arithmetic.non_finite(outside)

        potential = arithmetic.branch(beyond, wall, inside.potential)
        gradient = arithmetic.branch(beyond, lambda q: q * wall(q), inside.gradient)
        return Field(potential, gradient if self.wall == "nan-gradient" else inside.gradient)

    def from_normal(self, scores: Floats) -> Floats:
        folded = np.array(scores, dtype=float)
        folded[..., 0] = special.ndtri(special.ndtr(scores[..., 0]) / 2)
        return super().from_normal(folded)

    def to_normal(self, q: Floats) -> Floats:
        scores = super().to_normal(q)
        scores[..., 0] = special.ndtri(np.minimum(2 * special.ndtr(scores[..., 0]), 1))
        return scores
