"""Where a user's target has no density: outside its bounds, and wherever its functions raise."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hmc_conformance.errors import InputError
from hmc_reference.arithmetic import FLOAT64, Arithmetic, Floats, Scalar, Vector
from hmc_reference.targets.base import Field, Target

Bounds = tuple[Floats, Floats]


def parse_bounds(given: Any, dimension: int) -> Bounds:
    """Each end is a number for every coordinate, or one for all. None means no bound."""
    try:
        lower, upper = given
    except TypeError, ValueError:
        raise InputError("the bounds must be a pair (lower, upper)") from None
    lower = _parse_end(lower, "the lower bound", -math.inf, dimension)
    upper = _parse_end(upper, "the upper bound", math.inf, dimension)
    for index in np.flatnonzero(lower >= upper):
        raise InputError(
            f"the lower bound of q[{index}], {lower[index]:g}, is not below its upper bound, "
            f"{upper[index]:g}: give the bounds as (all the lower ends, all the upper ends)"
        )
    return lower, upper


def _parse_end(given: Any, name: str, unbounded: float, dimension: int) -> Floats:
    entries = np.array(given, dtype=object)
    if entries.shape not in ((), (dimension,)):
        raise InputError(f"{name} has shape {entries.shape}, but the dimension is {dimension}")
    try:
        end = np.array([unbounded if entry is None else float(entry) for entry in entries.flat])
    except TypeError, ValueError:
        raise InputError(f"{name} must hold numbers, or None where there is no bound") from None
    if np.isnan(end).any():
        raise InputError(f"{name} holds NaN: write None where there is no bound")
    return np.broadcast_to(end, dimension).copy()


def restricted(target: Target, bounds: Bounds) -> Target:
    """The target itself, unless the bounds cut into its support."""
    lower = np.maximum(bounds[0], target.bounds[0])
    upper = np.minimum(bounds[1], target.bounds[1])
    if np.array_equal((lower, upper), target.bounds):
        return target
    return _Restricted(target, parse_bounds((lower, upper), target.dimension))


def origin_within(bounds: Bounds) -> Floats:
    """The origin, with each coordinate that is out of bounds moved a little way inside them."""
    lower, upper = bounds
    margin = np.minimum((upper - lower) / 2, 1)
    return np.where(lower > 0, lower + margin, np.where(upper < 0, upper - margin, 0.0))


class _Restricted(Target):
    """Outside the bounds U is +inf, and the user's U is not called. ∇U is left as it is."""

    def __init__(self, target: Target, bounds: Bounds) -> None:
        self.target = target
        self.dimension = target.dimension
        self.wall = "inf"
        self._bounds = bounds

    @property
    def bounds(self) -> Bounds:
        return self._bounds

    def field(self, arithmetic: Arithmetic) -> Field:
        inner = self.target.field(arithmetic)
        lower, upper = self.bounds

        def potential(q: Vector) -> Scalar:
            point = np.asarray(arithmetic.unpack(q), dtype=float)
            outside = ((point < lower) | (point > upper)).any(axis=-1)
            if not outside.any():
                return inner.potential(q)
            if point.ndim == 1:
                return arithmetic.non_finite(math.inf)
            values = np.full(outside.shape, math.inf)
            values[~outside] = inner.potential(q[~outside])
            return values

        return Field(potential, inner.gradient)


class Guarded(Target):
    """A target that is NaN wherever its functions raise.

    The suite evaluates a target at points that the sampler would never visit, such as beyond a
    wall where `math.log` raises, or between the values of a discrete entry.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        self.dimension = target.dimension

    def field(self, arithmetic: Arithmetic) -> Field:
        potential, gradient = field = self.target.field(arithmetic)
        if arithmetic is not FLOAT64:
            return field
        return Field(_or_nan(potential, ()), _or_nan(gradient, (self.dimension,)))


def _or_nan(function: Callable[[Floats], Floats], shape: tuple[int, ...]) -> Callable[..., Floats]:
    def evaluate(q: Floats) -> Floats:
        try:
            return function(q)
        except Exception:
            return np.array([evaluate(row) for row in q]) if q.ndim > 1 else np.full(shape, np.nan)

    return evaluate
