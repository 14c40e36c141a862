"""The number types that the one leapfrog runs on.

A vector is a NumPy array whose last axis is the dimension: of float64, or of objects otherwise.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeAlias

import mpmath
import numpy as np
from numpy.typing import NDArray

Scalar: TypeAlias = Any
Vector: TypeAlias = Any
Matrix: TypeAlias = Any
Floats: TypeAlias = NDArray[np.floating[Any]]


def exact(value: Any) -> Fraction:
    """The value without rounding: the text "0.1" is 1/10, and the float 0.1 is its binary value."""
    if isinstance(value, np.generic):
        value = value.item()
    if hasattr(value, "_mpf_") and mpmath.isfinite(value):
        return Fraction(*map(int, mpmath.libmp.to_rational(value._mpf_)))
    try:
        return Fraction(value)
    except (ArithmeticError, TypeError, ValueError):
        raise ValueError(f"{value!r} is not a finite number") from None


def exact_array(values: Any) -> NDArray[Any]:
    """Parameters as they were given, to be rounded only when a number type is chosen."""
    if isinstance(values, np.ndarray) and values.dtype == float and np.isfinite(values).all():
        return values.copy()
    return np.asarray(np.frompyfunc(exact, 1, 1)(np.array(values, dtype=object)), dtype=object)


class Arithmetic:
    """Exact fractions, and the base of every number type that NumPy holds as objects."""

    infinity: Scalar = math.inf
    nan: Scalar = math.nan

    def number(self, value: Any) -> Scalar:
        return exact(value)

    def array(self, values: Any) -> Vector:
        return np.frompyfunc(self.number, 1, 1)(np.array(values, dtype=object))

    def function(self, name: str) -> Callable[[Vector], Vector]:
        """The elementary function that sympy calls `name`, entry by entry."""
        raise ValueError(f"{name} has no exact rational value")

    def isfinite(self, x: Scalar) -> Any:
        return -math.inf < x < math.inf

    def minimum(self, x: Scalar, y: Scalar) -> Scalar:
        return min(x, y)

    def where(self, condition: Any, x: Vector, y: Vector) -> Vector:
        return np.asarray(np.where(condition, x, y))[()]

    def dot(self, x: Vector, y: Vector) -> Scalar:
        return (x * y).sum(axis=-1)

    def linear(self, matrix: Matrix) -> Callable[[Vector], Vector]:
        """The map x -> matrix x."""
        transpose = np.ascontiguousarray(matrix.T)
        return lambda x: x.dot(transpose)

    def inverse(self, matrix: Matrix) -> Matrix:
        """Gauss-Jordan elimination. A positive definite matrix needs no pivoting."""
        size = len(matrix)
        rows = np.hstack([matrix, self.array(np.eye(size))])
        for i in range(size):
            pivot_row = rows[i] / rows[i, i]
            rows = rows - np.outer(rows[:, i], pivot_row)
            rows[i] = pivot_row
        return rows[:, size:]

    def cholesky(self, matrix: Matrix) -> Matrix:
        raise ValueError("a Cholesky factor has no exact rational value")


class Mpmath(Arithmetic):
    """mpf, at the precision in force when an operation runs."""

    infinity = mpmath.inf
    nan = mpmath.nan

    def number(self, value: Any) -> Scalar:
        if isinstance(value, float | mpmath.mpf):
            return mpmath.mpf(value)
        fraction = exact(value)
        return mpmath.fdiv(fraction.numerator, fraction.denominator)

    def function(self, name: str) -> Callable[[Vector], Vector]:
        function = getattr(mpmath, name)

        def real(x: Scalar) -> Scalar:
            # mpmath never overflows: exp of a diverged position would run for minutes.
            if name in ("exp", "cosh", "sinh") and abs(x) > 2**64:
                x = x * mpmath.inf
            y = function(x)
            return y if isinstance(y, mpmath.mpf) else mpmath.nan  # log(-1) comes back complex

        return np.frompyfunc(real, 1, 1)

    def linear(self, matrix: Matrix) -> Callable[[Vector], Vector]:
        rows = matrix.tolist()
        return lambda x: np.array([mpmath.fdot(row, x.tolist()) for row in rows])

    def cholesky(self, matrix: Matrix) -> Matrix:
        return np.array(mpmath.cholesky(mpmath.matrix(matrix.tolist()), tol=0).tolist())


class Float64(Arithmetic):
    """NumPy's floats, with any leading axes as a batch."""

    def number(self, value: Any) -> Scalar:
        return float(exact(value))

    def array(self, values: Any) -> Vector:
        return np.asarray(values, dtype=float)

    def function(self, name: str) -> Callable[[Vector], Vector]:
        function: Callable[[Vector], Vector] = getattr(np, name)
        return function

    def isfinite(self, x: Scalar) -> Any:
        return np.isfinite(x)

    def minimum(self, x: Scalar, y: Scalar) -> Scalar:
        return np.minimum(x, y)

    def dot(self, x: Vector, y: Vector) -> Scalar:
        return x.dot(y) if x.ndim == 1 else np.einsum("...i,...i", x, y)

    def linear(self, matrix: Matrix) -> Callable[[Vector], Vector]:
        transpose = np.ascontiguousarray(matrix.T)
        return lambda x: x.dot(transpose) if x.ndim < 3 else x @ transpose

    def inverse(self, matrix: Matrix) -> Matrix:
        inverse = np.linalg.inv(matrix)
        return (inverse + inverse.T) / 2

    def cholesky(self, matrix: Matrix) -> Matrix:
        return np.linalg.cholesky(matrix)


FRACTIONS = Arithmetic()
MPMATH = Mpmath()
FLOAT64 = Float64()
