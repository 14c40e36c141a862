"""A frozen chain is stationary too, and so is one that never updates some coordinate."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from hmc_conformance.checks.registry import Events, History, Passed, SufficientStatistics, chainwise
from hmc_conformance.findings import Basis, Finding
from hmc_conformance.numerics import norm
from hmc_conformance.problems.problem import Problem
from hmc_conformance.problems.starts import starts
from hmc_conformance.trace.observation import Observation

_SCAN = 12  # draws, in which a chain of any dimension is expected to come to each block
_SCANS = 400  # a coordinate that is picked at random is missed by all with chance exp(-400)
_EXACT_DRAWS = 64
_TOKEN_MOVE = 1e-6  # in steps


@dataclass(frozen=True)
class Moves(SufficientStatistics):
    """The chains that changed as many values as there are coordinates, so that a scan would have
    come to them all. And by coordinate, the moves.
    """

    scans: int = 0
    by_coordinate: Any = 0

    @classmethod
    def of(cls, observation: Observation) -> "Moves":
        changed, dimension = observation.changed, observation.problem.dimension
        is_long = observation.shape[1] >= min(dimension, _SCAN)
        scans = (changed.sum(axis=(1, 2)) >= dimension).sum() if is_long else 0
        return cls(scans, changed.sum(axis=(0, 1)) + _is_constant(observation.problem))


@lru_cache(32)
def _is_constant(problem: Problem) -> Any:
    """A coordinate that is the same in exact draws, as a matrix's zeros are, counts as moved."""
    if problem.draw is None:
        return False
    return np.ptp(starts(problem, _EXACT_DRAWS, np.random.default_rng(0)), axis=0) == 0


@chainwise("progress", needs="draws", bets=False)
def progress(observation: Observation, history: History) -> Events:
    """A problem counts for a pass only once each of its coordinates has moved."""
    moves = history.of(Moves)
    if not np.all(moves.by_coordinate):
        yield (news := Moves.of(observation))
        moves += news
    if np.all(moves.by_coordinate):
        jump = norm(observation.ends.position - observation.starts.position)
        yield Passed(
            int((observation.moved & (jump > _TOKEN_MOVE * observation.problem.step_size)).sum())
        )
    elif moves.scans >= _SCANS:
        stuck = int(moves.by_coordinate.argmin())
        yield Finding(
            f"Coordinate {stuck} never moves.",
            {"coordinate": stuck},
            basis=Basis.THRESHOLD,
            hint="frozen",
        )


@chainwise("progress", needs="every step tried", bets=False)
def frozen(observation: Observation, history: History) -> Events:
    if not observation.moved.any():
        yield Finding(
            "The chain does not move at any step size tried.",
            observation.witness(0),
            basis=Basis.THRESHOLD,
            hint="frozen",
        )
