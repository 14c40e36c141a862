"""The one e-process.

A check offers e-values. For a betting fraction λ and a row of e-values e, the running product of
1 + λ(e - 1) is a test martingale, and so is any weighted mean of such products. By Ville's
inequality it ever reaches 1/δ with probability at most δ, if the sampler meets its claim.
"""

import math
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from hmc_reference.arithmetic import Floats

# Large fractions grow fast on a gross fault, and small ones survive the noise around a subtle one.
_LARGE_FRACTIONS = np.array([1, 1 / 2, 1 / 5])
_SMALL_FRACTIONS = np.array([1 / 15, 1 / 45, 1 / 135, 1 / 400, 1 / 1200])
BETTING_FRACTIONS = np.concatenate([_LARGE_FRACTIONS, _SMALL_FRACTIONS])
# E-values are capped here, so that the product of a block of them cannot overflow.
_LARGEST_E_VALUE = 1e30
# This many factors are multiplied together before a logarithm is taken, which saves time.
_BLOCK = 8


def _curvature(fraction: Floats) -> Floats:
    """ψ, with log(1 + λx) ≥ λx - ψ(λ)x² for x ≥ -1 (Fan, Grama and Liu, 2015)."""
    return np.asarray(-np.log1p(-fraction) - fraction)


_LOWER_BOUND = np.column_stack([_SMALL_FRACTIONS, -_curvature(_SMALL_FRACTIONS)])
_BLOCK_SCALES = _LARGE_FRACTIONS[:, None, None] ** _BLOCK


def _log_growth(e_values: Floats) -> Floats:
    """Σ log(1 + λ(e - 1)) for each fraction λ and each row, or for a small λ a lower bound."""
    if not e_values.min(initial=0) >= 0:
        raise FloatingPointError("an e-value is negative or NaN, which is a fault in the suite")
    rows, count = e_values.shape
    if not count:
        return np.zeros((len(BETTING_FRACTIONS), rows))
    padded_count = _BLOCK * math.ceil(count / _BLOCK)
    gains = np.ones((rows, padded_count))
    np.minimum(e_values, _LARGEST_E_VALUE, out=gains[:, :count])
    gains -= 1
    blocks = gains.reshape(rows, _BLOCK, gains.shape[1] // _BLOCK)
    products = np.array([(blocks + 1 / fraction).prod(axis=1) for fraction in _LARGE_FRACTIONS])
    with np.errstate(divide="ignore"):
        large = np.log(products * _BLOCK_SCALES).sum(axis=-1)
    moments = np.array([gains.sum(axis=1), np.vecdot(gains, gains)])
    return np.concatenate([large, _LOWER_BOUND @ moments])


@cache
def _labels_and_shares(
    names: tuple[str, ...], widths: tuple[int, ...]
) -> tuple[tuple[str, ...], Floats]:
    shares = np.repeat(widths, widths) * len(names) * len(BETTING_FRACTIONS)
    return tuple(np.repeat(names, widths).tolist()), -np.log(shares)


class LogMartingales(NamedTuple):
    """The logarithm of each test martingale, by betting fraction and row. Each row has a label."""

    labels: tuple[str, ...]
    log_shares: Floats
    logs: Floats

    @classmethod
    def of(cls, by_label: dict[str, Floats]) -> LogMartingales:
        """Each label gets an equal share, and splits it among its rows and the fractions."""
        # Neighbours with as many observations are taken together, to save on small calls.
        alike = groupby(by_label.values(), key=lambda rows: rows.shape[1])
        growth = [_log_growth(np.concatenate([*group])) for _, group in alike]
        labels, log_shares = _labels_and_shares(tuple(by_label), tuple(map(len, by_label.values())))
        return cls(labels, log_shares, np.concatenate(growth, axis=1))

    def then(self, later: LogMartingales) -> LogMartingales:
        if later.labels != self.labels:
            raise ValueError("a check changed its alternatives, which is a fault in the suite")
        return self._plus(later.logs)

    def forfeit(self, count: int) -> LogMartingales:
        """As if that many more e-values had been 0, which is valid whatever they really were."""
        if not count:
            return self
        with np.errstate(divide="ignore"):
            return self._plus(count * np.log1p(-BETTING_FRACTIONS)[:, None])

    def less(self, penalties: Mapping[str, float]) -> LogMartingales:
        """`penalties` gives logarithms by label."""
        if not any(penalties.values()):
            return self
        return self._plus(-np.array([penalties.get(label, 0) for label in self.labels]))

    def log_value(self) -> float:
        weighted = self.logs + self.log_shares
        best = weighted.max()
        return float(best) + math.log(np.exp(weighted - best).sum())

    def strongest(self) -> str:
        return self.labels[int((self.logs + self.log_shares).max(axis=0).argmax())]

    def _plus(self, change: Floats) -> LogMartingales:
        return LogMartingales(self.labels, self.log_shares, self.logs + change)


class EProcess:
    """The mean of test martingales on each problem, and of some that run across them all.

    The first kind finds a fault that shows on one problem, and the second a fault common to all.
    `shares` gives each place its weight, and adds up to 1.
    """

    def __init__(self, shares: dict[str, float]) -> None:
        self._log_shares = {place: math.log(share) for place, share in shares.items()}
        self.martingales: dict[str, LogMartingales] = {}
        self.log_values: dict[str, float] = {}
        self._void: set[str] = set()
        self._by_step: dict[tuple[str, float], LogMartingales] = {}
        self.peak = -np.inf

    def add(self, places: Iterable[str], later: LogMartingales) -> None:
        for place in set(places) - self._void:
            earlier = self.martingales.get(place)
            self._set(place, earlier.then(later) if earlier else later)
        self.peak = max(self.peak, self.log_value())

    def attribute(self, problem_and_step: tuple[str, float], later: LogMartingales) -> None:
        earlier = self._by_step.get(problem_and_step)
        self._by_step[problem_and_step] = earlier.then(later) if earlier else later

    def most_informative_step(self, problem: str) -> float:
        """The step size that gave the most evidence on that problem."""
        steps = [step_size for name, step_size in self._by_step if name == problem]
        return max(steps, key=lambda step_size: self._by_step[problem, step_size].log_value())

    def forfeit(self, places: Iterable[str], count: int) -> None:
        for place in self.log_values.keys() & set(places):
            self._set(place, self.martingales[place].forfeit(count))

    def void(self, places: Iterable[str]) -> None:
        """The test martingales there become 0, and stay so."""
        for place in places:
            self._void.add(place)
            self.log_values.pop(place, None)

    def weighted(self, place: str) -> float:
        return self.martingales[place].log_value() + self._log_shares[place]

    def log_value(self) -> float:
        terms = (value + self._log_shares[at] for at, value in sorted(self.log_values.items()))
        return float(np.logaddexp.reduce([-np.inf, *terms]))

    def _set(self, place: str, martingales: LogMartingales) -> None:
        self.martingales[place] = martingales
        self.log_values[place] = martingales.log_value()


def confidence_interval(sums: Floats, limit: float, confidence: float) -> tuple[float, float]:
    """Bounds on the mean of values within ±limit, from their count, sum and sum of squares.

    They hold at all times at once: outside them, a test martingale would have passed its limit.
    """
    count, total, squares = sums
    fractions = 0.9 / 2.0 ** np.arange(16)
    log_threshold = np.log(2 * len(fractions) / (1 - confidence))
    cost = log_threshold + _curvature(fractions) * squares / limit**2
    radius = limit * (cost / fractions).min()
    return max(-limit, (total - radius) / count), min(limit, (total + radius) / count)
