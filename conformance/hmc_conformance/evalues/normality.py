"""E-values against N(0, 1) for scores, and against N(0, I) for vectors along the last axis."""

import numpy as np
from scipy import special

from hmc_conformance.evalues.likelihood_ratio import (
    LARGEST_SCORE,
    capped_exp,
    normal_mean,
    normal_variance,
)
from hmc_reference.arithmetic import Floats

# These are the alternative means, in standard deviations.
MILD_SHIFTS = np.array([0.6, -0.6])
MILD_AND_GROSS_SHIFTS = np.array([0.6, -0.6, 2.2, -2.2])
# These are the alternative variances.
_VARIANCES = np.array([1.6, 0.5])
# A score may be truncated at any of these places.
_SCORE_CUTS = np.arange(0.75, 4, 0.75)[:, None]
# A coordinate may be clipped at any of these places.
_COORDINATE_CUTS = np.arange(1.75, LARGEST_SCORE, 0.25)[:, None]
# This many vectors make one observation of whether the coordinates are clipped.
_VECTORS_IN_A_BLOCK = 8
# Cuts are placed so that a normal vector has no coordinate beyond them with these chances.
_CHANCES_WITHIN_CUT = np.array([0.25, 0.6, 0.9])


def shifted(scores: Floats, shifts: Floats = MILD_SHIFTS) -> Floats:
    """Against a mean of 0, for each shift and each row of scores."""
    return _by_row(normal_mean(scores, shifts.reshape(-1, *[1] * scores.ndim)))


def stretched(scores: Floats) -> Floats:
    """Against a variance of 1, for each row of scores."""
    return _by_row(normal_variance(scores, _VARIANCES.reshape(-1, *[1] * scores.ndim)))


def _by_row(e_values: Floats) -> Floats:
    alternatives, rows, *observations = e_values.shape
    return e_values.reshape(alternatives * rows, *observations)


def truncated(scores: Floats) -> Floats:
    """The likelihood ratios of normal laws that lack one of their tails."""
    inside = special.ndtr(_SCORE_CUTS)
    return np.vstack([(scores < _SCORE_CUTS) / inside, (scores > -_SCORE_CUTS) / inside])


def clipped(z: Floats) -> Floats:
    """The likelihood ratios of laws whose coordinates all stay within a cut."""
    sizes = np.abs(z).ravel()
    firsts = np.arange(0, sizes.size, _VECTORS_IN_A_BLOCK * z.shape[-1])
    largest = np.maximum.reduceat(sizes, firsts)
    counts = np.diff(firsts, append=sizes.size)
    log_inside = np.log(special.erf(_COORDINATE_CUTS / 2**0.5)) * counts
    return np.asarray((largest < _COORDINATE_CUTS) * capped_exp(-log_inside))


def light_tails(z: Floats) -> Floats:
    """The same for single vectors, with cuts that follow the dimension."""
    largest = np.abs(z).max(axis=-1)
    chances = _CHANCES_WITHIN_CUT.reshape(-1, *[1] * largest.ndim)
    cuts = -special.ndtri((1 - chances ** (1 / z.shape[-1])) / 2)
    return np.asarray((largest < cuts) / chances)


def misshapen(z: Floats) -> Floats:
    """The likelihood ratios of laws whose coordinates have long tails, a peak or a skew."""
    x = np.ascontiguousarray(np.moveaxis(z, -1, 0))  # A product is quickest along the first axis.
    dimension = len(x)
    squares = x * x
    bell = np.exp(-squares)
    rows = [(squares * squares).sum(axis=0) / (3 * dimension)]
    # Both of these perturbations of the density are within ±1, and have mean 0.
    for perturbation in ((1 - 3 * squares) * bell, 2.3 * x * bell):
        perturbation *= 0.8 / dimension**0.4
        rows += [(1 + perturbation).prod(axis=0), (1 - perturbation).prod(axis=0)]
    return np.array(rows)
