"""The fresh part of each momentum, where an unknown share c of the last one may have been kept.

Bets are made as if c were a guess ĉ, which uses only the past. That alone would not be fair. So
they pay a penalty, log max L(c) - log L(ĉ), where L is the likelihood of the momenta. A payoff
times L(ĉ) is a density, and the true c cannot beat the maximum, so they are then fair for every c
(Wasserman, Ramdas and Balakrishnan's universal inference). It may differ from round to round.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hmc_conformance.checks.registry import History, SufficientStatistics
from hmc_conformance.numerics import Flags
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.refreshes import Products, Refreshes
from hmc_reference.arithmetic import Floats

_FEWEST_COORDINATES = 48  # of earlier pairs, before a guess at c is worth betting on
_RARE = 1 / 200


@dataclass(frozen=True)
class Kept(SufficientStatistics, Products):
    """Of all the pairs so far."""

    shared = True


@dataclass(frozen=True)
class Censored(SufficientStatistics):
    """Paths whose own course hid what a check bets on. To pass over them would not be fair.

    So their stakes are forfeited, and where that has happened often there are no more bets.
    A check subclasses this.
    """

    count: int = 0
    paths: int = 0

    @classmethod
    def of(cls, censored: Flags) -> Self:
        return cls(int(censored.sum()), len(censored))

    @property
    def often(self) -> bool:
        return self.count > _RARE * self.paths


class Innovations(NamedTuple):
    """`z` has a row for each transition, which is NaN unless it is `judged`."""

    z: Floats
    judged: Flags
    penalty: float


def innovations(observation: Observation, history: History) -> Innovations:
    table, earlier = observation.transitions, history.of(Kept)
    if not table.refreshes:
        return Innovations(table.start_momentum, table.known, 0)
    if earlier.persists:
        return of_partial(table.refreshes)
    first, products = table.refreshes.products.count == 0, table.refreshes.products
    judged = table.refreshes.known & (first | (earlier.count >= _FEWEST_COORDINATES))
    z, charged = np.where(judged[:, None], table.start_momentum, np.nan), products.summed(judged)
    return Innovations(z, judged, charged.best_log_likelihood() - charged.log_likelihood(0))


def of_partial(refreshes: Refreshes) -> Innovations:
    """The guess at c comes from the earlier rows of the round."""
    products, paired = refreshes.products, refreshes.products.count > 0
    so_far = Products(*(np.cumsum(part) - part for part in vars(products).values()))
    c, judged = so_far.persistence() * paired, refreshes.known & ~(paired & (so_far.count == 0))
    fresh = refreshes.momentum - c[:, None] * refreshes.kept
    z = fresh / np.where(judged, np.sqrt(1 - c**2), np.nan)[:, None]
    guessed = products.log_likelihood(c)[judged].sum()
    return Innovations(z, judged, products.summed(judged).best_log_likelihood() - guessed)
