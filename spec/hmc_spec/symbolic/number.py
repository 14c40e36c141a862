"""The number that an adapter computes with: it does arithmetic, and refuses to be looked at."""

import numbers
import operator
from collections.abc import Callable
from functools import partialmethod, reduce
from typing import Any, ClassVar, NoReturn

import numpy as np

from hmc_spec.symbolic import functions
from hmc_spec.symbolic.functions import is_positive, reciprocal
from hmc_spec.symbolic.polynomial import ONE, Polynomial, constant

_SCALARS = (numbers.Real, np.bool_)


class NeedsValueError(TypeError):
    """The code asked a symbol for its value."""

    # The code may catch this and go another way, so every one is kept for the caller to see.
    raised: ClassVar[list[NeedsValueError]] = []


def _refuse(what: str) -> NoReturn:
    error = NeedsValueError(what)
    NeedsValueError.raised.append(error)
    raise error


def polynomial(value: Any) -> Polynomial:
    if isinstance(value, Number):
        return value.polynomial
    return constant(int(value) if isinstance(value, np.bool_ | np.integer) else value)


def _arithmetic(operation: Callable[[Polynomial, Polynomial], Polynomial]) -> tuple[Any, Any]:
    """The method and its reflection. With an array, they leave the work to NumPy."""

    def method(self: Number, other: Any, order: int = 1) -> Any:
        if not isinstance(other, (Number, *_SCALARS)):
            return NotImplemented
        return Number(operation(*[self.polynomial, polynomial(other)][::order]))

    return method, partialmethod(method, order=-1)


def _comparison(operation: Callable[[Any, Any], Any]) -> Any:
    """Answered only if the answer is the same for every value, as for `step_size > 0`."""

    def method(self: Number, other: Any) -> Any:
        if not isinstance(other, (Number, *_SCALARS)):
            return NotImplemented
        if isinstance(other, Number) or np.isfinite(float(other)):
            difference = self.polynomial - polynomial(other)
            signs = {1 if factor > 0 else -1 for factor in difference.terms.values()}
            if len(signs) < 2 and all(map(is_positive, difference.atoms)):
                return operation(sum(signs), 0)
        _refuse("it branches on a value")

    return method


class Number:
    def __init__(self, value: Polynomial) -> None:
        self.polynomial = value

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __truediv__, __rtruediv__ = _arithmetic(lambda x, y: x * reciprocal(y))
    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)

    def __hash__(self) -> int:
        return hash(self.polynomial)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> Number:
        return Number(-self.polynomial)

    def __abs__(self) -> Number:
        return self if self >= 0 else -self

    def __pow__(self, power: Any) -> Number:
        halves = polynomial(power * 2).number
        if halves is None or halves.q != 1:
            _refuse("it takes a power that is not a multiple of 1/2")
        base = self.polynomial if halves > 0 else reciprocal(self.polynomial)
        whole, half = divmod(abs(int(halves)), 2)
        start = functions.apply("sqrt", base) if half else ONE
        return Number(reduce(operator.mul, [base] * whole, start))

    def __float__(self) -> float:
        if self.polynomial.number is None:
            _refuse("it turns a symbol into a float or an integer")
        return float(self.polynomial.number)

    def __int__(self) -> int:
        return int(float(self))

    def __round__(self, digits: int | None = None) -> float:
        return round(float(self), digits)

    def __deepcopy__(self, _: object = None) -> Number:
        return self

    __pos__ = conjugate = copy = item = __deepcopy__

    def apply(self, name: str) -> Number:
        return Number(functions.apply(name, self.polynomial))


# This makes `np.isscalar` true of a symbol.
numbers.Number.register(Number)
# On an array of objects, np.exp(x) calls each entry's exp().
for _name in functions.DERIVATIVES:
    setattr(Number, _name, partialmethod(Number.apply, _name))


def unrounded(dtype: Any) -> Any:
    """Symbols stay symbols where float64, or no type at all, is asked for."""
    return object if np.dtype(dtype) == float else dtype


class Symbols(np.ndarray[Any, Any]):
    """An array of `Number`s, which passes for float64."""

    def astype(self, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        return super().astype(unrounded(dtype), *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """np.copy and np.concatenate would otherwise return a plain array."""
        kwargs = {**kwargs, "dtype": unrounded(kwargs["dtype"])} if kwargs.get("dtype") else kwargs
        result = super().__array_function__(function, types, args, kwargs)
        is_plain = type(result) is np.ndarray and result.dtype == object
        return result.view(Symbols) if is_plain else result

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """A subclass would otherwise get a sum back as an array of no dimensions."""
        return array[()] if array.ndim == 0 else super().__array_wrap__(array, context)


def symbols(values: Any) -> Any:
    """An array of polynomials or plain numbers, as the adapter gets it."""
    wrap = np.frompyfunc(lambda x: Number(x if isinstance(x, Polynomial) else polynomial(x)), 1, 1)
    return np.asarray(wrap(np.array(values, dtype=object)), dtype=object).view(Symbols)
