"""Chains that start at exact draws. No mixing is needed: every later state has the law π too."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hmc_conformance.checks.chains import normal
from hmc_conformance.checks.chains.cosine_basis import cosine_basis
from hmc_conformance.checks.chains.deviations import deviations
from hmc_conformance.checks.registry import (
    Errors,
    EValues,
    Events,
    History,
    Passed,
    SufficientStatistics,
    chainwise,
)
from hmc_conformance.evalues import normality
from hmc_conformance.evalues.bounded_mean import above_zero, either_sign
from hmc_conformance.evalues.gaussian_fit import MOST_FROM_ONE_CHAIN, GaussianFit
from hmc_conformance.evalues.learner import Learner
from hmc_conformance.numerics import mean_along, total
from hmc_conformance.problems.starts import starts
from hmc_conformance.trace.observation import Observation
from hmc_reference import Gaussian
from hmc_reference.arithmetic import Floats

# Where a target has only exact draws, the products of this many coordinates are features.
_LEADING = 8
# Each score gives this many features, from the cosine basis.
_BASIS_SIZE = 4
# The mean along a chain is far less noisy than one draw. So a fitted alternative is moved this many
# standard deviations away from the target, even where the bias that it expects is smaller.
_LEAST_DISTANCE = 0.7
# These are the alternative means of the radius's score. The cosine basis sees smaller ones.
_GROSS_SHIFTS = np.outer([1.1, 2.2, 4.4], [1, -1]).ravel()
# The potential is centred on its median among this many exact draws.
_CENTRING_DRAWS = 64


@dataclass(frozen=True)
class DrawMoments(SufficientStatistics, GaussianFit):
    pass


@dataclass(frozen=True)
class Drifts(SufficientStatistics, Learner):
    pass


@dataclass(frozen=True)
class Autocorrelations(SufficientStatistics):
    """By feature, the sums of its squares and of its squared changes from draw to draw."""

    squares: Any = 0
    changes: Any = 0

    @classmethod
    def of(cls, features: Floats) -> Autocorrelations:
        values = features[..., 1:].reshape(len(features), -1)
        changes = np.diff(features).reshape(len(features), -1)
        return cls(np.vecdot(values, values), np.vecdot(changes, changes))

    def at_lag_one(self, features: int) -> Floats:
        estimates = 1 - (self.changes + np.ones(features)) / (2 * self.squares + 2)
        return np.asarray(np.clip(estimates, 0, 1))


def _drifts(features: Floats, autocorrelations: Floats) -> Floats:
    """One value for each chain, from features (k, chains, states) within ±1 whose mean is 0.

    It is Σ (f[t] - ρ f[t-1]), scaled to be within ±1, where ρ is the feature's autocorrelation.
    For a quick chain that is its mean. For a slow one it is its change from the exact start, which
    is far less noisy.
    """
    rho = autocorrelations[:, None]
    draws = features.shape[-1] - 1
    sums = (1 - rho) * total(features[..., 1:]) + rho * (features[..., -1] - features[..., 0])
    return np.asarray(sums / ((1 - rho) * draws + 2 * rho))


@chainwise("stationarity", needs="normal scores", transient=True)
def against_the_normal(observation: Observation, history: History) -> Events:
    """A mean of e-values over one chain is an e-value, however its draws are related."""
    scores = observation.scores
    z = np.ascontiguousarray(scores[:, 1:])
    size = normal.radius(scores)
    diagonal = total(scores)[None] / scores.shape[-1] ** 0.5
    shapes = cosine_basis(np.vstack([size, normal.three(scores), diagonal]), _BASIS_SIZE)
    shapes *= (3 - shapes * shapes) / 2  # Values that are nearer to ±1 give more power.
    # In fewer than three dimensions some of the coordinates are one and the same.
    different = np.array([2, 3, 2]) <= scores.shape[-1]
    pairs = shapes[0, 1:4] * shapes[0, [2, 3, 1]] * different[:, None, None]
    features = np.vstack([*shapes[:2], pairs, *shapes[2:]])
    autocorrelations = history.of(Autocorrelations).at_lag_one(len(features))
    drifts = _drifts(features, autocorrelations)
    rho = float(np.median(autocorrelations))
    log_ratio = history.of(DrawMoments).log_ratio(z, (1 + rho) / (1.01 - rho), _LEAST_DISTANCE)
    fitted = np.exp(np.fmin(log_ratio, np.log(MOST_FROM_ONE_CHAIN)))
    learned = above_zero(history.of(Drifts).bounded_mixture(drifts))
    ages = np.arange(1, observation.shape[1] + 1)  # A bias builds up along a chain.
    gross = normality.shifted(size[..., 1:], _GROSS_SHIFTS) @ (ages / ages.sum())
    tails = [normality.stretched(size[..., 1:]), normality.misshapen(z), normality.light_tails(z)]
    second_order = 2 * shapes.shape[1] + len(pairs)
    yield EValues(
        {
            "The draws are too spread out.": np.vstack([above_zero(-drifts[:1]), gross[0::2]]),
            "The draws are too tight.": np.vstack([above_zero(drifts[:1]), gross[1::2]]),
            "The draws have the wrong mean or covariance.": either_sign(drifts[1:second_order]),
            "The draws have the wrong shape.": np.vstack(
                [either_sign(drifts[second_order:]), mean_along(np.vstack(tails))]
            ),
            "The draws do not have the target's distribution.": np.vstack(
                [mean_along(fitted), learned]
            ),
        }
    )
    yield Autocorrelations.of(features)
    yield Drifts.of(drifts)
    yield DrawMoments.of(z)
    yield deviations(z)
    yield from _long_run_errors(observation)
    yield Passed(len(observation.moved))


@chainwise("stationarity", needs="no normal scores", transient=True)
def against_exact_draws(observation: Observation, history: History) -> Events:
    """Any bounded feature has the same mean along a chain as among fresh exact draws."""
    problem = observation.problem
    states = observation.states
    fresh = starts(problem, states[..., 0].size, observation.rng).reshape(states.shape)
    usual = np.median(problem.potential(starts(problem, _CENTRING_DRAWS, np.random.default_rng(0))))
    ours, exact = (
        _features(observation.scorer(q), problem.potential(q) - usual) for q in (states, fresh)
    )
    features = (ours - mean_along(exact)[..., None]) / 2
    drifts = _drifts(features, history.of(Autocorrelations).at_lag_one(len(features)))
    yield EValues(
        {
            "The draws have the wrong spread.": either_sign(drifts[:2]),
            "The draws have the wrong mean or shape.": either_sign(drifts[2 : 2 + 3 * _BASIS_SIZE]),
            "The draws are distributed differently from exact draws of the target.": above_zero(
                history.of(Drifts).bounded_mixture(drifts)
            ),
        }
    )
    yield Autocorrelations.of(features)
    yield Drifts.of(drifts)
    yield deviations(observation.scores[:, 1:], observation.scorer(fresh[:, 1:]))
    yield Passed(len(observation.moved))


def _features(z: Floats, potential: Floats) -> Floats:
    """Within ±1: the radius, U, each coordinate's cosines, and products of the leading ones."""
    shapes = cosine_basis(np.moveaxis(z, -1, 0), _BASIS_SIZE)
    one, another = np.triu_indices(min(z.shape[-1], _LEADING), 1)
    overall = np.tanh([normal.rough_radius(z)[0], potential / z.shape[-1] ** 0.5])
    return np.vstack(
        [
            overall,
            *shapes[:, normal.three(np.arange(z.shape[-1]))],
            *shapes[:, 2:-1],
            shapes[0, one] * shapes[0, another],
        ]
    )


def _long_run_errors(observation: Observation) -> Events:
    """From the draws that have forgotten their exact start, where the scores are linear."""
    problem = observation.problem
    burn_in = observation.burn_in
    if burn_in is None or burn_in >= observation.shape[1]:
        return
    if isinstance(getattr(problem.target, "target", problem.target), Gaussian) and not problem.wall:
        late = observation.scores[:, burn_in + 1 :].reshape(observation.shape[0], -1)
        mean = np.clip(late, -normal.CUT, normal.CUT)
        variance = normal.excess_variance(late)
        yield Errors("error in the mean, in standard deviations", mean_along(mean), normal.CUT)
        yield Errors("relative error in the variance", mean_along(variance), normal.LARGEST_EXCESS)
