"""Typical points of a user's target, about which nothing else is known."""

from typing import NamedTuple

import numpy as np

from hmc_conformance.numerics import Flags
from hmc_conformance.problems.problem import Problem
from hmc_conformance.problems.starts import starts
from hmc_reference.arithmetic import Floats

_POINTS = 64
_SCATTERS = 4.0 ** -np.arange(12)  # of a step: the largest that keeps a point in the bulk is taken
# In a smooth target, a coordinate's spread times its slope's is at least 1 (Cramér and Rao).
_NARROW, _WIDENINGS = 0.1, 30
_BULK = 10  # U rises by about d/2 from the mode to the bulk, and may rise by d plus this


class TypicalPoints(NamedTuple):
    q: Floats
    spread: Floats  # of each coordinate
    discrete: Flags  # which coordinates repeat their values in exact draws


def typical_points(problem: Problem, rng: np.random.Generator) -> TypicalPoints:
    q = starts(problem, _POINTS, rng)
    if problem.draw is None:
        q = _widened(problem, _scattered(problem, q, rng), rng)
        discrete = np.zeros(problem.dimension, dtype=bool)
    else:
        ties = (np.diff(np.sort(q, axis=0), axis=0) == 0).sum(axis=0)
        discrete = (q == q.round()).all(axis=0) | (ties > _POINTS / 8)
    low, high = np.quantile(q, [0.16, 0.84], axis=0)  # a standard deviation, even with heavy tails
    one_step = problem.step_size * np.sqrt(problem.inverse_mass.diagonal())
    return TypicalPoints(q, np.where(high > low, (high - low) / 2, one_step), discrete)


def _scattered(problem: Problem, q: Floats, rng: np.random.Generator) -> Floats:
    """Chains that never accept are still at the start, which may be a mode or a kink."""
    steps = problem.step_size * rng.standard_normal(q.shape) @ problem.inverse_root
    highest, left = problem.potential(q) + problem.dimension + _BULK, np.arange(len(q))
    for share in _SCATTERS:
        trial = q[left] + share * steps[left]
        fits = problem.potential(trial) < highest[left]
        q[left[fits]], left = trial[fits], left[~fits]
        if not len(left):
            break
    return q


def _widened(problem: Problem, q: Floats, rng: np.random.Generator) -> Floats:
    """A step that suits the narrowest coordinate leaves the wide ones where they started."""
    highest = problem.potential(q) + problem.dimension + _BULK
    for _ in range(_WIDENINGS):
        spread, slope = q.std(axis=0), np.sqrt((problem.gradient(q) ** 2).mean(axis=0))
        if not (narrow := spread * slope < _NARROW).any():
            break
        chosen = narrow & (rng.random(q.shape) < 0.5)  # or one wall would hold all of them back
        trial = q + 4 * spread * chosen * rng.standard_normal(q.shape)
        fits = problem.potential(trial) < highest
        q[fits] = trial[fits]
    return q
