"""The three identities about an integrator: it is reversible, keeps volume and is symplectic.

One is proved when its two sides cancel exactly, and refuted when they differ at the witness by
more than rounding in the coefficients could explain. Anything between is left undecided.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from hmc_spec.symbolic import wording
from hmc_spec.symbolic.calculus import taylor, wedges, with_power
from hmc_spec.symbolic.functions import reduced
from hmc_spec.symbolic.order import HIGHEST_POWER, order
from hmc_spec.symbolic.polynomial import ONE, ZERO, Polynomial, TooLargeError, Work, total
from hmc_spec.symbolic.runs import ALLOWANCE, Integrate, PhasePoint, Run, Setting, run
from hmc_spec.symbolic.witness import NOISE, determinant
from hmc_spec.symbolic.wording import Result

# Some tens of float64 coefficients, each off by a unit in the last place, can add up to this error.
ROUNDING = 1e-14
# A first try may write this many terms, which takes a fraction of a second. A wrong integrator can
# use up any allowance, so the whole of one is spent only if nothing is refuted.
BRIEF_ALLOWANCE = 100_000

# A defect gives a polynomial for each place where there should be 0.
Defect = dict[str, Polynomial]


class Statement(NamedTuple):
    """`defect` is about a run's `point`, and `measured` is the same thing at the witness."""

    name: str
    point: Callable[[Run], PhasePoint]
    defect: Callable[[Setting, PhasePoint], Defect]
    measured: Callable[[Setting, PhasePoint], Any]
    measure: str


def _displacement(setting: Setting, point: PhasePoint) -> Defect:
    parts = zip(setting.coordinates, point, setting.start, strict=True)
    return {symbol.name: there - here for symbol, there, here in parts}


@cache
def _area_change(setting: Setting, point: PhasePoint) -> Defect:
    """Σ dq′ ∧ dp′ - Σ dq ∧ dp, whose coefficients are the entries of JᵀΩJ - Ω."""
    d = setting.dimension
    ends = [(ONE, point), (-ONE, setting.start)]
    form = wedges((sign, (z[i], z[d + i])) for sign, z in ends for i in range(d))
    return {f"the entry ({a.name}, {b.name}) of JᵀΩJ - Ω": x for (a, b), x in form.items()}


def _volume_change(setting: Setting, point: PhasePoint) -> Defect:
    """The volume form is a power of the symplectic form, so to keep that is to keep both."""
    if not any(map(reduced, _area_change(setting, point).values())):
        return {}
    # The form's sign follows the order of the atoms, and that of the identity gives it.
    ((key, unit),) = wedges([(ONE, setting.start)]).items()
    return {"det J - 1": (wedges([(ONE, point)]).get(key, ZERO) - unit) * unit}


def _measured_area_change(setting: Setting, point: PhasePoint) -> Any:
    jacobian = setting.witness.jacobian(point, setting.coordinates)
    omega = np.kron([[0, 1], [-1, 0]], np.eye(setting.dimension, dtype=int))
    return np.abs(jacobian.T @ omega @ jacobian - omega).max()


STATEMENTS = (
    Statement(
        "involution",
        lambda run: run.back,
        _displacement,
        lambda setting, z: max(abs(setting.witness(x)) for x in _displacement(setting, z).values()),
        "the round trip misses its start by",
    ),
    Statement(
        "unit-jacobian",
        lambda run: run.end,
        _volume_change,
        lambda setting, z: determinant(setting.witness.jacobian(z, setting.coordinates)) - 1,
        "det J - 1 is",
    ),
    Statement(
        "symplectic",
        lambda run: run.end,
        _area_change,
        _measured_area_change,
        "the largest entry of JᵀΩJ - Ω is",
    ),
)


def prove(
    integrate: Integrate,
    dimensions: Sequence[int],
    lengths: Sequence[int],
    mass: str = "dense",
    fixed_step: bool = True,
) -> list[Result]:
    """For every U, ε and mass of that kind. Raises CannotRunError if the code needs floats."""
    settings = [Setting(dimension, mass) for dimension in sorted({*dimensions})]
    runs = [run(integrate, *case) for case in product(settings, sorted({*lengths}))]
    return list(conclusions(runs, fixed_step))


def conclusions(runs: list[Run], fixed_step: bool) -> Iterator[Result]:
    """One for each identity, and then the order."""
    first_tries = [_decide(statement, runs, BRIEF_ALLOWANCE) for statement in STATEMENTS]
    is_refuted = any(result.status == "refuted" for result in first_tries)
    for statement, result in zip(STATEMENTS, first_tries, strict=True):
        is_settled = is_refuted or result.status == "proved"
        yield result if is_settled else _decide(statement, runs, ALLOWANCE)
    # The series are long, and two dimensions already tell the terms of low order apart.
    lowest = sorted({one.setting.dimension for one in runs})[:2]
    yield order([one for one in runs if one.setting.dimension in lowest], fixed_step)


def uncancelled(name: str, one: Run, fixed_step: bool) -> list[str]:
    """The term that is in the way of a false statement, if it is quickly found."""
    if name != "order":
        return _first_term(next(found for found in STATEMENTS if found.name == name), one)
    with Work.allowance(BRIEF_ALLOWANCE):
        result = order([one], fixed_step)
    return [result.details[0]] if result.status == "refuted" else []


def _decide(statement: Statement, runs: list[Run], allowance: int) -> Result:
    def result(status: wording.Status, scope: list[Run], *details: str) -> Result:
        text = wording.statement(statement.name, status)
        return Result(statement.name, status, wording.scope(scope), text, details)

    undecided = None
    for one in runs:
        if not undecided and _cancels(statement, one, allowance):
            continue
        size = float(statement.measured(one.setting, statement.point(one)))
        found = f"Witness: with {wording.problem(one)}, {statement.measure} {size:.3g}."
        if abs(size) > ROUNDING:
            return result("refuted", [one], *_first_term(statement, one), found)
        if not undecided:
            details = (_TINY, found) if abs(size) > NOISE else (_BEYOND,)
            undecided = result("undecided", [one], *details)
    return undecided or result("proved", runs)


_TINY = (
    "It fails, but by no more than rounding error. If two coefficients are meant to be equal, "
    "compute one and use it twice."
)
_BEYOND = "It holds at a trial point, but the algebra here cannot show that it always does."


def _cancels(statement: Statement, one: Run, allowance: int) -> bool:
    with suppress(TooLargeError), Work.allowance(allowance):
        return not any(map(reduced, statement.defect(one.setting, statement.point(one)).values()))
    return False


def _first_term(statement: Statement, one: Run) -> list[str]:
    """The lowest power of ε that is left, or failing that, what is left of the whole."""
    point = statement.point(one)
    with suppress(TooLargeError, ArithmeticError, ValueError), Work.allowance(BRIEF_ALLOWANCE):
        for n in range(HIGHEST_POWER + 1):
            series = tuple(total(with_power(taylor(x, k), k) for k in range(n + 1)) for x in point)
            for place, x in statement.defect(one.setting, series).items():
                if left := taylor(x, n).above(ROUNDING):
                    return [wording.left_over(place, with_power(left, n))]
    with suppress(TooLargeError), Work.allowance(BRIEF_ALLOWANCE):
        return [
            wording.left_over(*x) for x in statement.defect(one.setting, point).items() if x[1]
        ][:1]
    return []
