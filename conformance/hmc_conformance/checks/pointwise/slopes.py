"""The gradient against the potential on a segment: U must change by the integral of its slope.

Both are fitted by polynomials. What the fits miss, whether kinks, ripples or rounding, sets the
tolerance, so nothing need be known about the target's smoothness or precision.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from hmc_conformance.checks.pointwise.cases import COARSEST, NOISE_MARGIN
from hmc_conformance.checks.pointwise.rounding import SAFETY
from hmc_conformance.numerics import UNIT_ROUNDOFF
from hmc_conformance.problems.problem import Problem
from hmc_reference.arithmetic import Floats

# Chebyshev's nodes weigh alike in a fit. They are moved a little, or rounding errors could pair up.
_NODES = np.cos(np.pi * (np.arange(16) + 0.5 + 0.3 * np.sin(np.arange(16) ** 2)) / 16)
# The polynomials have this degree, which leaves eight residuals.
_DEGREE = 7
_BASIS = chebyshev.chebvander(_NODES, _DEGREE)
_FIT = np.linalg.pinv(_BASIS)
# Half a segment is each of these fractions of the direction in turn.
_HALF_LENGTHS = 4.0 ** -np.arange(12)
# This error is always allowed, since a constant may be rounded to float32 in only one function.
_ERROR_IN_CONSTANTS = 32 * UNIT_ROUNDOFF["float32"]


class Slopes(NamedTuple):
    """Along a direction whose length makes a typical slope 1."""

    error: float
    allowed: float
    by_gradient: float
    by_differences: float

    @property
    def fails(self) -> bool:
        return self.error > self.allowed


def compare_slopes(problem: Problem, q: Floats, direction: Floats) -> Slopes | None:
    """On shorter and shorter segments, until rounding outweighs what the fits miss.

    Stop there: on a segment shorter still, a rounded U is flat, and flat looks smooth.
    """
    best = None
    for half_length in _HALF_LENGTHS:
        points = q + np.outer(half_length * _NODES, direction)
        if not problem.within_bounds(points).all():
            continue
        potentials = problem.potential(points)
        terms = np.where(direction != 0, problem.gradient(points), 0) * direction
        if not (np.isfinite(potentials).all() and np.isfinite(terms).all()):
            continue
        floor = _ERROR_IN_CONSTANTS * (1 + float(np.linalg.norm(terms, axis=1).max()))
        slopes = _compare(potentials / half_length, terms.sum(axis=1), floor)
        if best and (slopes.allowed > 3 * best.allowed or len(set(potentials)) < len(_NODES) / 2):
            break
        best = slopes if best is None or slopes.allowed < best.allowed else best
        if best.allowed < 2 * floor:
            break
    return best if best and (best.allowed < COARSEST or best.error > 10 * best.allowed) else None


def _compare(potentials: Floats, slopes: Floats, floor: float) -> Slopes:
    slope = _FIT @ slopes
    gap = potentials - potentials[0] - chebyshev.chebval(_NODES, chebyshev.chebint(slope))
    missed = abs(slopes - _BASIS @ slope).max() + abs(gap - _BASIS @ (_FIT @ gap)).max()
    rounding = SAFETY * UNIT_ROUNDOFF["float64"] * abs(potentials).max()
    given = chebyshev.chebval(0, slope)
    extra = chebyshev.chebval(0, chebyshev.chebder(_FIT @ gap))
    allowed = NOISE_MARGIN * missed + rounding + floor
    return Slopes(float(np.ptp(gap) / 2), float(allowed), float(given), float(given + extra))
