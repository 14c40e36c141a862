"""A Gaussian with independent coordinates, cut to a box."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from hmc_reference.arithmetic import FLOAT64, Arithmetic, Floats, Scalar, Vector
from hmc_reference.targets.base import Field, exact_mean
from hmc_reference.targets.gaussian import Gaussian


class BoxedGaussian(Gaussian):
    """Outside lower ≤ q ≤ upper, U is +inf and ∇U goes on as before. The covariance is diagonal."""

    def __init__(self, mean: Any, covariance: Any = None, *, lower: Any, upper: Any) -> None:
        super().__init__(mean, covariance)
        self.wall = "inf"
        self.lower = exact_mean(lower)
        self.upper = exact_mean(upper)
        if self.covariance.entries.ndim != 1:
            raise ValueError("the covariance in a box must be diagonal")
        if not self.lower.shape == self.upper.shape == self.mean.shape:
            raise ValueError(f"each end of the box must have {self.dimension} entries")
        if not all(self.lower < self.upper):
            raise ValueError("each lower end of the box must be below the upper one")

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        return FLOAT64.array(self.lower), FLOAT64.array(self.upper)

    def field(self, arithmetic: Arithmetic) -> Field:
        inside = super().field(arithmetic)
        lower = arithmetic.array(self.lower)
        upper = arithmetic.array(self.upper)

        def beyond(q: Vector) -> Scalar:
            point = arithmetic.unpack(q)
            return np.maximum(lower - point, point - upper).max(axis=-1)

        def wall(_: Vector) -> Scalar:
            return arithmetic.non_finite(math.inf)

        return Field(arithmetic.branch(beyond, wall, inside.potential), inside.gradient)

    @cached_property
    def _levels(self) -> Floats:
        """The share of the whole Gaussian that lies below each end."""
        return np.asarray(special.ndtr(super().to_normal(np.array(self.bounds))))

    def from_normal(self, scores: Floats) -> Floats:
        low, high = self._levels
        q = super().from_normal(special.ndtri(low + (high - low) * special.ndtr(scores)))
        return np.clip(q, *self.bounds)

    def to_normal(self, q: Floats) -> Floats:
        low, high = self._levels
        level = (special.ndtr(super().to_normal(q)) - low) / (high - low)
        return np.asarray(special.ndtri(level.clip(0, 1)))
