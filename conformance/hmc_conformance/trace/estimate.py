"""What earlier rounds have shown of a sampler that declares no kernel."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from hmc_conformance.numerics import Sums
from hmc_conformance.trace.premises import Misfit
from hmc_conformance.trace.splitting import TracedSplitting
from hmc_reference.arithmetic import Floats
from hmc_spec.claims import Ending

_TELLING_PATHS = 30  # that each had a chance of a half or more to look like the other kind


@dataclass(frozen=True)
class Span:
    low: float = np.inf
    high: float = -np.inf

    @classmethod
    def of(cls, values: Floats) -> "Span":
        return cls(float(values.min(initial=np.inf)), float(values.max(initial=-np.inf)))

    def __add__(self, other: "Span") -> "Span":
        return Span(min(self.low, other.low), max(self.high, other.high))


@dataclass(frozen=True)
class Shapes(Sums):
    """Counts of paths. A path turns when it goes on from its other end."""

    turned: int = 0
    turned_twice: int = 0
    not_doubling: int = 0  # it turned or stopped where a tree cannot
    long_turned: int = 0  # of three steps or more
    straight: int = 0  # of several steps
    ended_last: int = 0  # of several steps, and the draw is the last
    ended_inside: int = 0

    @property
    def ending(self) -> Ending | Literal["undecided", "foreign"]:
        if not (self.turned or self.ended_inside):
            return "proposal"
        if self.not_doubling and (self.turned or self.ended_last):
            return "foreign" if self.turned_twice else "window"
        if self.turned_twice or self.long_turned >= _TELLING_PATHS:
            return "tree"
        if self.turned or self.straight < _TELLING_PATHS:
            return "undecided"
        return "window" if self.ended_last else "foreign"


@dataclass(frozen=True)
class KernelEstimate(Sums):
    transitions: int = 0
    splittings: tuple[
        TracedSplitting, ...
    ] = ()  # those that a long path confirmed; the first is tried first
    shapes: Shapes = field(default_factory=Shapes)
    steps: Span = Span()  # in units of the problem's
    lengths: Span = Span()  # the same, of paths that had no reason to stop short
    longest: Span = Span()  # in steps
    unusual: int = 0  # paths whose step or length is not the problem's
    refreshed_within: int = 0  # paths whose momentum is refreshed between their steps
    hidden: int = 0  # paths that do not show their step size, and so cannot be audited
    misfit: Misfit = field(default_factory=Misfit)

    @property
    def surely_proposes(self) -> bool:
        """A few draws of a window or of a tree can look like accepted proposals."""
        return self.shapes.ending == "proposal" and self.transitions >= 2 * _TELLING_PATHS

    @property
    def usual_step(self) -> bool:
        return self.steps.low >= 1 >= self.steps.high

    @property
    def usual_length(self) -> bool:
        return self.lengths.low >= 1 >= self.lengths.high
