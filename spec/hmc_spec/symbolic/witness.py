"""One problem and point, at which any polynomial has a value. It can refute, and never prove."""

from collections.abc import Mapping, Sequence
from functools import cache
from math import prod
from typing import Any

import mpmath
import numpy as np

from hmc_spec.symbolic.functions import POTENTIAL, RECIPROCAL
from hmc_spec.symbolic.polynomial import Atom, Polynomial

# This context has its own precision, so that no one else's changes.
_MP = mpmath.mp.clone()
_MP.dps = 60
# With this step, central differences are good to about 40 digits.
_NUDGE = _MP.mpf(10) ** -20
# A value below this may be exactly 0.
NOISE = 1e-30


def potential(q: Sequence[Any], *partials: int) -> Any:
    """U = |q|²/2 + sin(q₁ + q₂/2 + q₃/3 + ...), or any partial derivative of it."""
    phase = sum(x / (i + 1) for i, x in enumerate(q))
    sine = _MP.sin(phase + len(partials) * _MP.pi / 2) / prod(i + 1 for i in partials)
    match partials:
        case ():
            return sine + sum(x * x for x in q) / 2
        case (i,):
            return sine + q[i]
        case (i, j):
            return sine + (i == j)
    return sine


def potential_text(dimension: int) -> str:
    phase = " + ".join(["q[0]", *(f"q[{i}]/{i + 1}" for i in range(1, dimension))])
    return f"q @ q/2 + sin({phase})"


class Witness:
    def __init__(self, values: Mapping[Atom, Any]) -> None:
        self.values = {symbol: _MP.mpf(value) for symbol, value in values.items()}
        self._atom = cache(self._of_atom)

    def __call__(self, x: Polynomial) -> Any:
        return _MP.fsum(
            prod(self._atom(atom) ** power for atom, power in monomial)
            * _MP.fdiv(int(factor.p), int(factor.q))
            for monomial, factor in x.terms.items()
        )

    def _of_atom(self, atom: Atom) -> Any:
        arguments = [self(x) for x in atom.arguments]
        if not arguments:
            return self.values[atom]
        if atom.name == POTENTIAL:
            return potential(arguments, *atom.partials)
        return 1 / arguments[0] if atom.name == RECIPROCAL else getattr(_MP, atom.name)(*arguments)

    def floats(self, array: Any) -> Any:
        return np.vectorize(lambda x: float(self(x)))(np.array(array, dtype=object))

    def jacobian(self, point: Sequence[Polynomial], symbols: Sequence[Atom]) -> Any:
        def nudged(symbol: Atom, sign: int) -> Any:
            there = Witness(self.values | {symbol: self.values[symbol] + sign * _NUDGE})
            return np.array([there(x) for x in point])

        columns = [(nudged(symbol, 1) - nudged(symbol, -1)) / (2 * _NUDGE) for symbol in symbols]
        return np.array(columns).T


def determinant(matrix: Any) -> Any:
    return _MP.det(_MP.matrix(matrix.tolist()))
