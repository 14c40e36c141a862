"""The number types that the reference runs on.

A vector is a NumPy array whose last axis is the dimension: of float64, or of objects otherwise.
A number type that has a faster vector of its own converts with `pack` and `unpack`.
"""

import math
import threading
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

import mpmath
import numpy as np
from numpy.typing import NDArray

type Scalar = Any
type Vector = Any
type Matrix = Any
type Floats = NDArray[np.floating[Any]]
type Map = Callable[[Any], Any]

# A decimal exponent is limited to this, since 1e999999999 is short to write, but fills the memory
# as a fraction.
MAX_EXPONENT = 10_000
_TOO_LARGE = "a number is too large for float64"

# mpmath and flint each keep one precision for the whole process, so threads take turns to set it.
PRECISION_LOCK = threading.RLock()


def exact(value: Any) -> Fraction:
    """The value without rounding: the text "0.1" is 1/10, and the float 0.1 is its binary value."""
    return value if isinstance(value, Fraction) else Fraction(*ratio(value))


def ratio(value: Any) -> tuple[int, int]:
    """The numerator and denominator of `exact(value)`, which are quicker to get."""
    if type(value) is Fraction:
        return int(value.numerator), int(value.denominator)
    try:
        number = Decimal(value) if isinstance(value, str) and "/" not in value else value
        if isinstance(number, Decimal):
            if abs(number.adjusted()) <= MAX_EXPONENT:
                return number.as_integer_ratio()
        elif isinstance(number, float | np.floating):
            return number.as_integer_ratio()
        elif not isinstance(number, mpmath.mpf):
            fraction = Fraction(number)
            return int(fraction.numerator), int(fraction.denominator)
        elif not number or abs(int(mpmath.mag(number))) * math.log10(2) <= MAX_EXPONENT:
            numerator, denominator = mpmath.libmp.to_rational(number._mpf_)
            return int(numerator), int(denominator)
    except ArithmeticError, TypeError, ValueError:
        raise ValueError(f"{value!r} is not a finite number") from None
    raise ValueError(f"{value} has an exponent beyond ±{MAX_EXPONENT}")


def exact_array(values: Any) -> NDArray[Any]:
    """Parameters as they were given, to be rounded only when a number type is chosen."""
    if isinstance(values, np.ndarray) and values.dtype == float and np.isfinite(values).all():
        return values.copy()
    return np.asarray(FRACTIONS.array(values), dtype=object)


def unchanged(x: Any) -> Any:
    return x


class Arithmetic:
    """Exact fractions, and the base of every number type that NumPy holds as objects."""

    infinity: Scalar = math.inf
    nan: Scalar = math.nan

    def number(self, value: Any) -> Scalar:
        return exact(value)

    def non_finite(self, value: float) -> Scalar:
        """What a target returns where it is infinite or undefined."""
        return self.infinity if math.isinf(value) else self.nan

    def array(self, values: Any) -> Any:
        # NumPy would flatten such a matrix.
        if isinstance(values, mpmath.matrix) and values.cols > 1:
            values = values.tolist()
        return np.frompyfunc(self.number, 1, 1)(np.array(values, dtype=object))

    def vector(self, values: Any) -> Vector:
        return self.pack(self.array(values))

    def pack(self, entries: Any) -> Vector:
        return entries

    def unpack(self, vector: Vector) -> Any:
        return vector

    def function(self, name: str) -> Map:
        """The elementary function that sympy calls `name`."""
        if name == "sign":
            return lambda x: Fraction((x > 0) - (x < 0))
        raise ValueError(f"{name} has no exact rational value")

    def reciprocal(self, x: Scalar) -> Scalar:
        return 1 / x

    def entrywise(self, function: Map) -> Map:
        """A function of one number, applied to each entry of a vector."""
        return np.frompyfunc(function, 1, 1)

    def branch(self, margin: Map, above: Map, otherwise: Map) -> Map:
        """The function that is above(x) where margin(x) > 0, and otherwise(x) elsewhere."""
        return lambda x: above(x) if margin(x) > 0 else otherwise(x)

    def isfinite(self, x: Scalar) -> Any:
        return -math.inf < x < math.inf

    def minimum(self, x: Scalar, y: Scalar) -> Scalar:
        return min(x, y)

    def where(self, condition: Any, x: Scalar, y: Scalar) -> Scalar:
        return x if condition else y

    def dot(self, x: Vector, y: Vector) -> Scalar:
        return x.dot(y)

    def linear(self, matrix: Matrix) -> Map:
        """The map x -> matrix x."""
        transpose = np.ascontiguousarray(matrix.T)
        return lambda x: x.dot(transpose)

    def diagonal(self, entries: Any) -> Map:
        """The map x -> diag(entries) x."""
        return lambda x: x * entries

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
        return mpmath.fdiv(*ratio(value))

    def function(self, name: str) -> Map:
        function = getattr(mpmath, name)
        # mpmath never overflows, so at a diverged position these would run for minutes.
        overflows = name in ("exp", "cosh", "sinh", "tanh", "cos", "sin", "tan")
        limit = mpmath.ldexp(1, 1024)

        def real(x: Scalar) -> Scalar:
            y = function(x * mpmath.inf if overflows and abs(x) > limit else x)
            # A value such as log(-1) comes back complex, and is NaN here.
            return y if isinstance(y, mpmath.mpf) else mpmath.nan

        return real

    def reciprocal(self, x: Scalar) -> Scalar:
        return 1 / x if x else mpmath.inf

    def linear(self, matrix: Matrix) -> Map:
        rows = matrix.tolist()
        return lambda x: np.array([mpmath.fdot(row, x.tolist()) for row in rows])

    def cholesky(self, matrix: Matrix) -> Matrix:
        return np.array(mpmath.cholesky(mpmath.matrix(matrix.tolist()), tol=0).tolist())


class Float64(Arithmetic):
    """NumPy's floats, with any leading axes as a batch."""

    def number(self, value: Any) -> Scalar:
        numerator, denominator = ratio(value)
        try:
            return numerator / denominator
        except OverflowError:
            raise ValueError(_TOO_LARGE) from None

    def array(self, values: Any) -> Any:
        try:
            return np.asarray(values, dtype=float)
        except OverflowError:
            raise ValueError(_TOO_LARGE) from None

    def function(self, name: str) -> Map:
        function: Map = getattr(np, name)
        return function

    def entrywise(self, function: Map) -> Map:
        return function

    def branch(self, margin: Map, above: Map, otherwise: Map) -> Map:
        def choose(x: Any) -> Any:
            holds = margin(x) > 0
            if not isinstance(holds, np.ndarray):
                return above(x) if holds else otherwise(x)
            values = above(x)
            others = otherwise(x)
            is_vector = getattr(others, "ndim", 0) > holds.ndim
            return np.where(holds[..., None] if is_vector else holds, values, others)

        return choose

    def isfinite(self, x: Scalar) -> Any:
        return np.isfinite(x)

    def minimum(self, x: Scalar, y: Scalar) -> Scalar:
        return np.minimum(x, y)

    def where(self, condition: Any, x: Scalar, y: Scalar) -> Scalar:
        return np.asarray(np.where(condition, x, y))[()]

    def dot(self, x: Vector, y: Vector) -> Scalar:
        return x.dot(y) if x.ndim == 1 == y.ndim else np.einsum("...i,...i", x, y)

    def linear(self, matrix: Matrix) -> Map:
        transpose = np.ascontiguousarray(matrix.T)

        def apply(x: Vector) -> Vector:
            if x.ndim < 3:
                return x.dot(transpose)
            # The batch is flattened, so that it takes one BLAS call.
            return x.reshape(-1, len(transpose)).dot(transpose).reshape(x.shape)

        return apply

    def inverse(self, matrix: Matrix) -> Matrix:
        inverse = np.linalg.inv(matrix)
        return (inverse + inverse.T) / 2

    def cholesky(self, matrix: Matrix) -> Matrix:
        return np.linalg.cholesky(matrix)


FRACTIONS = Arithmetic()
MPMATH = Mpmath()
FLOAT64 = Float64()
