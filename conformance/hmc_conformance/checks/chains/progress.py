"""A frozen chain is stationary too, and so is one that never updates some coordinate.

No claim says how often a chain must move, so these limits are the obligation's definition.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from hmc_conformance.checks.registry import Events, History, Passed, SufficientStatistics, chainwise
from hmc_conformance.findings import Basis, Finding
from hmc_conformance.numerics import norm
from hmc_conformance.problems.problem import Problem
from hmc_conformance.problems.starts import starts
from hmc_conformance.trace.observation import Observation

# A coordinate is suspect if it stays put while the others move this many times on average.
SUSPECT_MOVES = 400
# It is frozen if it also stays put throughout a chain of this length. A sampler may come to it only
# every so many draws.
LONG_CHAIN = 1200
# A coordinate that is the same in this many exact draws, as a matrix's zeros are, need not move.
_EXACT_DRAWS = 64
# A move that is shorter than this many steps does not count.
_TOKEN_MOVE = 1e-6


@dataclass(frozen=True)
class Moves(SufficientStatistics):
    """`long_chains` counts those that also changed as many values as there are coordinates."""

    by_coordinate: Any = 0
    long_chains: int = 0

    @classmethod
    def of(cls, observation: Observation) -> Self:
        changed = observation.changed
        scans = changed.sum(axis=(1, 2)) >= observation.problem.dimension
        long_chains = int(scans.sum()) if observation.shape[1] >= LONG_CHAIN else 0
        return cls(changed.sum(axis=(0, 1)) + _is_constant(observation.problem), long_chains)


@lru_cache(32)
def _is_constant(problem: Problem) -> Any:
    if problem.draw is None:
        return False
    return np.ptp(starts(problem, _EXACT_DRAWS, np.random.default_rng(0)), axis=0) == 0


@chainwise("progress", needs="draws", is_statistical=False)
def progress(observation: Observation, history: History) -> Events:
    """A problem counts for a pass only once each of its coordinates has moved."""
    moves = history.of(Moves)
    if not np.all(moves.by_coordinate):
        new = Moves.of(observation)
        yield new
        moves += new
    if np.all(moves.by_coordinate):
        jump = norm(observation.ends.position - observation.starts.position)
        is_real = jump > _TOKEN_MOVE * observation.problem.step_size
        yield Passed(int((observation.moved & is_real).sum()))
    elif moves.long_chains and moves.by_coordinate.mean() >= SUSPECT_MOVES:
        stuck = int(moves.by_coordinate.argmin())
        summary = f"Coordinate {stuck} never moves, even in a chain of {LONG_CHAIN:,} draws."
        yield Finding(summary, {"coordinate": stuck}, basis=Basis.THRESHOLD, hint="frozen")


@chainwise("progress", needs="every step tried", is_statistical=False)
def frozen(observation: Observation, history: History) -> Events:
    if not observation.moved.any():
        summary = "The chain does not move at any step size tried."
        yield Finding(summary, observation.witness(0), basis=Basis.THRESHOLD, hint="frozen")
