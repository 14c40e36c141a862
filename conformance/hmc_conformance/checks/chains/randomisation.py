"""The step sizes and the lengths do not depend on the chain: a conditional randomisation test.

They may follow any law, and depend on each other over time. So they are all taken as given, the
later ones too (Candès, Fan, Janson and Lv, 2018). Each real path must then be exchangeable with its
replicates. Each of them is weighed by exp(slope × feature), where the slope comes from the settings
and the feature from the path. That is valid for every accept rule and every persistence.

The logarithm of each e-value is concave in its slope. So where a slope is known only between two
bounds, the smaller of the two e-values there is at most the true one.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hmc_conformance.causes import CauseId
from hmc_conformance.checks.chains import normal
from hmc_conformance.checks.chains.innovations import Censored, innovations
from hmc_conformance.checks.chains.tuning import (
    LENGTH,
    MILD,
    SETTINGS,
    STEP_SIZE,
    STRONG,
    Setting,
    features,
    sums_before,
)
from hmc_conformance.checks.registry import (
    EValues,
    Events,
    History,
    Passed,
    SufficientStatistics,
    chainwise,
)
from hmc_conformance.evalues.likelihood_ratio import normal_mean
from hmc_conformance.evalues.rank import either_way
from hmc_conformance.numerics import Flags, Integers, norm, total
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.replicates import Replicates, replicates
from hmc_reference.arithmetic import FLOAT64, Floats
from hmc_reference.kernel import accept_probability

# This many transitions are all replicated. Then ever fewer are: about 20,000 of 250,000.
_REPLICATED_IN_FULL = 3000
# The real paths that a round replicates have about this many coordinates times steps, at most.
_MOST_NUMBERS = 30_000
# A feature whose relative spread in a group is less than this differs only by rounding.
_LEAST_RELATIVE_SPREAD = 1e-9

_START = "depends on where a chain starts"
_STATE = "depends on the state"
_MOMENTUM = "depends on the momentum"
_SPEED = "depends on the size of the momentum"
_PATH = "depends on the course of the path"
_LAST_ERROR = "goes on adapting: it reacts to the energy errors of earlier paths"
_LAST_SPEED = "goes on adapting: it reacts to the sizes of earlier momenta"


class HiddenSteps(Censored):
    pass


@dataclass(frozen=True)
class Replicated(SufficientStatistics):
    shared = True
    count: int = 0


@chainwise("fixed-kernel", needs="paths")
@chainwise("tuning", needs="paths")
def step_size(observation: Observation, history: History) -> Events:
    table = observation.transitions
    if table.ending:
        yield HiddenSteps.of(observation, table.censored)
        yield from _test(STEP_SIZE, observation, history)


@chainwise("fixed-kernel", needs="paths")
@chainwise("tuning", needs="paths")
def length(observation: Observation, history: History) -> Events:
    if observation.transitions.ending in ("proposal", "window"):
        yield from _test(LENGTH, observation, history)


def _test(index: int, observation: Observation, history: History) -> Events:
    setting = Setting(index, observation, history)
    yield setting.statistics()
    yield Passed(len(observation.moved))
    if not setting.varies.any() or history.of(HiddenSteps).is_frequent(observation):
        return
    of_length = setting if index == LENGTH else Setting(LENGTH, observation, history)
    table = observation.transitions
    # A proposal whose length varies is replicated at its own length, which a divergence may hide.
    # So it is then judged only if it is stable, and only against the replicates that are.
    own_length = of_length.varies & (table.ending == "proposal" and not table.trajectories.inner)
    usual_lengths = _usual_lengths(observation)
    chosen = _subsample(observation, history, usual_lengths) & setting.varies
    chosen &= ~(own_length & table.divergent)
    if table.refreshes:
        chosen &= np.isfinite(total(table.refreshes.kept))
    hidden = setting.hidden | table.censored
    rows = np.flatnonzero(chosen & table.known & ~hidden)
    lengths = np.where(own_length, table.length, usual_lengths)[rows]
    group = replicates(observation, rows, lengths)
    eligible = ~(group.divergent & own_length[rows])
    logs = _log_weights(setting, rows, group, lengths)
    if index == LENGTH:
        logs[_PATH] = STRONG * _ending(group, lengths)[None] * own_length[rows]
    # The states of a group differ only at the start of a chain.
    first = rows % observation.shape[1] == 0
    by_path = {_START: _least_rank(logs.pop(_START)[..., first], eligible[:, first])}
    by_path |= {what: _least_rank(each, eligible) for what, each in logs.items()}
    by_speed, penalty = _by_speed(setting, observation, history)
    label = {what: f"The {SETTINGS[index]} {what}." for what in by_path | by_speed}
    adaptation: dict[str, CauseId] = {
        label[what]: "endless-adaptation" for what in (_LAST_ERROR, _LAST_SPEED)
    }
    yield EValues(
        {label[what]: e_values for what, e_values in (by_path | by_speed).items()},
        forfeits=int((chosen & hidden).sum()),
        penalties={label[what]: penalty for what in by_speed},
        hints=adaptation if observation.kind == "adapted" else {},
    )
    yield Replicated(len(rows))


def _usual_lengths(observation: Observation) -> Integers:
    """For each transition, the mean number of steps that the round's earlier moves went."""
    distances = np.abs(observation.transitions.selected).astype(float)
    means = sums_before(distances) / np.maximum(sums_before(np.sign(distances)), 1)
    return np.asarray(np.maximum(means.round(), 1), dtype=int)


def _subsample(observation: Observation, history: History, lengths: Integers) -> Flags:
    """The transitions to replicate, at random.

    The first of a chain is favoured, because its replicates have other states too.
    """
    chains, draws = observation.shape
    share = (_REPLICATED_IN_FULL / max(history.of(Replicated).count, _REPLICATED_IN_FULL)) ** 2
    numbers = observation.problem.dimension * lengths * chains * draws
    chances = np.minimum(share, _MOST_NUMBERS / numbers)
    chances[::draws] *= 1 + draws / 2
    return np.asarray(observation.rng.random(len(chances)) < chances)


def _log_weights(
    setting: Setting, rows: Integers, group: Replicates, lengths: Integers
) -> dict[str, Floats]:
    """Arrays (bounds, alternatives, group, rows)."""
    alpha = accept_probability(_at_end(group.energy_errors, lengths), FLOAT64)
    state = features(group.start)
    expected_state = state + np.nan_to_num(alpha * (features(group.end) - state))
    downhill = normal.along(group.momentum, group.start.gradient)[0]
    z = group.momentum
    of_momentum = [norm(z), downhill, np.sign(downhill), *normal.three(z), alpha]
    present = setting.by_level(rows)
    by_state = _products(present, state)
    signs = setting.by_sign_of_change(rows)
    changes = np.concatenate([setting.by_change(rows), MILD * signs, STRONG * signs], axis=1)
    return {
        _START: by_state,
        _STATE: by_state + _products(setting.by_level(rows, 1), expected_state),
        _MOMENTUM: _products(present, of_momentum),
        _LAST_ERROR: _products(changes, [alpha]),
    }


def _ending(group: Replicates, lengths: Integers) -> Floats:
    """Whether a path's last step is its first U-turn, and whether it has its largest |ΔH|."""
    turned = group.headings < 0
    errors = np.abs(np.nan_to_num(group.energy_errors))
    first_turn = (turned.sum(axis=0) == 1) & _at_end(turned, lengths)
    return _standardised([first_turn, errors.max(axis=0) == _at_end(errors, lengths)])


def _at_end(along_paths: Any, lengths: Integers) -> Any:
    return along_paths[lengths - 1, :, np.arange(len(lengths))].T


def _products(slopes: Floats, path_features: Any) -> Floats:
    """Of each slope and each feature. Where the two bounds are the same, one stands for both."""
    slopes = slopes[:1] if np.array_equal(*slopes) else slopes
    # Any weight that treats a group alike is valid, however it rounds, so float32 will do.
    standard = _standardised(path_features)
    logs = np.multiply(slopes[:, :, None, None], standard, dtype=np.float32)
    return logs.reshape(len(logs), logs.shape[1] * logs.shape[2], *logs.shape[3:])


def _standardised(path_features: Any) -> Floats:
    """Within each group. A feature that differs only by rounding, or is not finite, is 0."""
    values = np.array(path_features, dtype=float)
    centred = values - values.mean(axis=1, keepdims=True)
    spread = np.sqrt(np.mean(centred**2, axis=1, keepdims=True))
    clear = spread > _LEAST_RELATIVE_SPREAD * np.abs(values).max(axis=1, keepdims=True)
    return np.where(clear, centred / spread, 0)


def _least_rank(logs: Floats, eligible: Flags) -> Floats:
    ranks = [either_way(np.exp(bound), eligible) for bound in logs]
    return np.asarray(np.min(ranks, axis=0), dtype=float)


def _by_speed(
    setting: Setting, observation: Observation, history: History
) -> tuple[dict[str, Floats], float]:
    """With their penalty. The size of the fresh part of a momentum has a known law.

    So it needs no replicates, which could not vary it where the persistence is unknown.
    """
    z, judged, penalty = innovations(observation, history)
    censored = observation.transitions.censored
    rows = np.flatnonzero((judged | censored) & setting.varies)
    size = normal.radius(z[rows])

    def least_ratio(slopes: Floats) -> Floats:
        means = np.concatenate([slopes, -slopes], axis=1)
        return np.asarray(normal_mean(size, means).min(axis=0) * ~censored[rows])

    by_speed = {
        _SPEED: least_ratio(setting.by_level(rows)),
        _LAST_SPEED: least_ratio(MILD * setting.by_sign_of_change(rows)),
    }
    return by_speed, penalty
