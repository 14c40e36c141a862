"""One round of chains, and the views of its draws that the checks share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmc_conformance.experiments.calls import GradientCalls
from hmc_conformance.experiments.record import Kind, Precision
from hmc_conformance.numerics import Flags, Integers, norm, plain
from hmc_conformance.problems.problem import Problem
from hmc_conformance.trace.whitening import Points, Whitening, whitening_of
from hmc_reference.arithmetic import Floats

# A trace is not read if rounding can move a point by this fraction of a step.
COARSEST = 0.02
# A sampler's own arithmetic may shift a state by this many unit roundoffs.
STATE_ROUNDING = 64


@dataclass(eq=False)
class Chains:
    """`states` has shape (chains, draws + 1, d), and begins with the starts.

    A view with one entry for each transition is flattened from (chains, draws).
    """

    problem: Problem
    states: Floats
    precision: Precision
    rng: np.random.Generator
    scorer: Callable[[Floats], Floats]
    kind: Kind = "single"
    calls: GradientCalls | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """(chains, draws)."""
        return self.states.shape[0], self.states.shape[1] - 1

    @cached_property
    def whitening(self) -> Whitening:
        """A mass that warm-up made is not met again, so it is not kept."""
        return (Whitening if self.kind == "adapted" else whitening_of)(self.problem)

    @cached_property
    def points(self) -> Points:
        return self.whitening.points(self.states, self.precision.roundoff)

    @cached_property
    def starts(self) -> Points:
        """The state that each transition left from."""
        return Points(*(_flat(part[:, :-1]) for part in self.points))

    @cached_property
    def ends(self) -> Points:
        return Points(*(_flat(part[:, 1:]) for part in self.points))

    @cached_property
    def moved(self) -> Flags:
        least = np.minimum(self.starts.error, COARSEST * self.problem.step_size)
        return np.asarray(norm(self.ends.position - self.starts.position) > least)

    @property
    def rejections_in_a_row(self) -> Integers:
        """Up to and including each transition."""
        count = np.arange(1, self.shape[1] + 1)
        return np.ravel(
            count - np.maximum.accumulate(count * self.moved.reshape(self.shape), axis=1)
        )

    @cached_property
    def scores(self) -> Floats:
        """The states, mapped so that π becomes N(0, I), or near it: see `problems.scores`."""
        return self.scorer(self.states)

    def previous(self, values: NDArray[Any]) -> NDArray[Any]:
        """For each transition, the value at the one before it, and 0 at the start of a chain."""
        shifted = np.concatenate([values[:1], values[:-1]])
        shifted[:: self.shape[1]] = 0
        return shifted

    @cached_property
    def traced(self) -> bool:
        """Whether there is a trace, and rounding is small beside a step. If not, anything fits."""
        if self.calls is None:
            return False
        return not (self.points.error[:, 0] > COARSEST * self.problem.step_size).any()

    @cached_property
    def visited(self) -> tuple[Integers, Points]:
        """The trace's points and their chains, less a start that the sampler had rounded."""
        assert self.calls is not None
        chain, q, gradient = self.calls
        points = self.whitening.points(q, self.precision.roundoff, gradient)
        firsts = np.flatnonzero(np.diff(chain, prepend=-1))
        start = self.points.at((chain[firsts], 0))
        rounded = firsts[norm(points.position[firsts] - start.position) <= start.error]
        if not len(rounded):
            return chain, points
        kept = np.delete(np.arange(len(chain)), rounded)
        return chain[kept], points.at(kept)

    def witness(self, transition: Any, **more: Any) -> dict[str, Any]:
        chain, draw = divmod(int(transition), self.shape[1])
        before, after = self.states[chain, draw : draw + 2]
        values = {"draw": draw + 1, "from": before, "to": after, **more}
        return {name: plain(value) for name, value in values.items()}


def _flat(values: Floats) -> Floats:
    return values.reshape(-1, *values.shape[2:])
