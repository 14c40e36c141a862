"""The three-point recurrence, from which every reading of a trace is made.

Where M = I, the successive moves of a splitting obey d[k+1] = r d[k] - s g[k], for the gradient g
at the point between them. The leapfrog has r = 1 and s = ε².
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from hmc_conformance.numerics import Flags, norm, total
from hmc_conformance.trace.chains import COARSEST
from hmc_conformance.trace.whitening import Points
from hmc_reference.arithmetic import Floats

# The product of four such numbers is near the end of float64.
OVERFLOWING = 1e70
# A path's step is taken to be within this factor of the problem's.
_WIDEST_JITTER = 100

# Such a function says whether the rows `after` carry on from the rows `before` and `here`.
Continues = Callable[[Any, Any, Any], Flags]


class Triples(NamedTuple):
    """Three points in a row: the two moves, the gradient between them, and their rounding error."""

    last: Floats
    move: Floats
    gradient: Floats
    error: Floats

    @classmethod
    def of(cls, points: Points, before: Any, here: Any, after: Any) -> Self:
        middle = _at(points.position, here)
        return cls(
            middle - _at(points.position, before),
            _at(points.position, after) - middle,
            _at(points.gradient, here),
            points.error[before] + points.error[here] + points.error[after],
        )

    def residual(self, r: Any, s: Any) -> Floats:
        """Each coefficient is one number, or one for each triple."""
        carried = self.last if np.isscalar(r) and r == 1 else _column(r) * self.last
        return norm(self.move - carried + _column(s) * self.gradient)

    def best_s(self, r: Any) -> Floats:
        projection = total((_column(r) * self.last - self.move) * self.gradient)
        return np.asarray(projection / np.maximum(total(self.gradient**2), 1e-300))

    def best_r_and_s(self) -> tuple[Floats, Floats]:
        across = self.gradient_across()
        s = -total(self.move * across) / total(across**2)
        r = total((self.move + _column(s) * self.gradient) * self.last) / total(self.last**2)
        return r, s

    def gradient_across(self) -> Floats:
        """The part of the gradient at right angles to the last move, which alone shows s."""
        along = total(self.gradient * self.last) / total(self.last**2)
        return np.asarray(self.gradient - _column(along) * self.last)


def at_step(points: Points, step_size: float) -> Continues:
    """The leapfrog at that step size."""

    def continues(before: Any, here: Any, after: Any) -> Flags:
        triples = Triples.of(points, before, here, after)
        return np.asarray(triples.residual(1, step_size**2) <= triples.error)

    return continues


def at_any_step(points: Points, step_size: float) -> Continues:
    """The leapfrog at a step of the order of that one."""

    def continues(before: Any, here: Any, after: Any) -> Flags:
        triples = Triples.of(points, before, here, after)
        # Beside a huge kick, rounding is so coarse that at a step of 0 any point would fit.
        least = np.where(triples.error < COARSEST * step_size, 0, step_size / _WIDEST_JITTER)
        s = triples.best_s(1).clip(least**2, (step_size * _WIDEST_JITTER) ** 2)
        fits = triples.residual(1, s) < triples.error
        # Once a path has overflowed no step can be fitted, and any point as far out continues it.
        overflowed = norm(triples.gradient) * step_size**2 > OVERFLOWING
        if overflowed.any():
            fits[overflowed] = norm(points.position[after][overflowed]) > OVERFLOWING**0.5
        return np.asarray(fits)

    return continues


def on_any_path(points: Points, step_size: float) -> Continues:
    """As freely as leaves a residual: with d coordinates, d - 1 coefficients can be fitted."""
    dimension = points.position.shape[1]

    def continues(before: Any, here: Any, after: Any) -> Flags:
        triples = Triples.of(points, before, here, after)
        fits = triples.residual(1, step_size**2) <= triples.error
        fitted: list[tuple[Any, Floats]] = [(1, triples.best_s(1)), triples.best_r_and_s()]
        for r, s in fitted[: dimension - 1]:
            # The points of a finite difference are in line too, but with no kick between them.
            is_kicked = np.abs(s) > (step_size / _WIDEST_JITTER) ** 2
            is_near = triples.residual(r, s) <= triples.error * np.maximum(abs(r), 1)
            fits |= is_kicked & is_near
        return np.asarray(fits)

    return continues


def _column(coefficient: Any) -> Any:
    return coefficient[..., None] if np.ndim(coefficient) else coefficient


def _at(values: Floats, index: Any) -> Floats:
    return values.take(index, axis=0) if isinstance(index, np.ndarray) else values[index]
