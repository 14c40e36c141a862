"""Arb's balls: a midpoint, and a radius that is proved to contain the true value."""

import math
import operator
from typing import Any

import numpy as np
from flint import arb, arb_mat

from hmc_reference.arithmetic import Arithmetic, Map, Matrix, Scalar, Vector, ratio

# Up to this dimension, multiplying by zeros in C is quicker than a loop in Python.
_SMALL_DIMENSION = 100


class NotFiniteError(ArithmeticError):
    """The target is proved to be infinite or undefined. A NaN ball only means "unknown"."""

    def __init__(self, value: float) -> None:
        self.value = value


class UndecidedError(ArithmeticError):
    """The balls are too wide to go on. More precision may help."""


class TooMuchWorkError(ArithmeticError):
    """The precision asked for would take too long."""


class Balls(Arithmetic):
    """For use where flint's precision is `bits`. A vector is an arb_mat, so its loops are in C.

    `products` counts the entries of the dense matrices handed out, which is what a step costs.
    """

    infinity = arb.pos_inf()
    nan = arb.nan()

    def __init__(self, bits: int, allowance: float = math.inf) -> None:
        self.bits = bits
        self.allowance = allowance
        self.products = 0

    def spend(self, products: int) -> None:
        """Refuse work before it starts. The allowance is in products of 256-bit numbers."""
        self.allowance -= products * max(1, self.bits / 256) ** 1.5
        if self.allowance < 0:
            raise TooMuchWorkError

    def number(self, value: Any) -> Scalar:
        numerator, denominator = ratio(value)
        return arb(numerator) / denominator

    def non_finite(self, value: float) -> Scalar:
        raise NotFiniteError(value)

    def vector(self, values: Any) -> Vector:
        return self.pack([self.number(value) for value in values])

    def pack(self, entries: Any) -> Vector:
        return arb_mat(len(entries), 1, list(entries))

    def unpack(self, vector: Vector) -> Any:
        return np.fromiter(vector.entries(), dtype=object)

    def function(self, name: str) -> Map:
        function: Map = arb.sgn if name == "sign" else getattr(arb, name)
        if name in ("log", "sqrt"):
            return lambda x: self.non_finite(np.nan) if x < 0 else function(x)
        return function

    def entrywise(self, function: Map) -> Map:
        return lambda x: arb_mat(x.nrows(), 1, list(map(function, x.entries())))

    def branch(self, margin: Map, above: Map, otherwise: Map) -> Map:
        def choose(x: Any) -> Any:
            ball = margin(x)
            if ball > 0:
                return above(x)
            if ball <= 0:
                return otherwise(x)
            # Both comparisons are false for a ball around zero. Either side may be the true one.
            try:
                return above(x).union(otherwise(x))
            except NotFiniteError:
                raise UndecidedError from None

        return choose

    def isfinite(self, x: Scalar) -> Any:
        if not x.is_finite():
            raise UndecidedError
        return True

    def minimum(self, x: Scalar, y: Scalar) -> Scalar:
        return x.min(y)

    def dot(self, x: Vector, y: Vector) -> Scalar:
        return (x.transpose() * y)[0, 0]

    def linear(self, matrix: Matrix) -> Map:
        self.products += matrix.size
        left = arb_mat(matrix.tolist())
        return lambda x: left * x

    def diagonal(self, entries: Any) -> Map:
        if len(entries) <= _SMALL_DIMENSION:
            left = arb_mat(np.diag(entries).tolist())
            return lambda x: left * x
        return lambda x: self.pack(list(map(operator.mul, x.entries(), entries, strict=True)))

    def inverse(self, matrix: Matrix) -> Matrix:
        self.spend(len(matrix) ** 3)
        return np.array(arb_mat(matrix.tolist()).inv(nonstop=True).tolist(), dtype=object)
