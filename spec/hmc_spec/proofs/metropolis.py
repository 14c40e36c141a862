"""Proofs about the random choices. Most have three cases: ΔH is positive, zero or negative."""

from itertools import product
from typing import Any

import sympy

from hmc_reference import kernel, leapfrog
from hmc_spec.proofs.any_dimension import p
from hmc_spec.proofs.registry import proof, require, require_equal
from hmc_spec.proofs.symbols import SYMBOLS, Uniform

_rise = sympy.Symbol("s", positive=True)
CASES = (_rise, sympy.S.Zero, -_rise)


def alpha(energy_error: Any, rule: kernel.AcceptRule) -> Any:
    return kernel.accept_probability(energy_error, SYMBOLS, rule)


@proof("momentum", "any d; any c")
def partial_refresh() -> None:
    """If p and the noise are independent draws from N(0, M), so is the refreshed momentum."""
    noise = sympy.Symbol("n", commutative=False)
    kept = sympy.Symbol("c", real=True)
    refreshed = sympy.expand(kernel.refresh(p, noise, kept, SYMBOLS))
    a = refreshed.coeff(p)
    b = refreshed.coeff(noise)
    require_equal([refreshed, a], [kept * p + b * noise, kept], "it is cp plus a multiple of n")
    require_equal([a**2 + b**2], [1], "its covariance is M")


@proof("acceptance", "any ΔH")
def accept_rule() -> None:
    """α = min(1, exp(-ΔH)), or Barker's 1/(1 + exp(ΔH)). α = 0 when ΔH is infinite or NaN."""
    cases = [kernel.accept_probability(error, SYMBOLS) for error in CASES]
    require_equal(cases, (sympy.exp(-_rise), 1, 1), "α = min(1, exp(-ΔH))")
    cases = [sympy.simplify(alpha(e, kernel.barker) * (1 + sympy.exp(e))) for e in CASES]
    require_equal(cases, (1, 1, 1), "Barker's α = 1/(1 + exp(ΔH))")
    for value, rule in product((sympy.oo, -sympy.oo, sympy.nan), kernel.RULES.values()):
        require(alpha(value, rule) == 0, f"ΔH = {value} is rejected")


def _toy(energy_there: Any, log_jacobian: Any) -> tuple[Any, kernel.Involution]:
    """Any involution, at two points that it swaps: H = 0 at 0, and H = `energy_there` at 1."""
    toy = leapfrog.System(SYMBOLS, lambda x: x * energy_there, lambda x: x, lambda y: 0 * y, 1, 1)
    # F∘F is the identity, so the Jacobians at the two points are each other's inverses.
    return toy, kernel.Involution(
        lambda _, x, y: (1 - x, y), lambda _, x, y: (1 - 2 * x) * log_jacobian
    )


@proof("acceptance", "any u and ΔH")
def decision() -> None:
    """The kernel moves if u < α, stays otherwise, and asks nothing else about u."""
    for error, rule, is_below in product(CASES, kernel.RULES.values(), (True, False)):
        toy, involution = _toy(error, 0)
        uniform = Uniform(is_below)
        position = kernel.transition(toy, sympy.S.Zero, p, uniform, involution, rule).position
        require_equal([uniform.threshold], [alpha(error, rule)], "u is compared with α")
        require(position.item() == int(is_below), "the kernel moves exactly when u < α")


@proof("detailed-balance", "any involution, H and Jacobian; both rules")
def balance() -> None:
    """exp(-H(z)) α(z) = exp(-H(F(z))) α(F(z)) |det DF(z)|."""
    log_jacobian = sympy.Symbol("j", real=True)
    for error, (name, rule) in product(CASES, kernel.RULES.items()):
        there = error + log_jacobian
        toy, involution = _toy(there, log_jacobian)
        forward, back = (
            alpha(kernel.attempt(toy, sympy.S(x), p, involution)[1], rule) for x in (0, 1)
        )
        ratio = sympy.simplify(forward / (sympy.exp(log_jacobian - there) * back))
        require_equal([ratio], [1], f"the flows match under {name}, at ΔH = {error}")
