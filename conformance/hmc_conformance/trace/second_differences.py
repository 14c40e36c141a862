"""Three leapfrog points in a row bend by D = 2x₁ - x₀ - x₂ = W ∇U(x₁), where W = ε²M⁻¹.

W is symmetric, so with S[a, b] = ∇U_a · D_b, two true triples have S[a, b]/S[b, a] = ε_b²/ε_a².
That can be tested without knowing W.
"""

from typing import Any, NamedTuple

import numpy as np

from hmc_conformance.experiments.calls import GradientCalls
from hmc_conformance.numerics import Integers, total
from hmc_reference.arithmetic import Floats

_ROUNDINGS = 16  # unit roundoffs in a coordinate
# What an ill-conditioned mass may cost in float64. These tolerances only sort triples, so they
# can be generous.
_CONDITIONING = 1e-11
_LOOSEST = 0.01  # a ratio that is known less well than this agrees with too much


class SecondDifferences(NamedTuple):
    """One row for each triple. `error` bounds the rounding in each entry of its bend."""

    row: Integers  # of its middle point
    bend: Floats
    gradient: Floats
    error: Floats

    def at(self, index: Any) -> SecondDifferences:
        return SecondDifferences(*(field[index] for field in self))


class Ratio(NamedTuple):
    """log(ε_b²/ε_a²) if both triples are true, and how far off it may be. NaN if it cannot be."""

    log: Floats
    error: Floats


def bends(calls: GradientCalls, triples: Integers, roundoff: float) -> SecondDifferences:
    """`triples` has shape (3, n), and holds rows of the trace."""
    before, here, after = calls.q.take(triples, axis=0)
    typical = np.median(np.abs(here[:: len(here) // 64 + 1]), axis=0) if len(here) else 0
    size = np.abs(before) + 2 * np.abs(here) + np.abs(after) + typical
    error = (_ROUNDINGS * roundoff + _CONDITIONING) * size
    return SecondDifferences(
        triples[1], 2 * here - before - after, calls.gradient.take(triples[1], 0), error
    )


def ratios(a: SecondDifferences, b: SecondDifferences, *, every_pair: bool = False) -> Ratio:
    """Row by row, or else with shape (len(a), len(b))."""

    def dot(of_a: Floats, of_b: Floats) -> Floats:
        return np.asarray(of_a @ of_b.T if every_pair else total(of_a * of_b))

    forth, back = dot(a.gradient, b.bend), dot(a.bend, b.gradient)
    error = dot(np.abs(a.gradient), b.error) / np.abs(forth)
    error += dot(a.error, np.abs(b.gradient)) / np.abs(back)
    return Ratio(np.log(forth / back), np.where(error < _LOOSEST, error, np.nan))


class Fours(NamedTuple):
    """Pairs of triples that overlap, and so are four points in a row of one leapfrog path."""

    first: SecondDifferences
    second: SecondDifferences
    by_chance: float  # about how many were taken for that wrongly


def fours(calls: GradientCalls, before: Integers, rows: Integers, roundoff: float) -> Fours:
    """Those among the points (before, row, row + 1, row + 2)."""
    first = bends(calls, np.array([before, rows, rows + 1]), roundoff)
    second = bends(calls, np.array([rows, rows + 1, rows + 2]), roundoff)
    log, error = ratios(first, second)
    linked = np.abs(log) < error
    return Fours(first.at(linked), second.at(linked), float(np.nansum(error[~linked])))
