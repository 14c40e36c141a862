"""Whether a point follows from the two before it, at a known step size or at any."""

from functools import cached_property
from typing import Any

import numpy as np

from hmc_conformance.numerics import Flags, Integers, norm
from hmc_conformance.trace.recurrence import OVERFLOWING, Triples, at_step
from hmc_conformance.trace.splitting import TracedSplitting
from hmc_conformance.trace.whitening import Points
from hmc_reference.arithmetic import Floats

# These slices select every row, and the two rows before it.
_TRIPLES = np.s_[2:], np.s_[1:-1], np.s_[:-2]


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

    def __init__(self, rows: Points, splitting: TracedSplitting) -> None:
        count = len(rows.error)
        self.square = np.zeros(count)
        self.slack = np.full(count, np.inf)
        self._rows = rows
        self._r, self._s = splitting.recurrence()
        self._steepness = norm(rows.gradient)
        self._stages = splitting.stages
        self._index = np.append([0, 1], 2 + np.arange(count) % splitting.stages)
        # This bounds the error in r, and the relative error in s where s is not 0.
        shortest_drift = np.abs(splitting.drift_into(np.arange(len(self._r)))).min()
        self._coefficient_error = 2 * splitting.error / shortest_drift**2

    def __call__(
        self, row: Integers, end: Integers, before: Integers, place: Integers, fresh: Flags
    ) -> Flags:
        fits, square, slack = self._fit(row, end, before, self._index[np.abs(place[end])])
        overflowed = self._steepness[end] > OVERFLOWING
        fits &= self._agrees(row - 1, square, slack)
        if overflowed.any():
            is_far = norm(self._rows.position[row]) > OVERFLOWING**0.5
            fits = np.where(overflowed, is_far, fits)
            slack[overflowed] = np.inf
        fits &= fresh
        self._carry(row[fits] - 1, row[fits], square[fits], slack[fits])
        return fits

    def onward(self, row: Integers, place: Integers, final: Integers) -> Integers:
        phase = (np.abs(place) - row) % self._stages
        ends, values = self._runs
        ends = ends[phase, row]
        square, slack = values[phase, :, row].T
        last = np.where(self._agrees(row, square, slack), np.minimum(ends, final), row)
        ran = last > row
        self._carry(row[ran], last[ran], square[ran], slack[ran])
        return last

    @cached_property
    def _runs(self) -> tuple[Integers, Floats]:
        """For each place in a step that row 0 could have: where the run after each row ends, and
        its best ε² and slack. A run may stop early, where two of its values hardly agree.
        """
        count = len(self.square)
        runs = []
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
        fitted_s = triples.best_s(r)
        tolerance = triples.error * np.maximum(np.abs(r), 1)
        if self._coefficient_error:
            tolerance += self._coefficient_error * (
                norm(triples.last) + np.abs(fitted_s) * steepness
            )
        square = fitted_s / s
        slack = tolerance / np.abs(s * steepness)
        fits = triples.residual(r, np.where(s, fitted_s, 0)) <= tolerance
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
