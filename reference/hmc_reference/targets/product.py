"""Linear images of independent factors. They scale to any dimension."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from hmc_reference.arithmetic import FLOAT64, Arithmetic, Floats, exact_array, unchanged
from hmc_reference.expressions import compiled
from hmc_reference.laws import LAWS, Law, z
from hmc_reference.mass import multiplier
from hmc_reference.targets.base import ExactTarget, Field, exact_mean


class Product(ExactTarget):
    """U(q) = Σ u(z_i) with z = A(q - μ), for a scalar u named in `LAWS`."""

    def __init__(self, law: str, mean: Any, transform: Any = None) -> None:
        if law not in LAWS:
            raise ValueError(f"the law is {law!r}, and not one of {', '.join(LAWS)}")
        self._law = law
        self.mean = exact_mean(mean)
        self.dimension = size = len(self.mean)
        self.transform = exact_array(np.eye(size) if transform is None else transform)
        if self.transform.shape != (size, size):
            raise ValueError(
                f"the transform has shape {self.transform.shape}, but the dimension is {size}"
            )
        if np.linalg.slogdet(FLOAT64.array(self.transform)).sign == 0:
            raise ValueError("the transform is singular")

    @property
    def law(self) -> Law:
        # The law is kept by name, so that the target can be pickled.
        return LAWS[self._law]

    def field(self, arithmetic: Arithmetic) -> Field:
        mean = arithmetic.vector(self.mean)
        ones = arithmetic.vector(np.ones(self.dimension))
        forward = multiplier(self.transform, arithmetic)
        back = multiplier(self.transform.T, arithmetic)
        u, slope = (
            arithmetic.entrywise(compiled(part, {z: unchanged}, arithmetic))
            for part in (self.law.potential, self.law.slope)
        )
        return Field(
            lambda q: arithmetic.dot(u(forward(q - mean)), ones),
            lambda q: back(slope(forward(q - mean))),
        )

    @cached_property
    def _rounded(self) -> tuple[Floats, Floats, Floats]:
        transform = FLOAT64.array(self.transform)
        return FLOAT64.array(self.mean), transform, FLOAT64.array(np.linalg.inv(transform))

    def from_normal(self, scores: Floats) -> Floats:
        mean, _, inverse = self._rounded
        factors = np.sign(scores) * self.law.inverse_tail(special.ndtr(-np.abs(scores)))
        return np.asarray(mean + factors @ inverse.T)

    def to_normal(self, q: Floats) -> Floats:
        mean, transform, _ = self._rounded
        factors = (q - mean) @ transform.T
        return np.asarray(-np.sign(factors) * special.ndtri(self.law.tail(np.abs(factors))))
