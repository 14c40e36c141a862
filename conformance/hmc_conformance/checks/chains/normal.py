"""Payoffs against the claim that vectors are N(0, I): likelihood ratios of other laws to it.

Vectors lie along the last axis. Scores and payoffs are stacked along a new first axis.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from hmc_conformance.checks.registry import SufficientStatistics
from hmc_conformance.numerics import norm, total
from hmc_reference.arithmetic import FLOAT64, Floats

_SHIFTS = np.array([0.6, -0.6, 2.2, -2.2])  # a mild one and a gross one, in standard deviations
_VARIANCES = np.array([1.6, 0.5])
FAR = 5  # further out than this, float32's rounding is no longer rare beside the tail itself
_RADIUS_CUTS = np.arange(0.75, 4, 0.75)[:, None]
_COORDINATE_CUTS = np.arange(1.75, FAR, 0.25)
_NONE_FAR = np.array([0.25, 0.6, 0.9])  # chances that no coordinate is beyond a cut
_BLOCK = 12  # the leading coordinates, whose covariances are learned too
_STANDS_OUT = 20  # a squared z-score that chance does not give among some thousands of entries

# No one chain may win more than this on a bet that was learned from others. If it happens to share
# a seed with one of them, it has told the bet its own numbers in advance.
MOST_FROM_ONE_CHAIN = 100

CUT = 3  # errors are measured on values that are cut off here, so that they are bounded
_CUT_SQUARE = special.chdtr(3, CUT**2) + CUT**2 * special.chdtrc(1, CUT**2)  # E min(z², 9)
_CUT_SLOPE = special.chdtr(3, CUT**2)  # its derivative by the variance
LARGEST_EXCESS = (CUT**2 - _CUT_SQUARE) / _CUT_SLOPE


def three(z: NDArray[Any]) -> NDArray[Any]:
    """The first, second and last coordinates, so that every dimension gives the same width."""
    return np.moveaxis(z, -1, 0)[[0, 1 % z.shape[-1], -1]]


def radius(z: Floats) -> Floats:
    """|z|, mapped to N(0, 1)."""
    scores = special.ndtri(special.chdtr(z.shape[-1], total(z * z)))
    return np.asarray(np.clip(scores, -FAR, FAR))[None]


def rough_radius(z: Floats) -> Floats:
    """Wilson and Hilferty's cheap version of `radius`, for where its law need not be known."""
    return np.asarray((4.5 * z.shape[-1]) ** 0.5 * (np.cbrt(total(z * z) / z.shape[-1]) - 1))[None]


def along(z: Floats, direction: Floats) -> Floats:
    """z along a direction that was fixed before it, and NaN where there is none.

    A length that overflows or underflows would give a score of 0 or ∞, which a bet could win on.
    """
    length = norm(direction)
    return np.where((length > 0) & (length < np.inf), total(z * direction) / length, np.nan)[None]


def axes(z: Floats) -> Floats:
    """Three coordinates, their three diagonals, and the main diagonal."""
    index = np.arange(z.shape[-1], dtype=float)
    chosen = 1.0 * np.equal.outer(three(index), index)
    directions = np.vstack([chosen, chosen + np.roll(chosen, 1, 0), np.ones(z.shape[-1])])
    return np.tensordot((directions / norm(directions)[:, None]).astype(z.dtype), z, axes=(1, -1))


def shifted(scores: Floats, strengths: int = 2) -> Floats:
    """Against a mean of 0. A NaN score is no bet."""
    return shifted_by(scores, _SHIFTS[: 2 * strengths])


def shifted_by(scores: Floats, shifts: Floats) -> Floats:
    return _ratios(np.clip(scores, -FAR, FAR), shifts, shifts**2 / 2)


def stretched(scores: Floats) -> Floats:
    """Against a variance of 1."""
    return _ratios(np.minimum(scores**2, FAR**2), (1 - 1 / _VARIANCES) / 2, np.log(_VARIANCES) / 2)


def cut(radii: Floats) -> Floats:
    """Against either tail's being there at all, from wherever on a grid it may be cut off."""
    inside = special.ndtr(_RADIUS_CUTS)
    return np.vstack([(radii < _RADIUS_CUTS) / inside, (radii > -_RADIUS_CUTS) / inside])


def clipped(z: Floats) -> Floats:
    """The same for the coordinates, taken eight vectors at a time: a bet wins only by lasting."""
    flat = np.abs(z).ravel()
    firsts = np.arange(0, flat.size, 8 * z.shape[-1])
    largest, sizes = np.maximum.reduceat(flat, firsts), np.diff(firsts, append=flat.size)
    log_inside = np.log(special.erf(_COORDINATE_CUTS / 2**0.5))[:, None]
    return np.asarray(
        (largest < _COORDINATE_CUTS[:, None]) * np.exp(np.fmin(-log_inside * sizes, 60))
    )


def light_tails(z: Floats) -> Floats:
    """That a vector has no coordinate beyond a cut, more often than a Gaussian one."""
    largest = np.abs(z).max(axis=-1)
    cuts = -special.ndtri((1 - _NONE_FAR ** (1 / z.shape[-1])) / 2)
    return np.array([(largest < cut) / chance for cut, chance in zip(cuts, _NONE_FAR, strict=True)])


def _ratios(values: Floats, slopes: Floats, offsets: Floats) -> Floats:
    """exp(slope × value - offset), for each pair and each row of `values`."""
    shape = (-1, *[1] * values.ndim)
    logs = slopes.reshape(shape) * values - offsets.reshape(shape)
    logs[:, np.isnan(values)] = 0
    return np.asarray(np.exp(logs, out=logs).reshape(-1, *values.shape[1:]))


def misshapen(z: Floats) -> Floats:
    """Against the Gaussian shape of the coordinates: long tails, a peak, and skew."""
    x = np.ascontiguousarray(np.moveaxis(z, -1, 0))  # a product is quickest along the first axis
    dimension, squares = len(x), x * x
    rows, bell = [(squares * squares).sum(axis=0) / (3 * dimension)], np.exp(-squares)
    for wave in ((1 - 3 * squares) * bell, 2.3 * x * bell):  # within ±1, and of mean 0
        wave *= 0.8 / dimension**0.4
        rows += [(1 + wave).prod(axis=0), (1 - wave).prod(axis=0)]
    return np.array(rows)


def excess_variance(z: Floats) -> Floats:
    """A bounded z² - 1. Its mean is 0, and to first order the error in the variance."""
    return np.asarray((np.minimum(z * z, CUT**2) - _CUT_SQUARE) / _CUT_SLOPE)


@dataclass(frozen=True)
class Moments(SufficientStatistics):
    """A check subclasses this for its own vectors."""

    count: int = 0
    sums: Any = 0
    squares: Any = 0
    products: Any = 0

    @classmethod
    def of(cls, z: Floats) -> Self:
        rows = np.clip(z.reshape(-1, z.shape[-1]), -30, 30)
        block = rows[:, :_BLOCK]
        return cls(len(rows), rows.sum(axis=0), np.einsum("ni,ni->i", rows, rows), block.T @ block)

    def log_ratio(self, z: Floats, dependence: float = 1, distance: float = 0) -> Floats:
        """Of the Gaussian that is fitted to these moments, to N(0, I).

        One independent draw is worth `dependence` of these. A fit that is nearer to N(0, I) than
        `distance`, in standard deviations, is moved out to there.
        """
        if not self.count:
            return np.zeros(z.shape[:-1])
        count, squares = self.count / dependence, self.squares / self.count
        mean = shrunk(self.sums / self.count, np.full(z.shape[-1], 1 / count))
        identity, overall = np.eye(len(self.products)), squares.mean()
        block = shrunk(self.products / self.count - overall * identity, (1 + identity) / count)
        changes, vectors = np.linalg.eigh(block)
        others = shrunk(squares[_BLOCK:] - overall, np.full(len(squares[_BLOCK:]), 2 / count))
        changes = np.append(changes, others) + (overall - 1) * count / (count + 1)
        logs = np.log(np.maximum(1 + changes, 0.1))
        gain = max(1, distance / np.sqrt(mean @ mean + logs @ logs / 2 + 1e-30))
        offset, logs = z - gain * mean, gain * logs
        offset[..., :_BLOCK] = FLOAT64.linear(vectors.T)(offset[..., :_BLOCK])
        return np.asarray((total(z * z - offset**2 * np.exp(-logs)) - logs.sum()) / 2)


def shrunk(estimates: Floats, variances: Floats) -> Floats:
    """James-Stein shrinkage toward 0, which spares the entries that stand out by themselves."""
    signal = estimates**2 / variances
    factor = max(0.0, 1 - signal.size / max(signal.sum(), 1e-300))
    return np.asarray(estimates * np.where(signal > _STANDS_OUT, 1, factor))
