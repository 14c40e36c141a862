"""Sort a trace's points into paths, one for each transition.

Any first point follows from the state, for the right momentum. Each later point is predicted from
the two before it, so errors do not build up and the tolerance is a local one.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from hmc_conformance.numerics import Flags, Integers, norm, total
from hmc_conformance.trace.chains import Chains
from hmc_conformance.trace.scheme import Scheme
from hmc_conformance.trace.whitening import Points
from hmc_reference.arithmetic import Floats
from hmc_reference.leapfrog import predict

WILD_ENERGY = 50  # a path that climbs this far may be cut short: exp(-50) is no chance at all
OVERFLOWING = 1e70  # the product of four such numbers is near the end of float64


class Table(NamedTuple):
    """The points of each chain in turn, and then the states, so that any of them is a row."""

    rows: Points
    # For each stretch of points that is linked by itself: a chain's, or one path's.
    counts: Integers
    first_draw: Integers
    first_state: Integers  # the row of its chain's start
    draws: int  # of a chain

    @classmethod
    def of(cls, chains: Chains) -> "Table":
        (chain, points), states, (count, draws) = chains.visited, chains.points, chains.shape
        parts = zip(points, states, strict=True)
        rows = Points(*(np.concatenate([a, b.reshape(-1, *a.shape[1:])]) for a, b in parts))
        counts, first_state = np.bincount(chain, minlength=count), np.arange(count) * (draws + 1)
        return cls(rows, counts, 0 * counts, len(chain) + first_state, draws)

    def cuts(self) -> "Iterator[Table]":
        """If all paths may be equally long, that is tried first: they then all advance together."""
        length, rest = divmod(int(self.counts[0]), self.draws)
        if not rest and (self.counts == self.counts[0]).all() and self.draws > 1:
            draw = np.tile(np.arange(self.draws), len(self.counts))
            states = self.first_state.repeat(self.draws)
            yield Table(self.rows, np.full(len(draw), length), draw, states, self.draws)
        yield self


class Links(NamedTuple):
    """For each row: its draw, its predecessor, and its place on its path.

    A place counts points from the state. Its sign is the direction, relative to the first point's.
    It is 0 for a probe and for a state.
    """

    draw: Integers
    place: Integers
    parent: Integers


class Follows(Protocol):
    def __call__(
        self, row: Integers, end: Integers, before: Integers, place: Integers, fresh: Flags, /
    ) -> Flags:
        """Which of the `fresh` rows carry on from `before` and `end`. `place` is as in `Links`."""


class AtKnownStep(NamedTuple):
    """The leapfrog."""

    rows: Points
    step_size: float

    def __call__(
        self, row: Integers, end: Integers, before: Integers, place: Integers, fresh: Flags
    ) -> Flags:
        position, gradient, _, error = self.rows
        expected = predict(
            position.take(before, 0), position.take(end, 0), gradient.take(end, 0), self.step_size
        )
        gap = norm(position.take(row, 0) - expected)
        return np.asarray(fresh & (gap <= error[row] + error[end] + error[before]))

    def run_ends(self) -> Integers:
        """For each row, the end of the run after it in which each row follows the two before."""
        position, gradient, _, error = self.rows
        gap = norm(
            position[2:] - predict(position[:-2], position[1:-1], gradient[1:-1], self.step_size)
        )
        straight = gap <= error[2:] + error[1:-1] + error[:-2]
        ends = np.where(np.r_[False, straight, False], len(error), np.arange(len(error)))
        return np.minimum.accumulate(ends[::-1])[::-1]


class AtAnyStep:
    """A splitting whose every path has a step of its own.

    Each three points in a row give ε². For each row, `square` is the best value on its path so far,
    and is within `slack`.
    """

    def __init__(self, rows: Points, scheme: Scheme) -> None:
        self.square, self.slack = np.zeros(len(rows.error)), np.full(len(rows.error), np.inf)
        self._rows, (self._r, self._s) = rows, scheme.recurrence()
        self._steepness = norm(rows.gradient)
        self._index = np.append([0, 1], 2 + np.arange(len(rows.error)) % scheme.stages)
        # Of r, and of s beside itself, where that is not 0.
        self._doubt = (
            2 * scheme.error / np.abs(scheme.drift_into(np.arange(len(self._r)))).min() ** 2
        )

    def __call__(
        self, row: Integers, end: Integers, before: Integers, place: Integers, fresh: Flags
    ) -> Flags:
        position, gradient, _, error = self._rows
        stage, here, new = (
            self._index[np.abs(place[end])],
            position.take(end, 0),
            position.take(row, 0),
        )
        r, s, steepness = self._r[stage], self._s[stage], self._steepness[end]
        last, g = here - position.take(before, 0), gradient.take(end, 0)
        bend = last * r[:, None] - (new - here)
        pull = total(bend * g) / np.maximum(steepness**2, 1e-300)
        tolerance = (error[row] + error[end] + error[before]) * np.maximum(np.abs(r), 1)
        tolerance += self._doubt * (norm(last) + np.abs(pull) * steepness)
        square, slack = pull / s, tolerance / np.abs(s * steepness)
        known, known_slack = self.square[row - 1], self.slack[row - 1]
        agrees = ~(np.abs(square - known) > slack + known_slack) & ~(square < -slack)
        fits = agrees & (norm(bend - np.where(s, pull, 0)[:, None] * g) <= tolerance)
        blown = steepness > OVERFLOWING
        if blown.any():
            fits, slack[blown] = np.where(blown, norm(new) > OVERFLOWING**0.5, fits), np.inf
        fits &= fresh
        better = slack < known_slack
        self.square[row[fits]] = np.where(better, square, known)[fits]
        self.slack[row[fits]] = np.where(better, slack, known_slack)[fits]
        return np.asarray(fits)


def link(table: Table, follows: Follows, *, both_ways: bool, probes: bool = False) -> Links:
    """All chains advance together. With `probes`, a lone point is passed over.

    At a known step, a chain takes a whole run of points in a row at once.
    """
    draws, potential, every = table.draws, table.rows.potential, np.arange(len(table.rows.error))
    run_ends = follows.run_ends() if isinstance(follows, AtKnownStep) else every
    draw, place, parent = np.zeros((3, len(potential)), dtype=int)
    stops = np.cumsum(table.counts)
    reached = every >= stops[-1]
    # For each chain: its next row, its last, its start, its draw, and its last two points each way.
    lanes = np.zeros((8, len(stops)), dtype=int)
    lanes[:4] = stops - table.counts, stops - 1, table.first_state, table.first_draw - 1
    lanes = lanes[:, table.counts > 0]
    sides: tuple[int, ...] = ()  # a first row opens a path
    while lanes.size:
        (row, final, first_state, current), ends, inner = lanes[:4], lanes[4:6], lanes[6:]
        fresh = np.ones(len(row), dtype=bool)
        for side, sign in enumerate(sides):
            end, before = ends[side], inner[side]
            (fits,) = follows(row, end, before, place, fresh).nonzero()
            new, old = row[fits], end[fits]
            last = np.where(old == new - 1, np.minimum(run_ends[new], final[fits]), new)
            parent[last] = np.where(last > new, last - 1, old)
            place[last], fresh[fits] = place[old] + sign * (last - new + 1), False
            before[fits], end[fits], row[fits] = parent[last], last, last
        (opens,) = fresh.nonzero()
        if probes and sides:
            current[opens] -= _drop_probes(ends[0, opens], place, parent, potential)
        current[opens] += 1
        new, state = row[opens], first_state[opens] + np.minimum(current[opens], draws)
        parent[new], place[new] = state, 1
        ends[:, opens], inner[:, opens] = (new, state), (state, new)
        draw[row], reached[row] = current, True
        row += 1
        if (done := row > final).any():
            if probes:
                _drop_probes(ends[0, done], place, parent, potential)
            lanes = lanes[:, ~done]
        sides = (1, -1) if both_ways else (1,)
    return _with_runs_filled(Links(draw, place, parent), reached)


def _with_runs_filled(links: Links, reached: Flags) -> Links:
    """A row that was skipped takes after the next that was `reached`, which ends its run."""
    draw, place, parent = links
    skipped, ends = np.flatnonzero(~reached), np.flatnonzero(reached)
    last = ends[np.cumsum(reached)[skipped]]
    draw[skipped], parent[skipped] = draw[last], skipped - 1
    place[skipped] = place[last] - np.sign(place[last]) * (last - skipped)
    return links


def _drop_probes(last: Integers, place: Integers, parent: Integers, potential: Floats) -> Flags:
    """A path of one point was a probe, unless that point was reason enough to give up."""
    lone = (place[last] == 1) & (potential[last] - potential[parent[last]] < WILD_ENERGY)
    place[last[lone]] = 0
    return np.asarray(lone)
