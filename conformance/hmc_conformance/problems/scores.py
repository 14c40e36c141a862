"""Scores: coordinates in which a target is N(0, I), or as near as its draws can bring it."""

from collections.abc import Callable

import numpy as np
from scipy import special

from hmc_conformance.problems.problem import Problem
from hmc_conformance.problems.starts import starts
from hmc_reference.arithmetic import Floats
from hmc_reference.targets import ExactTarget

# A target with no map of its own is ranked among this many of its draws.
_SAMPLE_SIZE = 4096
# Scores are clipped here. No exact draw is further out than this.
LARGEST_SCORE = 8
# A direction with less variance than this is stretched only as if it had this much.
_LEAST_VARIANCE = 0.01


def scorer(problem: Problem) -> Callable[[Floats], Floats]:
    """The target's own map. Failing that, each coordinate by its rank in a sample, decorrelated."""
    target = problem.target
    if isinstance(target, ExactTarget):
        return lambda q: np.clip(target.to_normal(q), -LARGEST_SCORE, LARGEST_SCORE)
    sample = starts(problem, _SAMPLE_SIZE, np.random.default_rng(0))
    tables = [np.unique(column, return_counts=True) for column in sample.T]
    knots = [
        (values, special.ndtri((np.cumsum(counts) - counts / 2) / _SAMPLE_SIZE))
        for values, counts in tables
    ]

    def ranked(q: Floats) -> Floats:
        return np.stack([np.interp(q[..., i], *knot) for i, knot in enumerate(knots)], axis=-1)

    centre = ranked(sample).mean(axis=0)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(ranked(sample).T)))
    whiten = axes / np.sqrt(np.maximum(variances, _LEAST_VARIANCE)) @ axes.T
    return lambda q: np.clip((ranked(q) - centre) @ whiten, -LARGEST_SCORE, LARGEST_SCORE)
