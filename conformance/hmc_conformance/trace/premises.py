"""Whether the premises of a reading are plausible, where the points cannot confirm them.

One point fits any step size, so such paths are read at the problem's. And the persistence of the
momentum is taken to be the same throughout a round. This is a test of those premises and not of the
sampler: if the momenta that they give are implausible, the trace counts as unreadable. It is set to
trip well before an e-process could reach its threshold.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from hmc_conformance.numerics import Sums, norm, total
from hmc_conformance.trace.refreshes import Refreshes

# A score is implausible when it is this many standard errors from 0.
_IMPLAUSIBLE_Z_SCORE = 5
# The premises have been tried once the spread of more than this many momenta has been scored.
_FEWEST_MOMENTA = 20
# The momenta's size is not scored if their correlation with the gradient carries over this many
# times as much information about the step.
_FAR_MORE_INFORMATION = 3
# Of the five scores of a `Misfit`, these select the correlation and the spread of the size.
_SHAPE = np.array([0, 0, 1, 1, 0])
# These select the scores of how much the momenta vary.
_SPREAD = np.array([0, 0, 0, 1, 1])
# Each score is tested alone, and so is the sum of the two sizes.
_TESTED = np.vstack([np.eye(5), [1, 1, 0, 0, 0]])
# These are added to the scores' variances, because a sum of a few squares has a long tail.
_ALLOWANCE_FOR_SKEW = np.array([0, 0, 0, 30, 30])
# A normal score is clipped at this many standard deviations before it is squared.
_CUT = 3
# No normal score should be further out than this many standard deviations.
_OUTLIER = 8
# A score of this size is implausible in any run.
_CERTAIN = 1e9
# This is the mean of min(z², _CUT²) for a standard normal z.
_CUT_SQUARE = special.chdtr(3, _CUT**2) + _CUT**2 * special.chdtrc(1, _CUT**2)


@dataclass(frozen=True)
class Misfit(Sums):
    """Five scores and their variances.

    The first is for the size of a chain's first momentum. The others are for the fresh part of a
    later one: its size, its correlation with the gradient, the spread of its size, and its spread
    along the kept momentum.
    """

    scores: Any = 0
    variances: Any = 0

    @property
    def of_shape(self) -> Misfit:
        return Misfit(self.scores * _SHAPE, self.variances * _SHAPE)

    @property
    def of_spread(self) -> Misfit:
        return Misfit(self.scores * _SPREAD, self.variances * _SPREAD)

    @property
    def is_tried(self) -> bool:
        return bool((self.variances * _SHAPE * _SPREAD).sum() > 2 * _FEWEST_MOMENTA)

    @property
    def implausible(self) -> bool:
        scores = _TESTED @ np.broadcast_to(self.scores, len(_SHAPE))
        variances = _TESTED @ (self.variances + _ALLOWANCE_FOR_SKEW)
        return bool(np.any(np.square(scores) > _IMPLAUSIBLE_Z_SCORE**2 * variances))


def misfit(refreshes: Refreshes, step_size: float) -> Misfit:
    """The rows must be ones that a wrong flip has no bearing on."""
    p = refreshes.momentum
    k = refreshes.kept
    gradient = refreshes.gradient
    dimension = p.shape[1]
    # In so few dimensions, a slope and a spread could fit anything.
    if dimension < 3:
        return Misfit()
    later = refreshes.products.count > 0
    pairs = refreshes.products.summed()
    slope = 0.0
    spread = 1.0
    excess = 0.0
    coordinates_scored = 0
    if later.any():
        slope = pairs.slope
        spread = pairs.spread
        # These measure how much the size and the correlation each tell of the step. Where the
        # correlation tells far more, a wrong size is the sampler's fault.
        by_size = pairs.count * spread / (1 + slope**2)
        squared_gradients = np.square(gradient[later]).sum()
        by_correlation = ((1 + slope) * step_size) ** 2 * squared_gradients / (2 * spread)
        coordinates_scored = pairs.count * (not by_correlation > _FAR_MORE_INFORMATION * by_size)
        # This is the signed root of a likelihood ratio, scaled as a sum over the coordinates.
        excess = np.sign(spread + slope**2 - 1) * np.sqrt(
            2 * max(pairs.misfit, 0) * coordinates_scored
        )
    fresh = np.where(later[:, None], (p - slope * k) / spread**0.5, p)
    size = special.ndtri(special.chdtr(dimension, total(fresh * fresh))).clip(-_OUTLIER, _OUTLIER)
    correlation = np.nan_to_num(total(fresh * gradient) / norm(gradient))
    along = (total(fresh * k) / norm(k))[later]
    # Each fitted number takes up one degree of freedom.
    varies = [
        (np.fmin(score**2, _CUT**2) - _CUT_SQUARE).sum() + later.any() for score in (size, along)
    ]
    # A persistence that differs only now and then shows as an outlier along the kept momentum.
    varies[0] += _CERTAIN * (np.abs(along) > _OUTLIER).any()
    scores = [size[~later].sum() * dimension**0.5, excess, correlation.sum(), *varies]
    variances = [p[~later].size, coordinates_scored, len(p), 2 * len(p), 2 * len(along)]
    return Misfit(np.array(scores), np.array(variances))
