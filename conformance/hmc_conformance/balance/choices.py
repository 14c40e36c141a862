"""Every course that a transition can take once its noise is fixed, with its exact probability."""

from collections.abc import Callable, Collection, Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from hmc_conformance.balance.kernel import Call, ScriptedKernel
from hmc_conformance.balance.script import Cut, UnreadableError

# A choice that is less likely than this is left out.
NEGLIGIBLE = 1e-12
# A float is first tried at the ends of so many equal intervals, and its thresholds are then found
# to within so much of a probability. The second of each is for a result that is to be relied on.
_GRID = (2, 32)
_RESOLUTION = (2.0**-20, 2.0**-24)
# A float that leads to more courses than this is taken for noise.
_MOST_CELLS = 12
# A transition that makes more choices than this has too many courses to enumerate.
_MOST_CHOICES = 9


class Choice(NamedTuple):
    line: str
    probability: float
    is_float: bool


class Course(NamedTuple):
    """One call that takes it, and a bound on the error of its probability."""

    call: Call
    choices: tuple[Choice, ...] = ()
    error: float = 0

    @property
    def probability(self) -> float:
        return float(np.prod([choice.probability for choice in self.choices]))


class _Cell(NamedTuple):
    """An interval of a uniform, and calls at one or more values in it."""

    low: float
    high: float
    calls: tuple[Call, ...]


class Enumeration(NamedTuple):
    """The uniforms in `noise` are held fixed. A call `is_wanted` if it proposes the move in hand.

    A float's use is not seen, so it is taken to matter only where it changes the call. A `thorough`
    enumeration tries many more of its values. It checks that each outcome has one interval, within
    which the float has no bearing on later choices.
    """

    kernel: ScriptedKernel
    noise: Collection[int]
    is_wanted: Callable[[Call], bool]
    thorough: bool

    def courses(self, call: Call, depth: int = 0) -> list[Course]:
        """Those that share the first `depth` choices of that call."""
        cuts = self._cuts(call)
        if depth == len(cuts):
            return [Course(call)]
        if len(cuts) > _MOST_CHOICES:
            raise UnreadableError
        cut = cuts[depth]
        width = cut.edges[-1] - cut.edges[0]
        error = 2 * _RESOLUTION[self.thorough] if cut.is_float else NEGLIGIBLE
        found = []
        for cell in self._float_cells(call, cut) if cut.is_float else self._cells(call, cut):
            choice = Choice(cut.line, (cell.high - cell.low) / width, cut.is_float)
            later, *others = (self.courses(each, depth + 1) for each in cell.calls)
            if any(_law(other) != _law(later) for other in others):
                raise UnreadableError
            found += [
                Course(course.call, (choice, *course.choices), course.error + error)
                for course in later
            ]
        return found

    def _cuts(self, call: Call) -> list[Cut]:
        return [cut for cut in call.cuts if cut.uniform not in self.noise]

    def _at(self, call: Call, cut: Cut, value: float) -> Call:
        return self.kernel(call.start, call.variates.with_uniform(cut.uniform, value))

    def _cells(self, call: Call, cut: Cut) -> Iterator[_Cell]:
        if len(cut.edges) > self.kernel.calls_left:
            raise UnreadableError
        for low, high in pairwise(cut.edges):
            if low <= call.variates.uniforms[cut.uniform] < high:
                yield _Cell(low, high, (call,))
            elif high - low > NEGLIGIBLE:
                yield _Cell(low, high, (self._at(call, cut, (low + high) / 2),))

    def _float_cells(self, call: Call, cut: Cut) -> Iterator[_Cell]:
        low, high = cut.edges
        calls = self._bisected(call, cut)
        cells = [list(run) for _, run in groupby(sorted(calls), lambda at: _outcome(calls[at]))]
        if self.thorough and len({_outcome(calls[cell[0]]) for cell in cells}) < len(cells):
            raise UnreadableError
        edges = low + (high - low) * np.array([*(cell[0] for cell in cells), 1])
        for cell, (left, right) in zip(cells, pairwise(edges.tolist()), strict=True):
            centre = min(cell, key=lambda at: abs(2 * at - cell[0] - cell[-1]))
            shown = (centre, cell[0], cell[-1]) if self.thorough else (centre,)
            yield _Cell(left, right, tuple(calls[at] for at in shown))

    def _bisected(self, call: Call, cut: Cut) -> dict[float, Call]:
        """Calls by the float's place in its interval, closing in on where they change."""
        low, high = cut.edges

        def at(place: float) -> Call:
            inside = min(max(place, NEGLIGIBLE), 1 - NEGLIGIBLE)
            return self._at(call, cut, low + (high - low) * inside)

        grid = np.linspace(0, 1, _GRID[self.thorough] + 1).tolist()
        calls = {place: at(place) for place in grid}
        # It does not matter how often a last decision accepts some other proposal.
        is_last = all(self._cuts(each)[-1:] == [cut] for each in calls.values())
        proposals = {each.points[:-1].tobytes() for each in calls.values()}
        is_unwanted = len(call.points) > 1 and not any(map(self.is_wanted, calls.values()))
        if is_last and len(proposals) == 1 and is_unwanted:
            return calls
        pending = list(pairwise(calls))
        while pending:
            left, right = pending.pop()
            is_open = right - left > _RESOLUTION[self.thorough]
            if is_open and _outcome(calls[left]) != _outcome(calls[right]):
                middle = (left + right) / 2
                calls[middle] = at(middle)
                pending += [(left, middle), (middle, right)]
            if len(set(map(_outcome, calls.values()))) > _MOST_CELLS:
                raise UnreadableError
        return calls


def _outcome(call: Call) -> tuple[bytes, int, int]:
    return call.points.tobytes(), len(call.cuts), call.num_normals


def _law(courses: list[Course]) -> list[tuple[bytes, float]]:
    return [(course.call.draw.tobytes(), course.probability) for course in courses]
