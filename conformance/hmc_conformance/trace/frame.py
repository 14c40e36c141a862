"""The coordinates in which the mass is the identity, and how far rounding can move a point."""

from typing import Any, NamedTuple

import numpy as np

from hmc_conformance.problem import Problem
from hmc_reference.arithmetic import FLOAT64, Floats

UNIT_ROUNDOFF = {"float32": 2.0**-24, "float64": 2.0**-53}


def norm(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("...i,...i", vectors, vectors)))


class Points(NamedTuple):
    """Positions Cᵀq and gradients C⁻¹∇U, where M = CCᵀ, with U and a bound on rounding error."""

    position: Floats
    gradient: Floats
    potential: Floats
    error: Floats

    def at(self, index: Any) -> "Points":
        return Points(*(field[index] for field in self))


class Frame:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        root = np.abs(problem.root)
        # What a sampler can lose in multiplying by M⁻¹, or in whitening. Scale plays no part.
        self.conditioning = (root.T @ np.abs(problem.inverse_mass) @ root).sum(axis=1).max()
        self.position = FLOAT64.linear(problem.root.T)
        self.gradient = FLOAT64.linear(problem.inverse_root)
        self._magnitude = FLOAT64.linear(root.T)

    def points(self, q: Floats, roundoff: float, gradient: Floats | None = None) -> Points:
        gradient = self.gradient(self.problem.gradient(q) if gradient is None else gradient)
        kick = np.nan_to_num(norm(gradient), nan=0) * self.problem.step_size**2
        size = norm(self._magnitude(np.abs(q))) + kick + self.problem.step_size
        error = roundoff * size * (16 + self.conditioning)
        return Points(self.position(q), gradient, self.problem.potential(q), error)
