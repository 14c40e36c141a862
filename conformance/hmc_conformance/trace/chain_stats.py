"""How far a round stressed the sampler: how often chains moved, how far, and what paths met."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hmc_conformance.numerics import Sums, total
from hmc_conformance.problems.starts import starts
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.trajectories import DIVERGENCE
from hmc_reference.arithmetic import Floats
from hmc_reference.targets import ExactTarget

# The variogram is measured at these lags.
LAGS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512])
# At an autocorrelation of 1/e, the variogram has reached this fraction of its limit.
_DECORRELATED = 1 - np.exp(-1)
# This many pairs of states give a rough variogram.
_FEWEST_PAIRS = 4
# This many are enough to show which coordinates are slowest.
AMPLE_PAIRS = 50
# The variogram uses about this many coordinates.
_WATCHED_COORDINATES = 12
# It uses about this many transitions of a round.
_WATCHED_TRANSITIONS = 1000
# This many exact draws give the variances of scores that are not normal.
_EXACT_DRAWS = 256
# A sampler updates in blocks if over this fraction of its moves leave some coordinate as it was.
_PARTIAL_MOVES = 0.1


@dataclass(frozen=True)
class ChainStats(Sums):
    """Squared distances are between scores, as fractions of those between independent draws."""

    transitions: int = 0
    stays: int = 0
    # A move of only some coordinates counts as that fraction of one.
    moves: float = 0
    partial_moves: int = 0
    moves_by_coordinate: Any = 0
    # This is the sum of the moves' squared distances.
    jumps: float = 0
    evaluations: int = 0
    # The reference would have made this many moves, in the rounds where nothing moved.
    expected_moves: float = 0
    # For each lag, this counts the pairs of states and sums their squared distances in position and
    # in radius.
    variogram: Any = 0
    # These count the paths that were read, and those that met a divergence, a support boundary and
    # the depth limit.
    traced: int = 0
    divergences: int = 0
    walls: int = 0
    depth_limits: int = 0

    @classmethod
    def of(cls, observation: Observation, evaluations: int) -> Self:
        moved = observation.moved
        changed = observation.changed
        dimension = observation.problem.dimension
        counts = np.count_nonzero(changed, axis=2)
        scores = observation.states[:, :1] if observation.kind == "saved" else observation.scores
        return cls(
            len(moved),
            int((~moved).sum()),
            counts.sum() / dimension,
            int(((counts > 0) & (counts < dimension)).sum()),
            np.count_nonzero(changed, axis=(0, 1)),
            np.square(np.diff(scores, axis=1)).sum() / (2 * dimension),
            evaluations,
            0 if moved.any() else _expected_moves(observation),
            _variogram(observation),
            *_events(observation),
        )

    def autocorrelation_time(self, fewest_pairs: int = _FEWEST_PAIRS) -> int | None:
        """The lag at which the autocorrelation is under 1/e, in position and in radius."""
        if not np.ndim(self.variogram):
            return None
        pairs, position, radius = self.variogram
        is_past = (pairs >= fewest_pairs) & (np.minimum(position, radius) >= _DECORRELATED * pairs)
        return int(LAGS[is_past.argmax()]) if is_past.any() else None

    @property
    def longest_lag(self) -> int:
        return int(LAGS[self.variogram[0] > 0].max(initial=0)) if np.ndim(self.variogram) else 0

    @property
    def updates_in_blocks(self) -> bool:
        return self.partial_moves > _PARTIAL_MOVES * (self.transitions - self.stays)


def _watched(scores: Floats) -> Floats:
    """Some of the coordinates, and last the radius. Each has variance 1 for normal scores."""
    dimension = scores.shape[-1]
    # The cube root of a χ² is nearly normal (Wilson and Hilferty).
    radius = (4.5 * dimension) ** 0.5 * np.cbrt(total(scores * scores) / dimension)
    stride = math.ceil(dimension / _WATCHED_COORDINATES)
    return np.concatenate([scores[..., ::stride], radius[..., None]], axis=-1)


def _variogram(observation: Observation) -> Floats:
    variogram = np.zeros((3, len(LAGS)))
    problem = observation.problem
    if problem.draw is None or observation.kind == "saved":
        return variogram
    draws = observation.shape[1]
    watched = _watched(observation.scores[: _WATCHED_TRANSITIONS // draws + 1])
    variances: Floats | float = 1.0
    if not isinstance(problem.target, ExactTarget):
        exact = observation.scorer(starts(problem, _EXACT_DRAWS, observation.rng))
        variances = _watched(exact).var(axis=0)
    for index, lag in enumerate(LAGS[draws >= LAGS]):
        changes = (watched[:, lag:] - watched[:, :-lag]).reshape(-1, watched.shape[-1])
        squares = np.einsum("ij,ij->j", changes, changes) / (2 * len(changes))
        # The small term lets a coordinate that is constant under π count as decorrelated.
        *positions, radius = ((squares + 1e-9) / (variances + 1e-9)).tolist()
        disjoint_pairs = len(watched) * (draws // lag)
        if disjoint_pairs > AMPLE_PAIRS:
            slowest_quarter = math.ceil(len(positions) / 4)
            positions = sorted(positions)[:slowest_quarter]
        position = sum(positions) / len(positions)
        variogram[:, index] = disjoint_pairs * np.array([1, position, radius])
    return variogram


def _expected_moves(observation: Observation) -> float:
    """Standing still is no fault where the reference would stand still too."""
    reference = observation.problem.reference
    q = observation.states[:, :-1]
    p = reference.momentum(observation.rng.standard_normal(q.shape))
    return float(reference.accept_probability(q, p).sum())


def _events(observation: Observation) -> tuple[int, ...]:
    if not observation.readable:
        return ()
    table = observation.transitions
    steps = table.trajectories
    outside = ~np.isfinite(steps.points.potential) & bool(observation.problem.wall)
    wall = np.logical_or.reduceat(outside, table.first)
    diverged = np.logical_or.reduceat(~(steps.energy_error < DIVERGENCE), table.first)
    at_limit = sum(
        (deepest.whole & ~deepest.diverged & ~deepest.turned.any(axis=1)).sum()
        for deepest in observation.forest[-1:]
    )
    return len(wall), int((diverged & ~wall).sum()), int(wall.sum()), int(at_limit)
