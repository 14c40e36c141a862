"""The step size and the length of each transition, as slopes for a test of their independence.

A slope says how strongly, and which way, an alternative tilts a feature of that transition's path.
It may use any of the settings, even the later ones. But a path may itself hide a setting, as
when it is cut short, and what is hidden depends on the chain. So each slope comes as a lower and an
upper bound, and only earlier transitions are used to standardise it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hmc_conformance.checks.chains import normal
from hmc_conformance.checks.registry import History, SufficientStatistics
from hmc_conformance.numerics import Flags, Integers, norm
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.whitening import Points
from hmc_reference.arithmetic import Floats

SETTINGS = ("step size", "length")
# This is the step size's place in `SETTINGS`.
STEP_SIZE = 0
# This is the length's place.
LENGTH = 1
# Rounding cannot give a setting this standard deviation.
LEAST_SPREAD = 2e-3
# A setting is not standardised until this many values of it have been seen.
_FEWEST_VALUES = 4
# A standardised setting is clipped here.
_LARGEST_SCORE = 2.2
# This slope suits a correlation of about 0.35 between a setting and a feature.
MILD = 0.45
# This one suits a correlation of about 0.8.
STRONG = 1.5
# A tail begins this many standard deviations out.
_TAIL = 1.1
# Within a tail the slope rises by this much for each standard deviation.
_SLOPE_IN_TAIL = 4
# An adapting setting is taken to react to a path within one of these numbers of transitions.
_HORIZONS = (1, 6)
# The sign of a setting's change is taken over each of these numbers of transitions.
_SIGN_LAGS = np.array([[1], [16]])


@dataclass(frozen=True)
class SettingSums(SufficientStatistics):
    """For each setting: the count, sum and sum of squares of its values, and how often it changed;
    then the count and the sums of its slopes.
    """

    values: Any = 0
    slopes: Any = 0


def settings(observation: Observation) -> Floats:
    """The log of the step size over the problem's, and the length, unless it is a tree's."""
    table = observation.transitions
    length = table.length * (np.nan if table.ending == "tree" else 1)
    return np.array([np.log(table.step_size / observation.problem.step_size), length])


def features(points: Points) -> Floats:
    """Of a state, on which a setting might depend."""
    position, gradient, potential, _ = points
    return np.array([potential, norm(gradient), *normal.three(gradient), *normal.three(position)])


def sums_before(values: Floats) -> Floats:
    """Along the last axis, the sum of the earlier values."""
    return np.asarray(np.cumsum(values, axis=-1) - values)


class Setting:
    """One setting through a round. Slopes are arrays (2 bounds, alternatives, rows)."""

    def __init__(self, index: int, observation: Observation, history: History) -> None:
        table = observation.transitions
        value = settings(observation)[index]
        if index == LENGTH:
            self.hidden = table.divergent
            self._bounds = np.array([value, value + np.where(self.hidden, np.inf, 0)])
            self._error = np.zeros(len(value))
        else:
            self.hidden = table.censored
            self._bounds = np.where(self.hidden, [[-np.inf], [np.inf]], value)
            self._error = np.where(table.known, 2 * table.trajectories.step_error, 0)
        self._index = index
        self._seen = np.where(self.hidden, np.nan, value)
        # A change that is smaller than this counts as none. It is fixed before the chains are run.
        self._resolution = observation.precision.roundoff**0.5
        # A driver's observation is one chain in pieces, and each warm-up ends at its own settings.
        adapted = observation.kind == "adapted"
        self._draws = len(value) if adapted else observation.shape[1]
        self._earlier = SettingSums() if adapted else history.of(SettingSums)

    @cached_property
    def varies(self) -> Flags:
        """For each transition, whether the setting had been seen to change before it."""
        return np.asarray(self._values_so_far[-1] > 0)

    def statistics(self) -> SettingSums:
        own = np.eye(len(SETTINGS))[self._index]
        slopes = np.outer(own, self._slope_terms.sum(axis=1)) if self.varies.any() else 0
        return SettingSums(np.outer(own, self._value_terms.sum(axis=1)), slopes)

    def by_level(self, rows: Integers, lag: int = 0) -> Floats:
        """For the setting's value that many transitions later.

        They are centred. A slope with a mean would test the momentum's law, and blame the setting.
        """
        scores = self._standardised(self._at(self._bounds, rows, lag), rows)
        slopes = _slopes(scores) - self._mean_slopes[:, None, rows]
        return np.nan_to_num(slopes).swapaxes(0, 1)

    def by_change(self, rows: Integers) -> Floats:
        """For the mean of the next few values less that of the last few, in standard errors."""
        reach = max(_HORIZONS)
        lags = np.arange(1, reach + 1)[:, None]
        later = self._standardised(self._at(self._bounds, rows, lags), rows)
        earlier = self._standardised(self._at(self._seen, rows, 1 - lags), rows)
        chosen = np.subtract(_HORIZONS, 1)
        many = np.cumsum(~np.isnan(later), axis=1)[:, chosen]
        # The setting's mean so far, which is 0 here, counts as one more of the earlier values.
        few = np.cumsum(~np.isnan(earlier), axis=0)[chosen] + 1
        after = np.nancumsum(later, axis=1)[:, chosen] / many
        before = np.nancumsum(earlier, axis=0)[chosen] / few
        change = np.nan_to_num((after - before) / np.sqrt(1 / many + 1 / few))
        return np.concatenate([MILD * change, STRONG * change], axis=1)

    def by_sign_of_change(self, rows: Integers) -> Floats:
        """For which way it moves, however little. This sees adaptation that has all but ended."""
        error = self._error[rows] + self._at(self._error, rows, _SIGN_LAGS)
        change = self._at(self._bounds, rows, _SIGN_LAGS) - self._bounds[::-1, None, rows]
        change += np.array([-error, error])
        sign = 1.0 * (change > self._resolution) - (change < -self._resolution)
        return np.asarray(sign * self.varies[rows])

    def _at(self, values: Floats, rows: Integers, lag: Integers | int) -> Floats:
        """That many transitions after those rows, and NaN beyond the ends of their chains."""
        place = rows % self._draws + lag
        within = (place >= 0) & (place < self._draws)
        return np.where(within, values.take(rows + lag, axis=-1, mode="clip"), np.nan)

    def _standardised(self, values: Floats, rows: Integers) -> Floats:
        """By what was known before those rows, and NaN until the setting has been seen to vary."""
        mean, spread = self._mean_and_spread
        return np.clip((values - mean[rows]) / spread[rows], -_LARGEST_SCORE, _LARGEST_SCORE)

    @cached_property
    def _value_terms(self) -> Floats:
        known = ~np.isnan(self._seen)
        value = np.where(known, self._seen, 0)
        doubt = self._error[1:] + self._error[:-1] + self._resolution
        changed = np.append(False, np.abs(np.diff(self._seen)) > doubt)
        return np.array([known, value, value**2, changed])

    @cached_property
    def _values_so_far(self) -> Floats:
        return self._so_far(self._value_terms, self._earlier.values)

    @cached_property
    def _mean_and_spread(self) -> tuple[Floats, Floats]:
        count, sums, squares, _ = self._values_so_far
        mean = sums / count
        spread = np.sqrt(squares / count - mean**2)
        usable = self.varies & (count >= _FEWEST_VALUES) & (spread > LEAST_SPREAD)
        return mean, np.where(usable, spread, np.nan)

    @cached_property
    def _slope_terms(self) -> Floats:
        scores = self._standardised(self._seen, np.arange(len(self._seen)))
        return np.vstack([~np.isnan(scores), np.nan_to_num(_slopes(scores))])

    @cached_property
    def _mean_slopes(self) -> Floats:
        so_far = self._so_far(self._slope_terms, self._earlier.slopes)
        return np.asarray(so_far[1:] / (so_far[0] + 1))

    def _so_far(self, terms: Floats, earlier: Any) -> Floats:
        """For each transition, the sums over earlier rounds and over the earlier part of this."""
        return sums_before(terms) + (earlier[self._index, :, None] if np.ndim(earlier) else 0)


def _slopes(scores: Floats) -> Floats:
    """Two for the bulk and one for each tail, on a new first axis. Each rises with the score."""
    upper_tail = _SLOPE_IN_TAIL * np.maximum(scores - _TAIL, 0)
    lower_tail = _SLOPE_IN_TAIL * np.minimum(scores + _TAIL, 0)
    return np.array([MILD * scores, STRONG * scores, upper_tail, lower_tail])
