"""How the error in the draws changes along chains from exact starts.

A sampler may begin each call with hidden state that is out of equilibrium, such as a momentum of 0.
Its first draws are then wrong, although its long-run law may be right. No chain of finite length
can rule that out, so this only describes a failure, and never changes a verdict.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, Self

import numpy as np

from hmc_conformance.checks.chains.deviations import deviations
from hmc_conformance.numerics import Sums
from hmc_conformance.problems.starts import starts
from hmc_conformance.trace.observation import Observation
from hmc_reference.targets import ExactTarget

# An error or a difference is clear when it is this many standard errors from 0.
CLEAR = 3.5
# Chains whose acceptance rate is under this keep an error for that reason alone.
STUCK = 0.25


class Trend(Enum):
    FADES = auto()
    PERSISTS = auto()
    UNKNOWN = auto()


class BiasTrend(NamedTuple):
    """What became of the error in chains of that length."""

    trend: Trend = Trend.UNKNOWN
    length: int = 0


@dataclass(frozen=True)
class BiasProfile(Sums):
    """By stretch and moment, the sums of the chains' mean errors and of their squares.

    The stretches double in length, so the last is the second half of each chain.
    """

    chains: int = 0
    sums: Any = 0
    squares: Any = 0
    peers: Any = 0
    acceptance_rates: float = 0

    @classmethod
    def of(cls, observation: Observation) -> Self:
        chains, draws = observation.shape
        scores = observation.scores[:, 1:]
        exact = None
        if not isinstance(observation.problem.target, ExactTarget):
            fresh = starts(observation.problem, chains * draws, observation.rng)
            exact = observation.scorer(fresh).reshape(scores.shape)
        ends = 2 ** np.arange(1, draws.bit_length())
        stretches = [
            deviations(scores[:, part], None if exact is None else exact[:, part])
            for part in map(slice, [0, *ends], ends, strict=False)
        ]
        errors = np.array([stretch.values for stretch in stretches])
        peers = chains * stretches[0].peers
        rates = float(observation.moved.sum() / draws)
        return cls(chains, errors.sum(axis=-1), np.square(errors).sum(axis=-1), peers, rates)

    @property
    def is_stuck(self) -> bool:
        return self.acceptance_rates < STUCK * self.chains

    def trend(self) -> Trend:
        if self.chains < 2 or self.is_stuck:
            return Trend.UNKNOWN
        means = self.sums / self.chains
        variances = np.abs(self.squares / self.chains - means**2) / (self.chains - 1) + 1e-12
        # This is the likelihood ratio statistic, less what the largest of its kind has by chance.
        statistic = self.chains * np.log1p(means**2 / variances / (self.chains - 1))
        scores = statistic - 2 * np.log(self.peers / self.chains)
        if scores[-1].max() > CLEAR**2:
            return Trend.PERSISTS
        fall = np.abs(means) - np.abs(means[-1])
        has_fallen = fall > CLEAR * np.sqrt(variances + variances[-1])
        return Trend.FADES if (has_fallen & (scores > CLEAR**2)).any() else Trend.UNKNOWN
