"""Scores of vectors that should be N(0, I), each of which is then N(0, 1).

Vectors lie along the last axis. Scores are stacked along a new first axis.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from hmc_conformance.evalues.likelihood_ratio import LARGEST_SCORE
from hmc_conformance.numerics import norm, total
from hmc_reference.arithmetic import Floats

# The score of a radius is clipped here.
FAR = LARGEST_SCORE
# Errors are measured on values that are clipped here, so that they are bounded.
CUT = 3
# This is the mean of min(z², CUT²).
_CUT_SQUARE = special.chdtr(3, CUT**2) + CUT**2 * special.chdtrc(1, CUT**2)
# This is the derivative of that mean by the variance.
_CUT_SLOPE = special.chdtr(3, CUT**2)
LARGEST_EXCESS = (CUT**2 - _CUT_SQUARE) / _CUT_SLOPE


def three(z: NDArray[Any]) -> NDArray[Any]:
    """The first, second and last coordinates, so that every dimension gives the same width."""
    return np.array([z[..., 0], z[..., 1 % z.shape[-1]], z[..., -1]])


def radius(z: Floats) -> Floats:
    """|z|, mapped to N(0, 1)."""
    scores = special.ndtri(special.chdtr(z.shape[-1], total(z * z)))
    return np.asarray(np.clip(scores, -FAR, FAR))[None]


def rough_radius(z: Floats) -> Floats:
    """Wilson and Hilferty's cheap version of `radius`, for where its law need not be known."""
    return np.asarray((4.5 * z.shape[-1]) ** 0.5 * (np.cbrt(total(z * z) / z.shape[-1]) - 1))[None]


def along(z: Floats, direction: Floats) -> Floats:
    """z along a direction that was fixed before it, and NaN where there is none.

    A length that overflows or underflows would give a score of 0 or ∞, which is not normal.
    """
    length = norm(direction)
    return np.where((length > 0) & (length < np.inf), total(z * direction) / length, np.nan)[None]


def axes(z: Floats) -> Floats:
    """Three coordinates, their three diagonals, and the main diagonal."""
    directions = _directions(z.shape[-1]).astype(z.dtype)
    scores = directions @ z.reshape(-1, z.shape[-1]).T
    return np.asarray(scores.reshape(len(directions), *z.shape[:-1]))


@cache
def _directions(dimension: int) -> Floats:
    index = np.arange(dimension)
    chosen = 1.0 * np.equal.outer(three(index), index)
    directions = np.vstack([chosen, chosen + np.roll(chosen, 1, 0), np.ones(dimension)])
    return np.asarray(directions / norm(directions)[:, None])


def excess_variance(z: Floats) -> Floats:
    """A bounded z² - 1. Its mean is 0, and to first order the error in the variance."""
    return np.asarray((np.minimum(z * z, CUT**2) - _CUT_SQUARE) / _CUT_SLOPE)
