"""The plug-in likelihood ratio: of a Gaussian that is fitted to earlier vectors, to N(0, I)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hmc_conformance.numerics import Sums, total
from hmc_reference.arithmetic import FLOAT64, Floats

# Covariances are fitted among this many leading coordinates, and only variances beyond them.
_LEADING = 12
# Chance does not give a squared z-score this large among some thousands of estimates.
_STANDS_OUT = 20
# Values are clipped here before they are summed, so that one outlier cannot spoil the fit.
_LARGEST_VALUE = 30
# No fitted variance is smaller than this.
_LEAST_VARIANCE = 0.1

# One chain's e-value from a fit to other chains is capped here. If it happens to share a seed with
# one of them, then the fit has seen its numbers in advance.
MOST_FROM_ONE_CHAIN = 100


@dataclass(frozen=True)
class GaussianFit(Sums):
    count: int = 0
    sums: Any = 0
    squares: Any = 0
    products: Any = 0

    @classmethod
    def of(cls, z: Floats) -> Self:
        rows = np.clip(z.reshape(-1, z.shape[-1]), -_LARGEST_VALUE, _LARGEST_VALUE)
        block = rows[:, :_LEADING]
        return cls(len(rows), rows.sum(axis=0), np.einsum("ni,ni->i", rows, rows), block.T @ block)

    def log_ratio(self, z: Floats, autocorrelation_time: float = 1, distance: float = 0) -> Floats:
        """A fit that is nearer to N(0, I) than `distance`, in standard deviations, is moved out."""
        if not self.count:
            return np.zeros(z.shape[:-1])
        count = self.count / autocorrelation_time
        squares = self.squares / self.count
        overall = squares.mean()
        identity = np.eye(len(self.products))
        mean = _shrunk(self.sums / self.count, 1 / count)
        block = _shrunk(self.products / self.count - overall * identity, (1 + identity) / count)
        changes, vectors = np.linalg.eigh(block)
        others = _shrunk(squares[_LEADING:] - overall, 2 / count)
        changes = np.append(changes, others) + (overall - 1) * count / (count + 1)
        logs = np.log(np.maximum(1 + changes, _LEAST_VARIANCE))
        gain = max(1, distance / np.sqrt(mean @ mean + logs @ logs / 2 + 1e-30))
        logs *= gain
        offset = z - gain * mean
        offset[..., :_LEADING] = FLOAT64.linear(vectors.T)(offset[..., :_LEADING])
        return np.asarray((total(z * z - offset**2 * np.exp(-logs)) - logs.sum()) / 2)


def _shrunk(estimates: Floats, variances: Floats | float) -> Floats:
    """James-Stein shrinkage toward 0, which spares the estimates that stand out by themselves."""
    signal = estimates**2 / variances
    factor = max(0.0, 1 - signal.size / max(signal.sum(), 1e-300))
    return np.asarray(estimates * np.where(signal > _STANDS_OUT, 1, factor))
