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
    either_sign,
)
from hmc_conformance.numerics import mean_along, norm, total
from hmc_conformance.problems.starts import starts
from hmc_conformance.trace.observation import Observation
from hmc_reference import Gaussian
from hmc_reference.arithmetic import Floats

_NOISE = 1.5  # standard errors of a feature's drift, which do not count toward its weight
_LEADING = 8  # coordinates, whose products are among the features of a target with draws alone
_BASIS_SIZE = 4
# The mean along a chain is far less noisy than one draw, so a bet on it can be this much bolder
# than the bias that it expects: in standard deviations.
_BOLD = 0.7
_SHIFTS = np.outer([1.1, 2.2, 4.4], [1, -1]).ravel()  # of the radius; waves see to smaller ones


class Draws(normal.Moments):
    pass


@dataclass(frozen=True)
class Drifts(SufficientStatistics):
    """By feature: the sums of its squares and of its squared steps; of its drifts and theirs."""

    levels: Any = 0
    steps: Any = 0
    drifts: Any = 0
    squares: Any = 0

    def autocorrelations(self, count: int) -> Floats:
        return np.asarray(np.clip(1 - (self.steps + np.ones(count)) / (2 * self.levels + 2), 0, 1))


def _drifts(features: Floats, history: Drifts) -> tuple[Floats, Floats, Drifts]:
    """Values within ±1 whose mean is 0, from features that are so, of shape (k, chains, states).

    Each is Σ (f[t] - ρ f[t-1]) over a chain, where ρ is the feature's autocorrelation so far. For a
    quick chain that is its mean, and for a slow one its change from the exact start, which is far
    less noisy. The second result is the mixture of them that would have done best so far.
    """
    zeros, draws = np.zeros(len(features)), features.shape[-1] - 1
    rho = history.autocorrelations(len(features))[:, None]
    sums = (1 - rho) * total(features[..., 1:]) + rho * (features[..., -1] - features[..., 0])
    drifts = sums / ((1 - rho) * draws + 2 * rho)
    squares = history.squares + zeros + 1e-3
    weights = (
        np.sign(history.drifts)
        * np.maximum(np.abs(history.drifts) - _NOISE * squares**0.5, 0)
        / squares
    )
    learned = weights @ drifts / max(np.abs(weights).sum(), 1e-300)
    flat, steps = (
        features[..., 1:].reshape(len(zeros), -1),
        np.diff(features).reshape(len(zeros), -1),
    )
    tally = Drifts(norm(flat) ** 2, norm(steps) ** 2, total(drifts), norm(drifts) ** 2)
    return drifts, 1 + learned[None], tally


@chainwise("stationarity", needs="normal scores", transient=True)
def against_the_normal(observation: Observation, history: History) -> Events:
    """An average of payoffs over one chain still has mean 1, however its draws are related."""
    scores = observation.scores
    z, size = np.ascontiguousarray(scores[:, 1:]), normal.radius(scores)
    diagonal = total(scores)[None] / scores.shape[-1] ** 0.5
    shapes = cosine_basis(np.vstack([size, normal.three(scores), diagonal]), _BASIS_SIZE)
    shapes *= (3 - shapes * shapes) / 2  # nearer to ±1, so that a stake on them goes further
    # In fewer than three dimensions some of the coordinates are one and the same.
    different = np.array([2, 3, 2]) <= scores.shape[-1]
    pairs = shapes[0, 1:4] * np.roll(shapes[0, 1:4], -1, axis=0) * different[:, None, None]
    features = np.vstack([*shapes[:2], pairs, *shapes[2:]])
    drifts, mixture, tally = _drifts(features, history.of(Drifts))
    rho = float(np.median(history.of(Drifts).autocorrelations(len(features))))
    log_ratio = history.of(Draws).log_ratio(z, (1 + rho) / (1.01 - rho), _BOLD)
    fitted = np.exp(np.fmin(log_ratio, np.log(normal.MOST_FROM_ONE_CHAIN)))
    ages = np.arange(1, observation.shape[1] + 1)  # a bias builds up along a chain
    gross = normal.shifted_by(size[..., 1:], _SHIFTS) @ (ages / ages.sum())
    tails = mean_along(
        np.vstack([normal.stretched(size[..., 1:]), normal.misshapen(z), normal.light_tails(z)])
    )
    second_order = 2 * shapes.shape[1] + len(pairs)
    yield EValues(
        {
            "The draws are too spread out.": np.vstack([1 - drifts[:1], gross[0::2]]).clip(0),
            "The draws are too tight.": np.vstack([1 + drifts[:1], gross[1::2]]).clip(0),
            "The draws have the wrong mean or covariance.": either_sign(drifts[1:second_order]),
            "The draws have the wrong shape.": np.vstack(
                [either_sign(drifts[second_order:]), tails]
            ),
            "The draws do not have the target's distribution.": np.vstack(
                [mean_along(fitted), mixture]
            ),
        }
    )
    yield from (tally, Draws.of(z), deviations(z), *_long_run_errors(observation))
    yield Passed(len(observation.moved))


@chainwise("stationarity", needs="no normal scores", transient=True)
def against_exact_draws(observation: Observation, history: History) -> Events:
    """Any bounded feature has the same mean along a chain as among fresh exact draws."""
    problem, states = observation.problem, observation.states
    fresh = starts(problem, states[..., 0].size, observation.rng).reshape(states.shape)
    usual = np.median(problem.potential(starts(problem, 64, np.random.default_rng(0))))
    ours, exact = (
        _features(observation.scorer(q), problem.potential(q) - usual) for q in (states, fresh)
    )
    drifts, mixture, tally = _drifts((ours - mean_along(exact)[..., None]) / 2, history.of(Drifts))
    yield EValues(
        {
            "The draws have the wrong spread.": either_sign(drifts[:2]),
            "The draws have the wrong mean or shape.": either_sign(drifts[2 : 2 + 3 * _BASIS_SIZE]),
            "The draws are distributed differently from exact draws of the target.": mixture,
        }
    )
    yield tally
    yield deviations(observation.scores[:, 1:], observation.scorer(fresh[:, 1:]))
    yield Passed(len(observation.moved))


def _features(z: Floats, potential: Floats) -> Floats:
    """Within ±1: the radius, U, each coordinate's waves, and the products of the leading ones."""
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
    problem, settled = observation.problem, observation.settled
    if settled is None or settled >= observation.shape[1]:
        return
    if isinstance(getattr(problem.target, "target", problem.target), Gaussian) and not problem.wall:
        late = observation.scores[:, settled + 1 :].reshape(observation.shape[0], -1)
        mean, variance = np.clip(late, -normal.CUT, normal.CUT), normal.excess_variance(late)
        yield Errors("error in the mean, in standard deviations", mean_along(mean), normal.CUT)
        yield Errors("relative error in the variance", mean_along(variance), normal.LARGEST_EXCESS)
