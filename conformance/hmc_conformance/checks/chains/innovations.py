"""The fresh part of each momentum, where its persistence c is unknown.

E-values are made as if c were a guess ĉ, which uses only the past. That alone would not be valid.
So they pay a penalty, log max L(c) - log L(ĉ), where L is the likelihood of the momenta. An e-value
times L(ĉ) is a density, and the true c cannot beat the maximum, so they are then valid for every c
(Wasserman, Ramdas and Balakrishnan's universal inference). It may differ from round to round.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from hmc_conformance.checks.registry import History, SufficientStatistics
from hmc_conformance.numerics import Flags
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.refreshes import Products, Refreshes
from hmc_reference.arithmetic import Floats

# A guess at c is not used until the earlier pairs have this many coordinates in all.
_FEWEST_COORDINATES = 48
# Once more than this share of a problem's paths are censored, its e-values have no power left.
_RARE = 1 / 200


@dataclass(frozen=True)
class Kept(SufficientStatistics, Products):
    """Of all the pairs so far."""

    shared = True


@dataclass(frozen=True)
class Censored(SufficientStatistics):
    """Paths whose own shape hid what a check tests. To pass over them would bias the test.

    So their e-values are 0, and at steps where that has happened often there are no more.
    The counts are by step size. A check subclasses this.
    """

    censored: Counter[float] = field(default_factory=Counter)
    paths: Counter[float] = field(default_factory=Counter)

    @classmethod
    def of(cls, observation: Observation, censored: Flags) -> Self:
        step = observation.problem.step_size
        return cls(Counter({step: int(censored.sum())}), Counter({step: len(censored)}))

    def is_frequent(self, observation: Observation) -> bool:
        """At this round's step size, or at any smaller one."""
        return any(
            count > _RARE * self.paths[step]
            for step, count in self.censored.items()
            if step <= observation.problem.step_size
        )


class Innovations(NamedTuple):
    """`z` has a row for each transition, which is NaN unless it is `judged`."""

    z: Floats
    judged: Flags
    penalty: float


def innovations(observation: Observation, history: History) -> Innovations:
    table = observation.transitions
    earlier = history.of(Kept)
    if not table.refreshes:
        return Innovations(table.start_momentum, table.known, 0)
    if earlier.persists:
        return of_partial(table.refreshes)
    products = table.refreshes.products
    first = products.count == 0
    judged = table.refreshes.known & (first | (earlier.count >= _FEWEST_COORDINATES))
    z = np.where(judged[:, None], table.start_momentum, np.nan)
    charged = products.summed(judged)
    return Innovations(z, judged, charged.best_log_likelihood() - charged.log_likelihood(0))


def of_partial(refreshes: Refreshes) -> Innovations:
    """The guess at c comes from the earlier rows of the round."""
    products = refreshes.products
    paired = products.count > 0
    so_far = Products(*(np.cumsum(part) - part for part in vars(products).values()))
    c = so_far.persistence() * paired
    judged = refreshes.known & ~(paired & (so_far.count == 0))
    fresh = refreshes.momentum - c[:, None] * refreshes.kept
    z = fresh / np.where(judged, np.sqrt(1 - c**2), np.nan)[:, None]
    guessed = products.log_likelihood(c)[judged].sum()
    return Innovations(z, judged, products.summed(judged).best_log_likelihood() - guessed)
