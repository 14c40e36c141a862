"""Symmetric positive definite matrices: the mass, and a Gaussian's covariance."""

from functools import cached_property
from typing import Any

import numpy as np

from hmc_reference.arithmetic import (
    FLOAT64,
    Arithmetic,
    Floats,
    Map,
    Matrix,
    exact_array,
    unchanged,
)

# This much relative asymmetry is allowed. Users pass computed inverses, which are symmetric only to
# rounding error.
_ASYMMETRY = 1e-9
_ROUNDING = np.finfo(float).eps


class PositiveDefinite:
    """Given as None (the identity), as its diagonal, or in full, and applied at its cheapest.

    `entries` is exact, and is only the diagonal where the rest is zero. `matrix` is float64.
    """

    def __init__(self, values: Any, dimension: int, name: str = "mass") -> None:
        entries = exact_array(np.ones(dimension) if values is None else values)
        if entries.shape not in ((dimension,), (dimension, dimension)):
            raise ValueError(
                f"the {name} has shape {entries.shape}, but the dimension is {dimension}"
            )
        self.entries = _compact(entries)
        if self.entries.ndim == 2:
            if not _is_symmetric(FLOAT64.array(entries)):
                raise ValueError(f"the {name} is not symmetric")
            self.entries = (entries + entries.T) / 2
        if not _is_positive(FLOAT64.array(self.entries)):
            raise ValueError(f"the {name} is not positive definite")

    @cached_property
    def matrix(self) -> Floats:
        rounded = FLOAT64.array(self.entries)
        return np.diag(rounded) if rounded.ndim == 1 else np.array(rounded)

    def solver(self, arithmetic: Arithmetic) -> Map:
        """The map x -> M⁻¹x. M is inverted in the number type, at its full precision."""
        entries = arithmetic.array(self.entries)
        if entries.ndim == 2:
            return arithmetic.linear(arithmetic.inverse(entries))
        return unchanged if all(self.entries == 1) else arithmetic.diagonal(1 / entries)

    def root(self, arithmetic: Arithmetic) -> Map:
        """The map z -> Cz with CCᵀ = M, which takes N(0, I) to N(0, M)."""
        entries = arithmetic.array(self.entries)
        if entries.ndim == 2:
            return arithmetic.linear(arithmetic.cholesky(entries))
        return arithmetic.diagonal(arithmetic.entrywise(arithmetic.function("sqrt"))(entries))


def multiplier(matrix: Matrix, arithmetic: Arithmetic) -> Map:
    """The map x -> matrix x for any exact square matrix, at its cheapest."""
    entries = _compact(matrix)
    if entries.ndim == 2:
        return arithmetic.linear(arithmetic.array(entries))
    return unchanged if all(entries == 1) else arithmetic.diagonal(arithmetic.array(entries))


def _compact(entries: Matrix) -> Matrix:
    if entries.ndim == 2 and np.count_nonzero(entries) == np.count_nonzero(np.diag(entries)):
        return np.diag(entries)
    return entries


def _is_symmetric(matrix: Floats) -> bool:
    scale = np.sqrt(np.abs(np.diag(matrix)))
    return bool((np.abs(matrix - matrix.T) <= _ASYMMETRY * np.outer(scale, scale)).all())


def _is_positive(matrix: Floats) -> bool:
    """A singular matrix can pass Cholesky's test, on a pivot that is only rounding error."""
    if matrix.ndim == 1:
        return bool((matrix > 0).all())
    try:
        pivots = np.diag(np.linalg.cholesky(matrix)) ** 2
    except np.linalg.LinAlgError:
        return False
    return bool((pivots > 4 * len(matrix) * _ROUNDING * np.diag(matrix)).all())
