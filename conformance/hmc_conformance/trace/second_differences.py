"""The second difference of three leapfrog points in a row, which shows the step and the mass.

It is D = 2x₁ - x₀ - x₂ = W ∇U(x₁), where W = ε²M⁻¹.

W is symmetric, so with S[a, b] = ∇U_a · D_b, two true triples have S[a, b]/S[b, a] = ε_b²/ε_a².
That can be tested without knowing W.
"""

from typing import Any, NamedTuple

import numpy as np

from hmc_conformance.experiments.calls import GradientCalls
from hmc_conformance.numerics import Integers, total
from hmc_reference.arithmetic import Floats

# A coordinate may be off by this many unit roundoffs.
_ROUNDOFFS_IN_A_COORDINATE = 16
# An ill-conditioned mass may add this relative error in float64. These tolerances only sort
# triples, so they can be generous.
_CONDITIONING_ERROR = 1e-11
# A ratio with a larger relative error than this would agree with too much, so it is not used.
_LARGEST_RATIO_ERROR = 0.01


class SecondDifferences(NamedTuple):
    """One row for each triple.

    `row` is that of its middle point. `error` bounds the rounding in each entry of `difference`.
    """

    row: Integers
    difference: Floats
    gradient: Floats
    error: Floats

    def at(self, index: Any) -> SecondDifferences:
        return SecondDifferences(*(field[index] for field in self))


class Ratio(NamedTuple):
    """log(ε_b²/ε_a²) if both triples are true, and how far off it may be. NaN if it cannot be."""

    log: Floats
    error: Floats


def second_differences(
    calls: GradientCalls, triples: Integers, roundoff: float
) -> SecondDifferences:
    """`triples` has shape (3, n), and holds rows of the trace."""
    before, here, after = calls.q.take(triples, axis=0)
    typical = np.median(np.abs(here[:: len(here) // 64 + 1]), axis=0) if len(here) else 0
    size = np.abs(before) + 2 * np.abs(here) + np.abs(after) + typical
    error = (_ROUNDOFFS_IN_A_COORDINATE * roundoff + _CONDITIONING_ERROR) * size
    return SecondDifferences(
        triples[1], 2 * here - before - after, calls.gradient.take(triples[1], 0), error
    )


def ratios(a: SecondDifferences, b: SecondDifferences, *, every_pair: bool = False) -> Ratio:
    """Row by row, or else with shape (len(a), len(b))."""

    def dot(of_a: Floats, of_b: Floats) -> Floats:
        return np.asarray(of_a @ of_b.T if every_pair else total(of_a * of_b))

    forth = dot(a.gradient, b.difference)
    back = dot(a.difference, b.gradient)
    error = dot(np.abs(a.gradient), b.error) / np.abs(forth)
    error += dot(a.error, np.abs(b.gradient)) / np.abs(back)
    return Ratio(np.log(forth / back), np.where(error < _LARGEST_RATIO_ERROR, error, np.nan))


class Fours(NamedTuple):
    """Pairs of triples that overlap, and so are four points in a row of one leapfrog path."""

    first: SecondDifferences
    second: SecondDifferences
    # About this many of the pairs agree only by accident.
    by_chance: float


def fours(calls: GradientCalls, before: Integers, rows: Integers, roundoff: float) -> Fours:
    """Those among the points (before, row, row + 1, row + 2)."""
    first = second_differences(calls, np.array([before, rows, rows + 1]), roundoff)
    second = second_differences(calls, np.array([rows, rows + 1, rows + 2]), roundoff)
    log, error = ratios(first, second)
    linked = np.abs(log) < error
    return Fours(first.at(linked), second.at(linked), float(np.nansum(error[~linked])))
