"""Typical points of a user's target, about which nothing else is known."""

from typing import NamedTuple

import numpy as np

from hmc_conformance.numerics import Flags
from hmc_conformance.problems.problem import Problem
from hmc_conformance.problems.starts import starts
from hmc_reference.arithmetic import Floats

# This many typical points are found.
_POINTS = 64
# A point is perturbed by the largest of these fractions of a step that keeps it in the bulk.
_PERTURBATIONS = 4.0 ** -np.arange(12)
# In a smooth target, a coordinate's spread times its slope's is at least 1 (Cramér and Rao). So the
# points are too close together in a coordinate where that product is below this.
_NARROW = 0.1
# They are spread out in at most this many passes.
_WIDENINGS = 30
# U rises by about d/2 from the mode to the bulk. A point stays in the bulk if U rises by less than
# d plus this.
_BULK_MARGIN = 10


class TypicalPoints(NamedTuple):
    q: Floats
    # This is the spread of each coordinate.
    spread: Floats
    # This marks the coordinates that repeat their values in exact draws.
    discrete: Flags


def typical_points(problem: Problem, rng: np.random.Generator) -> TypicalPoints:
    q = starts(problem, _POINTS, rng)
    if problem.draw is None:
        q = _widened(problem, _perturbed(problem, q, rng), rng)
        discrete = np.zeros(problem.dimension, dtype=bool)
    else:
        ties = (np.diff(np.sort(q, axis=0), axis=0) == 0).sum(axis=0)
        discrete = (q == q.round()).all(axis=0) | (ties > _POINTS / 8)
    # These quantiles give a standard deviation, even with heavy tails.
    low, high = np.quantile(q, [0.16, 0.84], axis=0)
    one_step = problem.step_size * np.sqrt(problem.inverse_mass.diagonal())
    return TypicalPoints(q, np.where(high > low, (high - low) / 2, one_step), discrete)


def _perturbed(problem: Problem, q: Floats, rng: np.random.Generator) -> Floats:
    """Chains that never accept are still at the start, which may be a mode or a kink."""
    steps = problem.step_size * rng.standard_normal(q.shape) @ problem.inverse_root
    highest = problem.potential(q) + problem.dimension + _BULK_MARGIN
    left = np.arange(len(q))
    for fraction in _PERTURBATIONS:
        trial = q[left] + fraction * steps[left]
        fits = problem.potential(trial) < highest[left]
        q[left[fits]] = trial[fits]
        left = left[~fits]
        if not len(left):
            break
    return q


def _widened(problem: Problem, q: Floats, rng: np.random.Generator) -> Floats:
    """A step that suits the narrowest coordinate leaves the wide ones where they started."""
    highest = problem.potential(q) + problem.dimension + _BULK_MARGIN
    for _ in range(_WIDENINGS):
        spread = q.std(axis=0)
        slope = np.sqrt((problem.gradient(q) ** 2).mean(axis=0))
        narrow = spread * slope < _NARROW
        if not narrow.any():
            break
        # Only some coordinates move at once, or one support boundary would hold all of them back.
        chosen = narrow & (rng.random(q.shape) < 0.5)
        trial = q + 4 * spread * chosen * rng.standard_normal(q.shape)
        fits = problem.potential(trial) < highest
        q[fits] = trial[fits]
    return q
