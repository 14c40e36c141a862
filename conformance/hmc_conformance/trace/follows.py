"""Whether a point follows from the two before it, at a known step size or at any."""

from functools import cached_property
from typing import Any

import numpy as np

from hmc_conformance.numerics import Flags, Integers, norm
from hmc_conformance.trace.recurrence import OVERFLOWING, Triples, at_step
from hmc_conformance.trace.splitting import TracedSplitting
from hmc_conformance.trace.whitening import Points
from hmc_reference.arithmetic import Floats

_TRIPLES = np.s_[2:], np.s_[1:-1], np.s_[:-2]  # every row, and the two before it


class AtKnownStep:
    """The leapfrog."""

    def __init__(self, rows: Points, step_size: float) -> None:
        self._continues = at_step(rows, step_size)

    def __call__(
        self, row: Integers, end: Integers, before: Integers, place: Integers, fresh: Flags
    ) -> Flags:
        return fresh & self._continues(before, end, row)

    def onward(self, row: Integers, place: Integers, final: Integers) -> Integers:
        return np.minimum(self._ends[row], final)

    @cached_property
    def _ends(self) -> Integers:
        return _run_ends(self._continues(*reversed(_TRIPLES)))


class AtAnyStep:
    """A splitting whose every path has a step of its own.

    Each three points in a row give ε². For the last row of each path, `square` is the best value
    on that path, and is within `slack`.
    """

    def __init__(self, rows: Points, scheme: TracedSplitting) -> None:
        self.square, self.slack = np.zeros(len(rows.error)), np.full(len(rows.error), np.inf)
        self._rows, (self._r, self._s) = rows, scheme.recurrence()
        self._steepness, self._stages = norm(rows.gradient), scheme.stages
        self._index = np.append([0, 1], 2 + np.arange(len(rows.error)) % scheme.stages)
        # Of r, and of s beside itself, where that is not 0.
        self._doubt = (
            2 * scheme.error / np.abs(scheme.drift_into(np.arange(len(self._r)))).min() ** 2
        )

    def __call__(
        self, row: Integers, end: Integers, before: Integers, place: Integers, fresh: Flags
    ) -> Flags:
        fits, square, slack = self._fit(row, end, before, self._index[np.abs(place[end])])
        blown = self._steepness[end] > OVERFLOWING
        fits &= self._agrees(row - 1, square, slack)
        if blown.any():
            is_far = norm(self._rows.position[row]) > OVERFLOWING**0.5
            fits, slack[blown] = np.where(blown, is_far, fits), np.inf
        fits &= fresh
        self._carry(row[fits] - 1, row[fits], square[fits], slack[fits])
        return fits

    def onward(self, row: Integers, place: Integers, final: Integers) -> Integers:
        phase = (np.abs(place) - row) % self._stages
        ends, values = self._runs
        ends, (square, slack) = ends[phase, row], values[phase, :, row].T
        last = np.where(self._agrees(row, square, slack), np.minimum(ends, final), row)
        ran = last > row
        self._carry(row[ran], last[ran], square[ran], slack[ran])
        return last

    @cached_property
    def _runs(self) -> tuple[Integers, Floats]:
        """For each place in a step that row 0 could have: where the run after each row ends, and
        its best ε² and slack. A run may stop early, where two of its values hardly agree.
        """
        count, runs = len(self.square), []
        for phase in range(self._stages):
            stage = 2 + (np.arange(count - 2) + phase - 1) % self._stages
            fits, square, slack = self._fit(*_TRIPLES, stage)
            fits &= self._steepness[1:-1] <= OVERFLOWING
            jumps = ~(np.abs(np.diff(square)) <= 2 * np.minimum(slack[1:], slack[:-1]))
            fits[1:] &= ~(jumps & fits[:-1])
            slack = np.r_[np.inf, np.where(fits, slack, np.inf), np.inf]
            ends = _run_ends(fits)
            order = np.lexsort([slack, ends])
            best = order[np.searchsorted(ends, ends)]
            runs.append((ends, [np.r_[0, square, 0][best], slack[best]]))
        ends, values = map(np.array, zip(*runs, strict=True))
        return ends, values

    def _fit(
        self, row: Any, end: Any, before: Any, stage: Integers
    ) -> tuple[Flags, Floats, Floats]:
        """Whether the three points fit some step, with its square and the slack of that."""
        triples = Triples.of(self._rows, before, end, row)
        r = self._r[stage]
        s = self._s[stage]
        steepness = self._steepness[end]
        pull = triples.best_s(r)
        tolerance = triples.error * np.maximum(np.abs(r), 1)
        if self._doubt:
            tolerance += self._doubt * (norm(triples.last) + np.abs(pull) * steepness)
        square = pull / s
        slack = tolerance / np.abs(s * steepness)
        fits = triples.residual(r, np.where(s, pull, 0)) <= tolerance
        return fits & ~(square < -slack), square, slack

    def _agrees(self, row: Integers, square: Floats, slack: Floats) -> Flags:
        return np.asarray(~(np.abs(square - self.square[row]) > slack + self.slack[row]))

    def _carry(self, earlier: Integers, row: Integers, square: Floats, slack: Floats) -> None:
        better = slack < self.slack[earlier]
        self.square[row] = np.where(better, square, self.square[earlier])
        self.slack[row] = np.where(better, slack, self.slack[earlier])


def _run_ends(straight: Flags) -> Integers:
    """For each row, the end of the run after it in which each row follows the two before."""
    count = len(straight) + 2
    ends = np.where(np.r_[False, straight, False], count, np.arange(count))
    return np.minimum.accumulate(ends[::-1])[::-1]
