"""The step sizes and the lengths do not depend on the chain.

They may follow any law, and depend on each other over time. So they are all taken as given, the
later ones too. Each momentum must still be a fresh draw then, each state a draw of π, and each
decision must still follow α on average.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from hmc_conformance.checks.chains import normal
from hmc_conformance.checks.chains.acceptance import judged
from hmc_conformance.checks.chains.innovations import Censored, innovations
from hmc_conformance.checks.registry import (
    EValues,
    Events,
    History,
    Passed,
    SufficientStatistics,
    chainwise,
)
from hmc_conformance.numerics import norm
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.whitening import Points
from hmc_reference.arithmetic import FLOAT64, Floats
from hmc_reference.kernel import RULES, accept_probability

SETTINGS = ("step size", "length")
LEAST_SPREAD = 2e-3  # of a setting, that rounding cannot make
_ANY, _FAR = 1e9, 10  # beyond any setting, and in standard deviations beyond any change in a weight
_RIVALS = 3  # exact draws, among which each chain's states are ranked
_MOST_CHAINS = 128  # of a round, whose states are

OfSetting = Callable[[int, Observation, History], Events]


@dataclass(frozen=True)
class Tunings(SufficientStatistics):
    """The count, sum and sum of squares of each of the `settings`."""

    moments: Any = 0

    @classmethod
    def of(cls, observation: Observation) -> "Tunings":
        tame = np.where(observation.transitions.divergent, np.nan, settings(observation))
        return cls(np.nansum([~np.isnan(tame), tame, tame**2], axis=-1))


class HiddenSteps(Censored):
    pass


class Weights(NamedTuple):
    """Functions of a setting, within ±1. Arrays are (weights, chains, draws).

    A path's own course may hide a setting, as when it is cut short. A payoff is then the least
    that any weight from `low` to `high` gives, which is at one of the two.
    """

    low: Floats
    high: Floats

    @classmethod
    def of(cls, low: Floats, high: Floats) -> "Weights":
        """From bounds in standard deviations. One weight is for the bulk, and one the extremes."""
        bounds = np.nan_to_num([low, high]).clip(-_FAR, _FAR)
        squares = bounds * bounds
        return cls(*np.tanh(np.stack([2 * bounds, 0.4 * bounds * squares * squares], axis=1)))

    def by_chain(self, scores: Floats) -> Floats:
        """Against a mean of 0, for scores (features, chains, draws) within ±1."""
        chains = scores.shape[1]
        low, high = (it[:, None, :chains] * scores for it in self)
        both = np.mean([np.minimum(low, high), -np.maximum(low, high)], axis=-1)
        return np.asarray((1 + both).reshape(-1, chains).clip(0))

    def by_draw(self, scores: Floats) -> Floats:
        """For scores (features, transitions) that are N(0, 1), or NaN."""
        shifts = (np.concatenate([it, -it]).reshape(-1, 1, scores.shape[-1]) for it in self)
        logs = np.minimum(*(shift * (scores - shift / 2) for shift in shifts))
        return np.asarray(np.exp(np.where(np.isnan(logs), 0, logs)).reshape(-1, scores.shape[-1]))


def settings(observation: Observation) -> Floats:
    """The log of the step size over the problem's, and the length, unless it is a tree's."""
    table = observation.transitions
    length = table.length * (np.nan if table.ending == "tree" else 1)
    return np.array([np.log(table.step_size / observation.problem.step_size), length])


@chainwise("tuning", needs="paths", bets=False)
def usual_settings(observation: Observation, history: History) -> Events:
    if (table := observation.transitions).ending:
        yield Tunings.of(observation)
        yield HiddenSteps.of(table.censored)
        yield Passed(len(table.length))


def of_each_setting(check: OfSetting) -> OfSetting:
    """Register a check for the step size, and one for the length."""
    for index, setting in enumerate(SETTINGS):

        def run(observation: Observation, history: History, index: int = index) -> Events:
            return check(index, observation, history)

        run.__name__ = f"{check.__name__} of the {setting}"
        chainwise("tuning", needs="paths")(run)
    return check


@of_each_setting
def dependence(index: int, observation: Observation, history: History) -> Events:
    if not (within := bounds(index, observation, history)):
        return
    level, (z, known, penalty) = Weights.of(*within), innovations(observation, history)
    censored = observation.transitions.censored
    downhill = normal.along(z, observation.starts.gradient)
    by_momentum = level.by_draw(np.vstack([normal.radius(z), downhill, normal.three(z)[:2]]))
    shown = (known | censored) & (not history.of(HiddenSteps).often)
    yield EValues(
        {
            f"The {SETTINGS[index]} depends on the momentum.": (by_momentum * ~censored)[:, shown],
            f"The {SETTINGS[index]} depends on the state.": level.by_chain(_ranks(observation)),
        },
        penalty=penalty,
    )


@of_each_setting
def adaptation(index: int, observation: Observation, history: History) -> Events:
    """One payoff for each chain, since the decisions of a drifting uniform are dependent.

    From equilibrium ΔH = x is exp(x) times as likely as -x, so α times its sign has mean 0.
    """
    table, (chains, draws) = observation.transitions, observation.shape
    at_equilibrium = table.ending == "proposal" and observation.problem.draw is not None
    if not (at_equilibrium and draws > 1 and (known := bounds(index, observation, history))):
        return
    (low, high), error = known, table.energy_error
    change = Weights.of(low[:, 1:] - high[:, :-1], high[:, 1:] - low[:, :-1])
    uphill = accept_probability(error, FLOAT64) * np.sign(error) * (np.abs(error) > table.tolerance)
    label = f"The {SETTINGS[index]} reacts to how the last path fared."
    for name, rule in RULES.items():
        surprise = observation.moved - accept_probability(error, FLOAT64, rule)
        scores = np.where(judged(observation), [surprise, uphill], 0).reshape(2, chains, draws)
        yield EValues({label: change.by_chain(scores[..., :-1])}, (name,))


def usual(index: int, observation: Observation, history: History) -> tuple[float, float]:
    """A setting's mean and standard deviation so far. Each warm-up ends with its own."""
    so_far = Tunings.of(observation) if observation.kind == "adapted" else history.of(Tunings)
    count, sums, squares = np.broadcast_to(so_far.moments, (3, len(SETTINGS)))[:, index]
    return sums / count, np.sqrt(squares / count - (sums / count) ** 2)


def bounds(index: int, observation: Observation, history: History) -> tuple[Floats, Floats] | None:
    """On a setting, in standard deviations. None unless it has been seen to vary."""
    table, (mean, spread) = observation.transitions, usual(index, observation, history)
    if not (table.ending and spread > LEAST_SPREAD):
        return None
    low = high = settings(observation)[index]
    if SETTINGS[index] == "length":
        high = np.where(table.divergent, _ANY, high)
    else:
        low, high = np.where(table.censored, [[-_ANY], [_ANY]], low)
    low, high = (((it - mean) / spread).reshape(observation.shape) for it in (low, high))
    return low, high


@lru_cache(1)  # both settings are held against the same ranks
def _ranks(observation: Observation) -> Floats:
    """Of the states' features among those of exact draws. Each has mean 0, at any time."""
    problem, chains = observation.problem, min(observation.shape[0], _MOST_CHAINS)
    states = features(observation.points.at((slice(chains), slice(-1))))
    if problem.draw is None:
        return np.zeros_like(states)
    drawn = problem.draw(chains * _RIVALS, observation.rng).reshape(chains, _RIVALS, -1)
    rivals = features(observation.whitening.points(drawn, 0))
    ranks = sum(np.sign(states - rival[..., None]) for rival in np.moveaxis(rivals, -1, 0))
    return np.asarray(np.nan_to_num(np.tanh(2 * ranks / _RIVALS)))


def features(points: Points) -> Floats:
    position, gradient, potential, _ = points
    return np.array([potential, norm(gradient), *normal.three(gradient), *normal.three(position)])
