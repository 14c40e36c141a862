"""The one online learner: which mixture of features has been furthest from a mean of 0.

Its weights come from earlier rounds alone. So the mixture has mean 0, or is symmetric, or is
exchangeable, whenever the features are. A poor choice of weights costs only power.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hmc_conformance.numerics import Sums, total
from hmc_reference.arithmetic import Floats

# This many standard errors of a feature's sum are put down to noise.
_THRESHOLD = 1.5
# This is added to each sum of squares, so that a feature that has hardly varied gets little weight.
_RIDGE = 1e-3


@dataclass(frozen=True)
class Learner(Sums):
    """The number of observations, and by feature, the sum of the values and of their squares."""

    count: int = 0
    sums: Any = 0
    squares: Any = 0

    @classmethod
    def of(cls, values: Floats) -> Self:
        """From an array (features, observations)."""
        return cls(values.shape[1], total(values), total(values * values))

    def weights(self, features: int) -> Floats:
        """For each feature, Σx/Σx², with Σx soft-thresholded as in the lasso.

        Σx/Σx² maximises Σ log(1 + λx) to second order (Waudby-Smith and Ramdas, 2024).
        """
        squares = self.squares + np.full(features, _RIDGE)
        signal = np.maximum(np.abs(self.sums) - _THRESHOLD * np.sqrt(squares), 0)
        return np.asarray(np.sign(self.sums) * signal / squares)

    def bounded_mixture(self, values: Floats) -> Floats:
        """One row, which is within ±1 if the features are."""
        weights = self.weights(len(values))
        return np.asarray(weights[None] @ values / max(np.abs(weights).sum(), 1e-300))
