"""Symmetric scalar laws with density ∝ exp(-u(z)), the factors of a `Product` target."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sympy
from scipy import special

from hmc_reference.arithmetic import Floats

z = sympy.Symbol("z", real=True)


class Law(NamedTuple):
    """u, and for x ≥ 0 the tail P(z > x) with its inverse, which give exact draws."""

    potential: Any
    tail: Callable[[Floats], Floats]
    inverse_tail: Callable[[Floats], Floats]

    @property
    def slope(self) -> Any:
        """u′, with tanh for sinh/cosh, which overflows to NaN."""
        derivative = self.potential.diff(z)
        return derivative.replace(sympy.sinh, lambda x: sympy.tanh(x) * sympy.cosh(x))


# Huber's law is Gaussian inside |z| < 1 and exponential outside. These are its unnormalised masses.
_OUTER = np.exp(-1 / 2)
_ROOT = np.sqrt(2 * np.pi)
_TOTAL = 2 * _OUTER + _ROOT * (1 - 2 * special.ndtr(-1))


def _huber_tail(x: Floats) -> Floats:
    inner = _OUTER + _ROOT * (special.ndtr(-x) - special.ndtr(-1))
    return np.asarray(np.where(x < 1, inner, np.exp(1 / 2 - x)) / _TOTAL)


def _huber_inverse_tail(tail: Floats) -> Floats:
    mass = tail * _TOTAL
    inner = -special.ndtri((mass - _OUTER) / _ROOT + special.ndtr(-1))
    return np.asarray(np.where(mass > _OUTER, inner, 1 / 2 - np.log(mass)))


LAWS = {
    "quadratic": Law(z**2 / 2, lambda x: special.ndtr(-x), lambda t: -special.ndtri(t)),
    "quartic": Law(
        z**4 / 4,
        lambda x: special.gammaincc(1 / 4, x**4 / 4) / 2,
        lambda t: (4 * special.gammainccinv(1 / 4, 2 * t)) ** (1 / 4),
    ),
    "logistic": Law(
        2 * sympy.log(sympy.cosh(z / 2)), lambda x: special.expit(-x), lambda t: -special.logit(t)
    ),
    # Student's law has five degrees of freedom here.
    "student": Law(
        3 * sympy.log(1 + z**2 / 5),
        lambda x: special.stdtr(5, -x),
        lambda t: -special.stdtrit(5, t),
    ),
    # Huber's potential is C¹ and not C².
    "huber": Law(
        sympy.Piecewise((z**2 / 2, abs(z) < 1), (abs(z) - sympy.S.Half, True)),
        _huber_tail,
        _huber_inverse_tail,
    ),
}
