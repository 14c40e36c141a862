"""Each momentum p beside the one that was kept, k. A valid refresh is p = c k + √(1 - c²) z."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hmc_conformance.numerics import Flags, Sums, total
from hmc_reference.arithmetic import Floats

# The persistence is clearly not 0 when its estimate is this many standard errors away.
_CLEAR_Z_SCORE = 3.5
# Estimates of it are clipped here, so that the fresh variance stays positive.
_LARGEST_PERSISTENCE = 1 - 1e-9


@dataclass(frozen=True)
class Products(Sums):
    """All that the likelihood of c depends on: the number of coordinates, Σ p², Σ pk and Σ k²."""

    count: Any = 0
    pp: Any = 0
    pk: Any = 0
    kk: Any = 0

    def summed(self, chosen: Flags | bool = True) -> Products:
        parts = np.array([self.count, self.pp, self.pk, self.kk], dtype=float)
        return Products(*(parts * chosen).sum(axis=1).tolist())

    @property
    def persists(self) -> bool:
        """Whether c is clearly not 0."""
        return bool(self.pk**2 > _CLEAR_Z_SCORE**2 * self.kk)

    @property
    def slope(self) -> float:
        """The persistence, by least squares."""
        return float(self.pk / self.kk)

    @property
    def spread(self) -> float:
        """The variance of what that leaves."""
        return max(float(self.residual(self.slope) / self.count), 1e-300)

    @property
    def misfit(self) -> float:
        """The log likelihood that is lost by holding that variance to 1 - c²."""
        return float(-self.count * (np.log(self.spread) + 1) / 2 - self.best_log_likelihood())

    def residual(self, c: Any) -> Any:
        return self.pp - 2 * c * self.pk + c**2 * self.kk

    def log_likelihood(self, c: Any, excess: Any = 1) -> Any:
        """With `excess` times as much fresh variance as is right."""
        variance = excess * (1 - c**2)
        return -(self.count * np.log(variance) + self.residual(c) / variance) / 2

    def best_log_likelihood(self) -> float:
        """Over every c. Its derivative is 0 at the roots of a cubic."""
        if not self.count:
            return 0
        cross = self.pk / self.count
        rest = 1 - (self.pp + self.kk) / self.count
        companion = np.array([[cross, rest, cross], [1, 0, 0], [0, 1, 0]])
        roots = np.linalg.eigvals(companion).real if np.isfinite(cross + rest) else np.zeros(1)
        return float(
            self.log_likelihood(roots.clip(-_LARGEST_PERSISTENCE, _LARGEST_PERSISTENCE)).max()
        )

    def persistence(self) -> Any:
        """An estimate of c, or 0 where there are no pairs. It is the likelier of the slope, and of
        one step of Fisher's scoring that takes the chain to be at equilibrium.
        """
        c = 2 * self.pk / (self.pp + self.kk)
        apart = self.residual(1) / (2 * self.count)
        along = self.residual(-1) / (2 * self.count)
        c = ((along - 1) * (1 - c) ** 2 - (apart - 1) * (1 + c) ** 2) / (2 + 2 * c**2)
        estimates = np.nan_to_num([c, self.pk / self.kk])
        c, slope = estimates.clip(-_LARGEST_PERSISTENCE, _LARGEST_PERSISTENCE)
        return np.where(self.log_likelihood(slope) > self.log_likelihood(c), slope, c)


@dataclass(frozen=True)
class Refreshes:
    """Whitened rows. `kept` is 0 where there was nothing to keep, and NaN where it is not known."""

    momentum: Floats
    kept: Floats
    # This is the gradient at the point where the refresh is made.
    gradient: Floats

    def at(self, chosen: Flags) -> Refreshes:
        parts = self.momentum, self.kept, self.gradient
        return Refreshes(*(part.compress(chosen, axis=0) for part in parts))

    @cached_property
    def known(self) -> Flags:
        return np.asarray(np.isfinite(total(self.momentum) + total(self.kept)))

    @cached_property
    def products(self) -> Products:
        """For each row. They are 0 unless a known momentum was kept."""
        p = self.momentum
        k = self.kept
        parts = np.array([total(p * p), total(p * k), total(k * k)])
        paired = np.isfinite(parts.sum(axis=0)) & (parts[2] > 0)
        return Products(k.shape[1] * paired, *np.where(paired, parts, 0))
