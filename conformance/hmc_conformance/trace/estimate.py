"""What the traces so far have shown of the sampler's kernel."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from hmc_conformance.numerics import Sums
from hmc_conformance.trace.premises import Misfit
from hmc_conformance.trace.splitting import LEAPFROG, TracedSplitting
from hmc_reference.arithmetic import Floats
from hmc_spec.claims import Ending

# So many paths settle their kind, since each has an even chance or better to show another.
_DECISIVE_PATHS = 30


@dataclass(frozen=True)
class Span:
    low: float = np.inf
    high: float = -np.inf

    @classmethod
    def of(cls, values: Floats) -> Span:
        return cls(float(values.min(initial=np.inf)), float(values.max(initial=-np.inf)))

    def __add__(self, other: Span) -> Span:
        return Span(min(self.low, other.low), max(self.high, other.high))


@dataclass(frozen=True)
class Shapes(Sums):
    """Counts of paths, by shape. A path turns when it goes on from its other end."""

    turned: int = 0
    turned_twice: int = 0
    # These turned or stopped where a tree cannot.
    not_doubling: int = 0
    # These turned, and have three steps or more.
    long_turned: int = 0
    # The rest count only paths of several steps. They never turned, or gave their last point as the
    # draw, or gave another of their points.
    straight: int = 0
    ended_last: int = 0
    ended_inside: int = 0

    @property
    def long_moves(self) -> int:
        return self.ended_last + self.ended_inside

    @property
    def ending(self) -> Ending | Literal["undecided", "foreign"]:
        if not (self.turned or self.ended_inside):
            return "proposal"
        if self.not_doubling and (self.turned or self.ended_last):
            return "foreign" if self.turned_twice else "window"
        if self.turned_twice or self.long_turned >= _DECISIVE_PATHS:
            return "tree"
        if self.turned or self.straight < _DECISIVE_PATHS:
            return "undecided"
        return "window" if self.ended_last else "foreign"


@dataclass(frozen=True)
class KernelEstimate(Sums):
    """Each round adds one of these to those before it."""

    transitions: int = 0
    # This counts the gradient calls that lay on no path, after their chain was under way.
    stray_calls: int = 0
    # This is the range, over the rounds, of the number of calls on no path per transition.
    stray_rates: Span = Span()
    # A long path confirmed each of these splittings. The first is tried first.
    splittings: tuple[TracedSplitting, ...] = ()
    shapes: Shapes = field(default_factory=Shapes)
    # These three are in units of the problem's step size and of its L. The lengths are of the paths
    # that had no reason to stop short, and of those that led to a move.
    steps: Span = Span()
    lengths: Span = Span()
    accepted_lengths: Span = Span()
    # These lengths are in steps.
    longest: Span = Span()
    # These count the paths whose step or length is not the problem's, those whose momentum is
    # refreshed between their steps, and those that hide their step size and so are not audited.
    unusual: int = 0
    refreshed_within: int = 0
    hidden: int = 0
    misfit: Misfit = field(default_factory=Misfit)

    @property
    def surely_proposes(self) -> bool:
        """A few draws of a window or of a tree can look like accepted proposals."""
        return self.shapes.ending == "proposal" and self.transitions >= 2 * _DECISIVE_PATHS

    @property
    def is_leapfrog(self) -> bool:
        """Whether no other splitting has been seen."""
        return self.splittings[:1] in ((), (LEAPFROG,))

    @property
    def is_textbook(self) -> bool:
        """Whether nothing but the leapfrog at the problem's step has been seen."""
        return self.is_leapfrog and self.usual_step

    @property
    def integrator(self) -> str:
        if self.splittings:
            return self.splittings[0].description
        return f"{LEAPFROG.description}, taken to be at the problem's step size"

    @property
    def usual_step(self) -> bool:
        return self.steps.low >= 1 >= self.steps.high

    @property
    def usual_length(self) -> bool:
        return self.lengths.low >= 1 >= self.lengths.high
