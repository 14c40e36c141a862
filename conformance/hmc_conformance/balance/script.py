"""The variates that one call of a sampler is given, and a record of what it does with them."""

import os
import sys
from typing import NamedTuple, Self

import numpy as np

from hmc_reference.arithmetic import Floats

# A transition may draw this many variates of each kind.
MOST_VARIATES = 512
# A choice is attributed to the innermost line that is in none of these packages.
_PLUMBING = (__package__, "numpy", "scipy")


class UnreadableError(Exception):
    """This move cannot be measured. That says nothing against the sampler."""


class UnscriptableError(UnreadableError):
    """No move can be measured, and the message says what to change."""


class Variates(NamedTuple):
    """Standard normals and uniforms, which are handed out in order."""

    normals: Floats
    uniforms: Floats

    @classmethod
    def drawn(cls, rng: np.random.Generator, transitions: int = 1) -> Self:
        count = transitions * MOST_VARIATES
        return cls(rng.standard_normal(count), rng.random(count))

    def with_uniform(self, index: int, value: float) -> Self:
        uniforms = self.uniforms.copy()
        uniforms[index] = value
        return self._replace(uniforms=uniforms)


class Cut(NamedTuple):
    """A use of one uniform, which was known to lie between the first and the last of `edges`.

    What follows depends only on which two edges it lies between. If it `is_float`, then it was
    turned into a plain number, and nothing is known of how that was used.
    """

    uniform: int
    edges: tuple[float, ...]
    line: str
    is_float: bool = False


class Script:
    """With `plain`, uniforms are handed out as floats, for code that can take nothing else."""

    def __init__(self, variates: Variates, plain: bool) -> None:
        self.variates = variates
        self.plain = plain
        self.num_normals = 0
        self.num_uniforms = 0
        self.cuts: list[Cut] = []
        # Compiled code has no frames, so it sets the line that is about to draw.
        self.line: str | None = None
        self._intervals: dict[int, tuple[float, float]] = {}

    def normals(self, count: int) -> Floats:
        self.num_normals += count
        self._limit(self.num_normals)
        return self.variates.normals[self.num_normals - count : self.num_normals].copy()

    def new_uniform(self) -> int:
        self.num_uniforms += 1
        self._limit(self.num_uniforms)
        return self.num_uniforms - 1

    def interval(self, uniform: int) -> tuple[float, float]:
        """What the uses of that uniform so far have shown of it."""
        return self._intervals.get(uniform, (0, 1))

    def cut(self, uniform: int, thresholds: Floats | list[float]) -> int:
        """How many of the increasing thresholds the uniform is above."""
        low, high = self.interval(uniform)
        edges = (low, *np.clip(thresholds, low, high).tolist(), high)
        place = int(np.searchsorted(edges[1:-1], self.variates.uniforms[uniform], side="right"))
        self.cuts.append(Cut(uniform, edges, self.line or calling_line()))
        self._intervals[uniform] = edges[place], edges[place + 1]
        return place

    def as_float(self, uniform: int) -> float:
        value = float(self.variates.uniforms[uniform])
        low, high = self.interval(uniform)
        if low < high:
            self.cuts.append(Cut(uniform, (low, high), self.line or calling_line(), is_float=True))
            self._intervals[uniform] = value, value
        return value

    def _limit(self, count: int) -> None:
        if count > len(self.variates.normals):
            raise UnreadableError


def calling_line(skipping: tuple[str, ...] = ()) -> str:
    frame = sys._getframe()
    prefixes = tuple(f"{name}." for name in (*_PLUMBING, *skipping))
    while frame.f_back and f"{frame.f_globals.get('__name__')}.".startswith(prefixes):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
