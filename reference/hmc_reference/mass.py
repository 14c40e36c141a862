"""Symmetric positive definite matrices: the mass, and a Gaussian's covariance."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hmc_reference.arithmetic import Arithmetic, Floats, Vector, exact_array


class PositiveDefinite:
    """Given as None (the identity), as its diagonal, or in full, and applied at its cheapest."""

    def __init__(self, values: Any, dimension: int, name: str = "mass") -> None:
        entries = exact_array(np.ones(dimension) if values is None else values)
        if entries.shape not in ((dimension,), (dimension, dimension)):
            raise ValueError(
                f"the {name} has shape {entries.shape}, but the dimension is {dimension}"
            )
        rounded = entries.astype(float)
        self.matrix: Floats = np.diag(rounded) if entries.ndim == 1 else rounded
        scale = np.sqrt(np.abs(np.diag(self.matrix)))
        # A computed inverse is symmetric only to rounding error, and users pass those.
        if (np.abs(self.matrix - self.matrix.T) > 1e-9 * np.outer(scale, scale)).any():
            raise ValueError(f"the {name} is not symmetric")
        try:
            np.linalg.cholesky(self.matrix)
        except np.linalg.LinAlgError:
            raise ValueError(f"the {name} is not positive definite") from None
        if entries.ndim == 2:
            is_diagonal = np.count_nonzero(entries) == dimension
            entries = np.diag(entries) if is_diagonal else (entries + entries.T) / 2
        self.entries = entries

    def solver(self, arithmetic: Arithmetic) -> Callable[[Vector], Vector]:
        """The map x -> M⁻¹x."""
        if self.entries.ndim == 2:
            return arithmetic.linear(arithmetic.inverse(arithmetic.array(self.entries)))
        if (self.entries == 1).all():
            return lambda x: x
        diagonal = arithmetic.array(self.entries)
        return lambda x: x / diagonal

    def root(self, arithmetic: Arithmetic) -> Callable[[Vector], Vector]:
        """The map z -> Cz with CCᵀ = M, which takes N(0, I) to N(0, M)."""
        entries = arithmetic.array(self.entries)
        if entries.ndim == 2:
            return arithmetic.linear(arithmetic.cholesky(entries))
        scale = arithmetic.function("sqrt")(entries)
        return lambda z: z * scale
