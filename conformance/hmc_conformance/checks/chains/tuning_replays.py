"""Whether a chain's settings tell its real paths from their rivals: see `trace.replays`.

Each member of a group gets a weight, from the settings and from a feature of its path. The payoff
is the real one's weight over the group's mean. That is fair for every accept rule and persistence.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hmc_conformance.checks.chains import normal
from hmc_conformance.checks.chains.tuning import (
    SETTINGS,
    HiddenSteps,
    bounds,
    of_each_setting,
    usual,
)
from hmc_conformance.checks.registry import EValues, Events, History, SufficientStatistics
from hmc_conformance.numerics import Flags, Integers, norm, total
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.replays import GROUP, Replays, replays
from hmc_conformance.trace.whitening import Points
from hmc_reference.arithmetic import FLOAT64, Floats
from hmc_reference.kernel import accept_probability

_LENGTH = SETTINGS.index("length")
_EAGER = 3000  # transitions that are all replayed. Of 250,000, about 15,000 are.
_MOST_NUMBERS = 30_000  # coordinates times steps, in the real paths of a round
_FEWEST_SETTINGS = 4  # of a problem, before their spread is worth betting on
_FAR = 2.2  # standard deviations of a setting, beyond which a slope grows no more
_MILD, _STRONG = 0.45, 1.5  # slopes for a correlation of about 0.35, and of 0.8
_TAIL, _IN_TAIL = 1.1, 4  # where a tail begins, in standard deviations, and the slope's rise there
_HORIZONS = (1, 6)  # transitions, over which an adapting setting answers to a path


@dataclass(frozen=True)
class Slopes(SufficientStatistics):
    """For each setting. A slope with a mean would bet on the momentum's law, and blame this."""

    sums: Any = 0
    counts: Any = 0

    @classmethod
    def of(cls, slopes: Floats, index: int) -> "Slopes":
        own, low = np.eye(len(SETTINGS))[index], slopes[:, 0]
        return cls(np.outer(own, np.nansum(low, axis=(1, 2))), own * (~np.isnan(low[0])).sum())


@dataclass(frozen=True)
class Replayed(SufficientStatistics):
    shared = True
    count: int = 0


class Features(NamedTuple):
    """Arrays (features, group, transitions), standardised within each group."""

    state: Floats
    next_state: Floats  # as it is to be expected
    path: Floats
    ending: Floats  # whether the last step is where a stopping rule would have stopped
    fate: Floats

    @classmethod
    def of(cls, group: Replays, lengths: Integers) -> "Features":
        z, last = group.momentum, (lengths - 1, slice(None), np.arange(len(lengths)))
        alpha = accept_probability(group.energy_errors[last].T, FLOAT64)
        state, downhill = _of_state(group.start), normal.along(z, group.start.gradient)[0]
        next_state = state + np.nan_to_num(alpha * (_of_state(group.end) - state))
        path = [norm(z), downhill, np.sign(downhill), z[..., 0], alpha]
        turned = np.cumsum(group.headings < 0, axis=0)
        errors = np.abs(np.nan_to_num(group.energy_errors))
        ending = [
            (turned[last] == 1).T & (group.headings[last].T < 0),
            errors.max(axis=0) == errors[last].T,
        ]
        return cls(*map(_standardised, (state, next_state, path, ending, [alpha])))


@of_each_setting
def against_replays(index: int, observation: Observation, history: History) -> Events:
    table, (_, draws), name = observation.transitions, observation.shape, SETTINGS[index]
    # Only a proposal is replayed at its own length. A wild path may hide that, so the real one is
    # then judged only if it is tame, and only against the rivals that are.
    own_length = table.ending == "proposal" and bool(bounds(_LENGTH, observation, history))
    within = bounds(index, observation, history) if own_length or index != _LENGTH else None
    if not within or table.trajectories.inner or history.of(HiddenSteps).often:
        return
    steps = max(round(np.nan_to_num(usual(_LENGTH, observation, history)[0])), 1)
    count = _afforded(observation, history, steps)
    setting = np.array(within)[:, : -(-count // draws)].clip(-_FAR, _FAR)
    slopes, earlier = _slopes(setting), history.of(Slopes)
    yield Slopes.of(slopes, index)
    if np.broadcast_to(earlier.counts, len(SETTINGS))[index] < _FEWEST_SETTINGS:
        return
    slopes -= (earlier.sums[index] / earlier.counts[index])[:, None, None, None]
    chosen = (np.arange(len(table.divergent)) < count) & ~(table.divergent & own_length)
    if table.refreshes:
        chosen &= np.isfinite(total(table.refreshes.kept))
    rows = np.flatnonzero(chosen & table.known)
    lengths = table.length[rows] if own_length else np.full(len(rows), steps)
    group = replays(observation, rows, lengths)
    logs = _log_weights(Features.of(group, lengths), setting, np.nan_to_num(slopes), rows, index)
    rivals = ~(group.divergent & own_length)
    yield EValues(
        {f"The {name} {label}.": _payoffs(it, rivals) for label, it in logs.items()},
        forfeits=int((chosen & table.censored).sum()),
    )
    yield Replayed(len(rows))


def _afforded(observation: Observation, history: History, steps: int) -> int:
    share = (_EAGER / max(history.of(Replayed).count, _EAGER)) ** 2
    most = _MOST_NUMBERS / (observation.problem.dimension * steps)
    return math.ceil(min(share * len(observation.moved), most))


def _slopes(settings: Floats) -> Floats:
    """Two for the bulk and one for each tail, on a new first axis. Each rises with the setting."""
    above, below = (np.maximum(sign * settings - _TAIL, 0) for sign in (1, -1))
    return np.array([_MILD * settings, _STRONG * settings, _IN_TAIL * above, -_IN_TAIL * below])


def _log_weights(
    features: Features, setting: Floats, slopes: Floats, rows: Integers, index: int
) -> dict[str, Floats]:
    """Arrays (bounds, bets, group, transitions). `setting` is (bounds, chains, draws).

    A later setting may be hidden. A payoff is then least at one of its two bounds.
    """

    def by(slopes: Floats, feature: Floats) -> Floats:
        chosen = slopes.reshape(*slopes.shape[:2], -1)[..., rows]
        logs = np.einsum("sbt,fgt->bsfgt", chosen, feature)
        return np.reshape(logs, (len(logs), len(slopes) * len(feature), GROUP, len(rows)))

    present, following = slopes[:, :1], np.zeros_like(slopes)
    following[..., :-1] = slopes[..., 1:]
    changes = np.array([_change(setting, horizon) for horizon in _HORIZONS])
    logs = {
        "depends on the state": by(present, features.state) + by(following, features.next_state),
        "depends on the momentum": by(present, features.path),
        "reacts to how the last path fared": by(
            np.concatenate([_MILD * changes, _STRONG * changes]), features.fate
        ),
    }
    if index == _LENGTH:
        logs["depends on the course of the path"] = _STRONG * features.ending[None]
    return logs


def _change(setting: Floats, horizon: int) -> Floats:
    """The mean of the next few, less that of the last few, in standard errors."""
    draws = np.arange(setting.shape[-1]) + 1
    sums = np.cumsum(np.insert([np.nan_to_num(setting), ~np.isnan(setting)], 0, 0, -1), axis=-1)
    later, many = sums[..., np.minimum(draws + horizon, draws[-1])] - sums[..., draws]
    earlier, few = (sums[..., draws] - sums[..., np.maximum(draws - horizon, 0)])[:, :1]
    # The usual setting counts as one more of the earlier ones.
    change = (later / many - earlier / (few + 1)) / np.sqrt(1 / many + 1 / (few + 1))
    return np.asarray(np.nan_to_num(change))


def _payoffs(logs: Floats, rivals: Flags) -> Floats:
    weights = np.exp(logs[:1] if np.array_equal(logs[0], logs[-1]) else logs)
    weights = np.concatenate([weights, 1 / weights], axis=1)
    odds = weights[:, :, 0] * rivals.sum(axis=0) / np.einsum("bfgt,gt->bft", weights, 1.0 * rivals)
    return np.asarray(np.where(rivals[0], odds.min(axis=0), 1))


def _of_state(points: Points) -> Floats:
    return np.array([points.potential, norm(points.gradient), points.position[..., 0]])


def _standardised(features: Any) -> Floats:
    """A feature that differs only by rounding, or is not finite, is 0."""
    values = np.array(features, dtype=float)
    spread = values.std(axis=1, keepdims=True)
    clear = spread > 1e-9 * np.abs(values).max(axis=1, keepdims=True)
    return np.where(clear, (values - values.mean(axis=1, keepdims=True)) / spread, 0)
