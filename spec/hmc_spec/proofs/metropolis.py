"""Proofs about the accept rule. Each has three cases: ΔH is positive, zero or negative."""

from typing import Any

import sympy

from hmc_reference import kernel
from hmc_spec.proofs.registry import proof, require, require_equal
from hmc_spec.proofs.symbols import SYMBOLS

_rise = sympy.Symbol("s", positive=True)


def alpha(energy_error: Any) -> Any:
    return kernel.accept_probability(sympy.S(energy_error), SYMBOLS)


@proof("acceptance", "any ΔH")
def accept_rule() -> None:
    """α = min(1, exp(-ΔH)), and α = 0 when ΔH is infinite or NaN."""
    cases = [alpha(_rise), alpha(0), alpha(-_rise)]
    require_equal(cases, (sympy.exp(-_rise), 1, 1), "α = min(1, exp(-ΔH))")
    for value in (sympy.oo, -sympy.oo, sympy.nan):
        require(alpha(value) == 0, f"ΔH = {value} is rejected")


@proof("detailed-balance", "any H(z), H(F(z))")
def balance() -> None:
    """exp(-H(z)) α(z) = exp(-H(F(z))) α(F(z))."""
    here = sympy.Symbol("H", real=True)
    for there in (here + _rise, here, here - _rise):
        forward = sympy.exp(-here) * alpha(there - here)
        back = sympy.exp(-there) * alpha(here - there)
        require_equal([sympy.simplify(forward / back)], [1], f"flows match at H(F(z)) = {there}")
