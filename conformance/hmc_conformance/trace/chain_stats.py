"""How far a round strained the sampler: how often chains moved, how far, and what paths met."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hmc_conformance.numerics import Sums, total
from hmc_conformance.problems.starts import starts
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.trajectories import DIVERGENCE
from hmc_reference.arithmetic import Floats
from hmc_reference.targets import ExactTarget

LAGS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512])
FORGOTTEN = 1 - np.exp(-1)  # of the mean square distance between two independent draws
_FEWEST_PAIRS = 4
TELLING_PAIRS = 50  # from which the slowest quarter of the coordinates can be picked out
_SAMPLE = 256  # exact draws, for the variances of scores that are not normal
_WATCHED = 12  # coordinates
_ENOUGH = 1000  # transitions of a round, for all that is estimated here


@dataclass(frozen=True)
class ChainStats(Sums):
    """Distances are between scores, as shares of those between independent draws."""

    transitions: int = 0
    moves: float = 0  # a move of only some coordinates counts as that share of one
    stays: int = 0
    jumps: float = 0  # the sum of their squares
    evaluations: int = 0
    expected_moves: float = 0  # of the reference, in the rounds where nothing moved
    # By lag: the pairs of states, and their squared distances in place and in radius.
    spans: Any = 0
    traced: int = 0
    divergences: int = 0
    walls: int = 0
    depth_limits: int = 0

    def autocorrelation_time(self, fewest_pairs: int = _FEWEST_PAIRS) -> int | None:
        """The draws after which a chain has kept under 1/e of its start, in place and in radius."""
        pairs, *spans = np.broadcast_to(self.spans, (3, len(LAGS)))
        forgotten = (pairs >= fewest_pairs) & (np.min(spans, axis=0) >= FORGOTTEN * pairs)
        return int(LAGS[forgotten.argmax()]) if forgotten.any() else None

    @property
    def has_partial_moves(self) -> bool:
        return self.moves < self.transitions - self.stays

    @property
    def longest_lag(self) -> int:
        return int(LAGS[np.broadcast_to(self.spans, (3, len(LAGS)))[0] > 0].max(initial=0))


def motion(observation: Observation, evaluations: int) -> ChainStats:
    states, moved = observation.states, observation.moved
    scores = observation.scores if observation.kind != "saved" else states[:, :1]
    return ChainStats(
        len(moved),
        observation.changed.sum() / states.shape[2],
        int((~moved).sum()),
        np.square(np.diff(scores, axis=1)).sum() / (2 * states.shape[2]),
        evaluations,
        0 if moved.any() else _expected_moves(observation),
        _spans(observation),
        *_met(observation),
    )


def _watched(scores: Floats) -> Floats:
    """Some of the coordinates, and last the radius. Each has variance 1 for normal scores."""
    dimension = scores.shape[-1]
    radius = (4.5 * dimension) ** 0.5 * np.cbrt(total(scores * scores) / dimension)
    return np.concatenate([scores[..., :: -(-dimension // _WATCHED)], radius[..., None]], axis=-1)


def _spans(observation: Observation) -> Floats:
    spans, problem = np.zeros((3, len(LAGS))), observation.problem
    if problem.draw is None or observation.kind == "saved":
        return spans
    x, variances = _watched(observation.scores[: _ENOUGH // observation.shape[1] + 1]), 1.0
    if not isinstance(problem.target, ExactTarget):
        variances = _watched(observation.scorer(starts(problem, _SAMPLE, observation.rng))).var(
            axis=0
        )
    for k, lag in enumerate(LAGS[x.shape[1] > LAGS]):
        # What does not vary under π has nothing to forget.
        *places, radius = (np.square(x[:, lag:] - x[:, :-lag]).mean(axis=(0, 1)) / 2 + 1e-9) / (
            variances + 1e-9
        )
        pairs = len(x) * ((x.shape[1] - 1) // lag)  # those that do not overlap
        slowest = sorted(places)[: -(-len(places) // 4)] if pairs > TELLING_PAIRS else places
        spans[:, k] = pairs * np.array([1, np.mean(slowest), radius])
    return spans


def _expected_moves(observation: Observation) -> float:
    """Standing still is no fault where the reference would stand still too."""
    reference, q = observation.problem.reference, observation.states[:, :-1]
    p = reference.momentum(observation.rng.standard_normal(q.shape))
    return float(reference.accept_probability(q, p).sum())


def _met(observation: Observation) -> tuple[int, ...]:
    """The paths that were read, and those that met a divergence, a wall and the depth limit."""
    if not observation.readable:
        return ()
    table = observation.transitions
    beyond = ~np.isfinite(table.trajectories.points.potential) & bool(observation.problem.wall)
    wall = np.logical_or.reduceat(beyond, table.first)
    diverged = np.logical_or.reduceat(~(table.trajectories.energy_error < DIVERGENCE), table.first)
    forest = observation.forest[-1:]  # the deepest trees
    limited = sum((it.whole & ~it.diverged & ~it.turned.any(axis=1)).sum() for it in forest)
    return len(wall), int((diverged & ~wall).sum()), int(wall.sum()), int(limited)
