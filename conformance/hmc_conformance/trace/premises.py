"""Whether the premises of a reading are plausible, where the points cannot confirm them.

One point fits any step size, so such paths are read at the problem's. And the share of a momentum
that is kept is taken to be the same throughout a round. This is a test of those premises and not of
the sampler: if the momenta that they give are implausible, the trace counts as unreadable. It is
set to trip well before a bet could be won.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from hmc_conformance.numerics import Sums, norm, total
from hmc_conformance.trace.refreshes import Refreshes

_IMPLAUSIBLE = 5  # standard errors
_FEWEST_MOMENTA, _FAR_MORE = 20, 3
_SHAPE, _SPREAD = np.array([0, 0, 1, 1, 0]), np.array([0, 0, 0, 1, 1])
_SKEW = np.array([0, 0, 0, 30, 30])  # added to a variance: a sum of a few squares has a long tail
_FAR, _FARTHEST = 3, 8  # standard deviations, at which a size is cut off in a square, and at all
_CUT_SQUARE = special.chdtr(3, _FAR**2) + _FAR**2 * special.chdtrc(1, _FAR**2)  # its mean square


@dataclass(frozen=True)
class Misfit(Sums):
    """Scores and their variances: for the size of a first momentum, and for the fresh part of a
    later one: its size, its lean on the gradient, and how much it varies, in size and along the
    kept momentum.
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
        return bool(np.any(np.square(self.scores) > _IMPLAUSIBLE**2 * (self.variances + _SKEW)))


def misfit(refreshes: Refreshes, step_size: float) -> Misfit:
    """The rows must be ones that a wrong flip has no bearing on."""
    p, k, gradient = refreshes.momentum, refreshes.kept, refreshes.gradient
    if (dimension := p.shape[1]) < 3:
        return Misfit()  # a slope and a spread could fit anything
    later, pairs = refreshes.products.count > 0, refreshes.products.summed()
    slope, spread, excess, sized = 0.0, 1.0, 0.0, 0
    if later.any():
        slope, spread = pairs.slope, pairs.spread
        # What each tells of the step. Where the lean tells far more, a wrong size is the sampler's.
        by_size = pairs.count * spread / (1 + slope**2)
        by_lean = ((1 + slope) * step_size) ** 2 * np.square(gradient[later]).sum() / (2 * spread)
        sized = pairs.count * (not by_lean > _FAR_MORE * by_size)
        excess = np.sign(spread + slope**2 - 1) * np.sqrt(2 * max(pairs.misfit, 0) * sized)
    fresh = np.where(later[:, None], (p - slope * k) / spread**0.5, p)
    size = special.ndtri(special.chdtr(dimension, total(fresh * fresh))).clip(-_FARTHEST, _FARTHEST)
    lean = np.nan_to_num(total(fresh * gradient) / norm(gradient))
    along = (total(fresh * k) / norm(k))[later]
    # Each fitted number takes up one degree of freedom.
    varies = [(np.fmin(it**2, _FAR**2) - _CUT_SQUARE).sum() + later.any() for it in (size, along)]
    # A share that is only seldom another shows as an outlier along the kept momentum.
    varies[0] += np.inf if (np.abs(along) > _FARTHEST).any() else 0
    scores = [size[~later].sum(), excess, lean.sum(), *varies]
    variances = [(~later).sum(), sized, len(p), 2 * len(p), 2 * len(along)]
    return Misfit(np.array(scores), np.array(variances))
