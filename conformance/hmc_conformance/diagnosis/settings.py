"""What the step sizes and lengths of traced paths show of how they are chosen."""

from typing import NamedTuple

import numpy as np

from hmc_conformance.diagnosis.kernel import HypotheticalKernel
from hmc_conformance.diagnosis.likelihood import DECISIVE, Fit, Likelihood, fit_likeliest
from hmc_conformance.diagnosis.rounds import by_problem, without_walls
from hmc_conformance.numerics import norm, total
from hmc_conformance.trace.observation import Observation
from hmc_reference.arithmetic import FLOAT64, Floats
from hmc_reference.kernel import accept_probability

# A setting varies if it spreads this far, which rounding cannot make it do.
_LEAST_SPREAD = 2e-3
# The last value of a setting is cut into at most this many ranges, each with its own mean.
_MOST_RANGES = 16
# There must be this many rows for each range.
_ROWS_PER_RANGE = 8
# If more than this share of a problem's paths hide a setting, the others are a biased sample.
_MOST_HIDDEN = 0.1
# The state is described by this many leading coordinates of each vector.
_LEADING_COORDINATES = 3


class Regression(NamedTuple):
    """A setting, its last value, and two sets of features. The last axis is the transition."""

    setting: Floats
    last: Floats
    state: Floats
    past: Floats


def fit_settings(rounds: list[Observation]) -> Fit:
    """Both settings may follow the chain. If they follow it in different ways, none is named."""
    rounds = without_walls(rounds)
    fits = [fit_likeliest(_view(rounds, field)) for field in ("step_follows", "length_follows")]
    causes = [cause for fit in fits for cause in fit.causes]
    is_agreed = len({cause.id for cause in causes}) == 1
    return Fit(any(fit.departs for fit in fits), causes[0] if is_agreed else None)


def _view(rounds: list[Observation], field: str) -> Likelihood:
    """One linear regression for all the problems."""
    found = list(filter(None, (_standardised(group, field) for group in by_problem(rounds))))
    parts = [part for part, _ in found]
    freedom = sum(count for _, count in found)
    gains = _gains(_joined(parts), freedom) if parts else {"nothing": 0.0}

    def log_likelihood(kernel: HypotheticalKernel) -> float:
        return gains[getattr(kernel, field)]

    def leaves_pattern(kernel: HypotheticalKernel) -> bool:
        """A linear fit is rough, so it is enough to explain most of what all the features can."""
        explained = log_likelihood(kernel)
        return max(gains.values()) - explained > max(DECISIVE, explained)

    return Likelihood([field], log_likelihood, leaves_pattern)


def _gains(regression: Regression, freedom: int) -> dict[str, float]:
    """The log likelihood that each set of features gains."""
    setting, _, state, past = regression

    def log_variance(features: Floats) -> float:
        residuals = _residuals(setting, features)
        return float(np.log(np.mean(residuals**2) + _LEAST_SPREAD**2))

    freedom = max(freedom - len(state) - len(past), 0)
    sources = {"nothing": past[:0], "state": state, "past": past, "both": np.vstack([state, past])}
    return {
        source: freedom * (log_variance(past[:0]) - log_variance(features)) / 2 - len(features)
        for source, features in sources.items()
    }


def _residuals(values: Floats, features: Floats) -> Floats:
    return np.asarray(values - np.linalg.lstsq(features.T, values.T)[0].T @ features)


def _joined(parts: list[Regression]) -> Regression:
    return Regression(*map(np.hstack, zip(*parts, strict=True)))


def _standardised(group: list[Observation], field: str) -> tuple[Regression, int] | None:
    """Of one problem, less what the setting's last value foretells, with its degrees of freedom."""
    setting, last, state, past = _joined([_regression(observed, field) for observed in group])
    censored = np.concatenate([observed.transitions.censored for observed in group])
    hidden = censored | (np.isnan(setting) & (field == "length_follows"))
    rows = np.isfinite(setting) & ~np.isnan(last)
    too_few = rows.sum() < _ROWS_PER_RANGE
    if hidden.mean() > _MOST_HIDDEN or too_few or np.ptp(setting[rows]) < _LEAST_SPREAD:
        return None
    own = _own_course(last[rows])
    setting, state, past = (
        _residuals(_scores(values[..., rows]), own) for values in (setting, state, past)
    )
    return Regression(setting, last[rows], state, past), int(rows.sum()) - len(own)


def _own_course(last: Floats) -> Floats:
    """A setting may follow any schedule, so each range of its last value has a mean."""
    values = np.unique(last[np.isfinite(last)])
    count = min(len(last) // _ROWS_PER_RANGE, _MOST_RANGES)
    ranges = np.searchsorted(values[:: len(values) // count + 1], last, "right")
    linear = np.where(np.isfinite(last), last, 0)
    return np.vstack([np.equal.outer(np.unique(ranges), ranges), np.isinf(last), linear])


def _scores(values: Floats) -> Floats:
    """Mean 0 and variance 1. What a path of one point hides becomes 0, which foretells nothing."""
    known = np.ma.masked_invalid(values)
    scores = (known - known.mean(axis=-1, keepdims=True)) / known.std(axis=-1, keepdims=True)
    return np.asarray(scores.filled(0))


def _regression(observed: Observation, field: str) -> Regression:
    """A tree or a divergence sets its own length. At a chain's start, `last` is infinite."""
    table = observed.transitions
    if field == "step_follows":
        setting = np.log(table.step_size / observed.problem.step_size)
    else:
        setting = np.where(table.divergent | (table.ending == "tree"), np.nan, table.length)
    position, gradient, potential, _ = observed.starts
    z = table.start_momentum
    uphill = total(z * gradient) / norm(gradient)
    coordinates = np.arange(_LEADING_COORDINATES) % observed.problem.dimension
    leading = [vector[:, coordinates].T for vector in (position, gradient, z)]
    state = np.vstack([potential, norm(gradient), norm(z), uphill, np.sign(uphill), *leading])
    alpha = np.where(table.known, accept_probability(table.energy_error, FLOAT64), np.nan)
    past = np.array([observed.previous(alpha), observed.previous(observed.moved)])
    last = np.where(observed.previous(table.length > 0), observed.previous(setting), np.inf)
    return Regression(setting, last, state, past)
