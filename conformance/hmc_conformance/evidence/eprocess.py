"""The one e-process.

A check offers payoffs: numbers that are never negative, and whose mean given the past is at most 1
for a sampler that meets its claim. A gambler who stakes a fixed fraction of their wealth on one
payoff cannot expect to gain, and nor can an average of such gamblers. By Ville's inequality that
average ever reaches 1/δ with probability at most δ.
"""

import math
from collections.abc import Iterable
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from hmc_reference.arithmetic import Floats

# Large stakes win fast on a gross fault. Small ones survive the noise around a subtle one.
STAKES = np.array([1, 1 / 2, 1 / 5, 1 / 15, 1 / 45, 1 / 135, 1 / 400, 1 / 1200])
_LARGE, _SMALL = STAKES[:3], STAKES[3:, None]
_LARGEST_PAYOFF = 1e30
_BLOCK = 8  # payoffs, whose product cannot overflow, and saves on logarithms


def _penalty(stake: Floats) -> Floats:
    """ψ, with log(1 + λx) ≥ λx - ψ(λ)x² for x ≥ -1 (Fan, Grama and Liu, 2015)."""
    return np.asarray(-np.log1p(-stake) - stake)


def _log_growth(payoffs: Floats) -> Floats:
    """Σ log(1 + λ(payoff - 1)) over the observations, for each stake λ and each row."""
    if not payoffs.min(initial=0) >= 0:
        raise FloatingPointError("a payoff is negative or NaN, which is a fault in the suite")
    rows, count = payoffs.shape
    gains = np.ones((rows, count + -count % _BLOCK))
    np.minimum(payoffs, _LARGEST_PAYOFF, out=gains[:, :count])
    gains -= 1
    blocks = gains.reshape(rows, _BLOCK, gains.shape[1] // _BLOCK)
    with np.errstate(divide="ignore"):
        large = [
            np.log((blocks + 1 / stake).prod(axis=1) * stake**_BLOCK).sum(axis=1)
            for stake in _LARGE
        ]
    squares = np.einsum("ij,ij->i", gains, gains)
    return np.vstack([*large, _SMALL * gains.sum(axis=1) - _penalty(_SMALL) * squares])


@cache
def _labels_and_shares(
    names: tuple[str, ...], widths: tuple[int, ...]
) -> tuple[tuple[str, ...], Floats]:
    shares = np.repeat(widths, widths) * len(names) * len(STAKES)
    return tuple(np.repeat(names, widths).tolist()), -np.log(shares)


class LogWealth(NamedTuple):
    """The log wealth of each gambler. Each row of payoffs has a label that says what it sees."""

    labels: tuple[str, ...]
    log_shares: Floats
    log_wealth: Floats

    @classmethod
    def of(cls, payoffs: dict[str, Floats]) -> "LogWealth":
        """Each label gets an equal share, and splits it among its rows and the stakes."""
        # Neighbours with as many observations are taken together, to save on small calls.
        alike = groupby(payoffs.values(), key=lambda rows: rows.shape[1])
        return cls(
            *_labels_and_shares(tuple(payoffs), tuple(map(len, payoffs.values()))),
            np.hstack([_log_growth(np.vstack([*group])) for _, group in alike]),
        )

    def then(self, later: "LogWealth") -> "LogWealth":
        if later.labels != self.labels:
            raise ValueError("a check changed its bets, which is a fault in the suite")
        return self._replace(log_wealth=self.log_wealth + later.log_wealth)

    def forfeit(self, count: int) -> "LogWealth":
        """As if that many more payoffs had been 0, which is fair whatever they would have been."""
        with np.errstate(divide="ignore"):
            return self.less(-count * np.log1p(-STAKES)[:, None]) if count else self

    def less(self, logs: Floats | float) -> "LogWealth":
        return self._replace(log_wealth=self.log_wealth - logs)

    def log_value(self) -> float:
        weighted = self.log_wealth + self.log_shares
        best = weighted.max()
        return float(best + np.log(np.exp(weighted - best).sum()))

    def strongest(self) -> str:
        return self.labels[int((self.log_wealth + self.log_shares).max(axis=0).argmax())]


class EProcess:
    """The mean wealth of gamblers on each problem, and of some who carry on across them all.

    The first kind finds a fault that shows on one problem, and the second a fault common to all.
    `shares` gives each place its weight, and adds up to 1.
    """

    def __init__(self, shares: dict[str, float]) -> None:
        self._log_shares = {place: math.log(share) for place, share in shares.items()}
        self.wealth: dict[str, LogWealth] = {}
        self.log_values: dict[str, float] = {}
        self._void: set[str] = set()
        self._by_step: dict[tuple[str, float], LogWealth] = {}
        self.peak = -np.inf

    def add(self, places: Iterable[str], later: LogWealth) -> None:
        for place in set(places) - self._void:
            self._set(place, self.wealth[place].then(later) if place in self.wealth else later)
        self.peak = max(self.peak, self.log_value())

    def attribute(self, problem_and_step: tuple[str, float], later: LogWealth) -> None:
        earlier = self._by_step.get(problem_and_step)
        self._by_step[problem_and_step] = earlier.then(later) if earlier else later

    def most_telling_step(self, problem: str) -> float:
        """The step size that gave the most evidence on that problem."""
        steps = [step_size for name, step_size in self._by_step if name == problem]
        return max(steps, key=lambda step_size: self._by_step[problem, step_size].log_value())

    def forfeit(self, places: Iterable[str], count: int) -> None:
        for place in self.log_values.keys() & set(places):
            self._set(place, self.wealth[place].forfeit(count))

    def void(self, places: Iterable[str]) -> None:
        """The gamblers there lose all that they have."""
        for place in places:
            self._void.add(place)
            self.log_values.pop(place, None)

    def weighted(self, place: str) -> float:
        return self.wealth[place].log_value() + self._log_shares[place]

    def log_value(self) -> float:
        terms = (value + self._log_shares[at] for at, value in sorted(self.log_values.items()))
        return float(np.logaddexp.reduce([-np.inf, *terms]))

    def _set(self, place: str, wealth: LogWealth) -> None:
        self.wealth[place], self.log_values[place] = wealth, wealth.log_value()


def confidence_interval(sums: Floats, limit: float, confidence: float) -> tuple[float, float]:
    """Bounds on the mean of values within ±limit, from their count, sum and sum of squares.

    They hold at all times at once: outside them, one of the gamblers would have won.
    """
    count, total, squares = sums
    stakes = 0.9 / 2.0 ** np.arange(16)
    cost = np.log(2 * len(stakes) / (1 - confidence)) + _penalty(stakes) * squares / limit**2
    radius = limit * (cost / stakes).min()
    return max(-limit, (total - radius) / count), min(limit, (total + radius) / count)
