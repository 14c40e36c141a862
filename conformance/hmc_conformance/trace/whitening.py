"""The coordinates in which the mass is the identity, and how far rounding can move a point."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from hmc_conformance.numerics import norm
from hmc_conformance.problems.problem import Problem
from hmc_reference.arithmetic import FLOAT64, Floats
from hmc_reference.mass import multiplier


class Points(NamedTuple):
    """Positions Cᵀq and gradients C⁻¹∇U, where M = CCᵀ, with U and a bound on rounding error."""

    position: Floats
    gradient: Floats
    potential: Floats
    error: Floats

    def at(self, index: Any) -> Points:
        # `take` is much faster than indexing with an array.
        if isinstance(index, np.ndarray) and index.dtype != bool:
            return Points(*(field.take(index, axis=0) for field in self))
        return Points(*(field[index] for field in self))


class Whitening:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        root = np.abs(problem.root)
        self.position = multiplier(problem.root.T, FLOAT64)
        self.gradient = multiplier(problem.inverse_root, FLOAT64)
        self.unwhitened = multiplier(problem.inverse_root.T, FLOAT64)
        self._magnitude = multiplier(root.T, FLOAT64)
        # This measures the precision that a sampler can lose in multiplying by M⁻¹, or in
        # whitening. It does not depend on the scale.
        self.conditioning = (root.T @ (np.abs(problem.inverse_mass) @ root.sum(axis=1))).max()

    def points(
        self, q: Floats, roundoff: float, gradient: Floats | None = None, *, energy: bool = True
    ) -> Points:
        """Without `energy`, U is not evaluated, and is NaN."""
        gradient = self.gradient(self.problem.gradient(q) if gradient is None else gradient)
        kick = np.fmax(norm(gradient), 0) * self.problem.step_size**2
        size = norm(self._magnitude(np.abs(q))) + kick + self.problem.step_size
        error = roundoff * size * (16 + self.conditioning)
        potential = self.problem.potential(q) if energy else error * np.nan
        return Points(self.position(q), gradient, potential, error)

    def at(self, position: Floats, roundoff: float) -> Points:
        """The points with those whitened positions."""
        return self.points(self.unwhitened(position), roundoff)


whitening_of = lru_cache(64)(Whitening)
