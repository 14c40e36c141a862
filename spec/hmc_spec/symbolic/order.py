"""The order of an integrator: how far its Taylor series in ε is that of the exact flow."""

from collections.abc import Iterator
from functools import cache
from math import factorial
from typing import Any

from flint import fmpq

from hmc_spec.symbolic import wording
from hmc_spec.symbolic.calculus import rate, taylor, with_power
from hmc_spec.symbolic.polynomial import Polynomial, TooLargeError, Work
from hmc_spec.symbolic.runs import ALLOWANCE, PhasePoint, Run, Setting
from hmc_spec.symbolic.witness import NOISE
from hmc_spec.symbolic.wording import Result

# Series are compared up to this power of ε, which is enough to show that an integrator has order 6.
HIGHEST_POWER = 7
# Coefficients are published to 14 or 15 digits, and the conditions for a high order amplify that.
NEGLIGIBLE = 1e-12

# An error is the polynomial by which one coordinate of one run is off.
type Error = tuple[Run, str, Polynomial]

_ROUNDED = f"Terms below {NEGLIGIBLE:g} Lⁿεⁿ are put down to rounding in the coefficients."
_BEYOND = "Its Taylor series in ε is beyond the algebra here."


def order(runs: list[Run], fixed_step: bool) -> Result:
    """Order k means that the series agree through εᵏ. Order 0 is refuted.

    The flow is for a time Lε. Without `fixed_step`, it is for as long as the kicks add up to.
    """
    agreed, first, is_rounded = _agreement(runs, fixed_step)
    if first and agreed < 1:
        return _refuted(wording.statement("order", "refuted", fixed_step), *first)
    if agreed < 1:
        unknown = wording.statement("order", "undecided", fixed_step)
        return Result("order", "undecided", wording.scope(runs), unknown, (_BEYOND,))
    details = [_leading(*first)] if first else []
    details += [_ROUNDED] if is_rounded else []
    follows = wording.statement("order", "proved", fixed_step).removesuffix(".")
    statement = f"{follows}, to order {agreed}{'' if first else ' or more'}."
    return Result("order", "proved", wording.scope(runs), statement, tuple(details), agreed)


def _agreement(runs: list[Run], fixed_step: bool) -> tuple[int, Error | None, bool]:
    """The last power of ε that agrees, the next error if it is known, and whether any was tiny."""
    is_rounded = False
    for n in range(HIGHEST_POWER + 1):
        try:
            with Work.allowance(ALLOWANCE):
                for run, place, error in _errors(runs, n, fixed_step):
                    large = with_power(error.above(NEGLIGIBLE * run.num_steps**n), n)
                    if large:
                        # A term that vanishes at the witness may be 0, written in an odd way.
                        is_real = abs(run.setting.witness(large)) > NOISE
                        return n - 1, (run, place, large) if is_real else None, is_rounded
                    is_rounded |= bool(error)
        except TooLargeError, ArithmeticError, ValueError:
            # The series is too long, or does not exist.
            return n - 1, None, is_rounded
    return HIGHEST_POWER, None, is_rounded


def _errors(runs: list[Run], n: int, fixed_step: bool) -> Iterator[Error]:
    """Each coordinate's term in εⁿ, less that of the exact flow."""
    for run in runs:
        duration = fmpq(run.num_steps) if fixed_step else _total_kick(run)
        exact = _time_derivative(run.setting, n)
        for symbol, x, derivative in zip(run.setting.coordinates, run.end, exact, strict=True):
            yield run, symbol.name, taylor(x, n) - derivative.scaled(duration**n / factorial(n))


def _total_kick(run: Run) -> Any:
    """In units of ε. A map that kicks the wrong way, or not at all, is held to the time Lε."""
    first_momentum = run.setting.dimension
    (force,) = _time_derivative(run.setting, 1)[first_momentum].terms
    total = -taylor(run.end[first_momentum], 1).terms.get(force, 0)
    return total if total > 0 else fmpq(run.num_steps)


@cache
def _time_derivative(setting: Setting, n: int) -> PhasePoint:
    if n == 0:
        return setting.start
    return tuple(rate(x, setting.hamiltons_equations) for x in _time_derivative(setting, n - 1))


def _leading(run: Run, place: str, error: Polynomial) -> str:
    return f"At {wording.scope([run])}, the error in {place} begins: {wording.terms(error)}"


def _refuted(statement: str, run: Run, place: str, error: Polynomial) -> Result:
    size = float(run.setting.witness(error))
    details = (
        wording.left_over(f"{place}, less the exact flow's", error),
        f"Witness: with {wording.problem(run)}, that term is {size:.3g}.",
        wording.ORDER_ZERO,
    )
    return Result("order", "refuted", wording.scope([run]), statement, details)
