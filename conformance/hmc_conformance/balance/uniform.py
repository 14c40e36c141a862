"""A uniform variate that tells its script which thresholds it is compared with."""

import operator
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from hmc_conformance.balance.script import Script

type Function = Callable[[Any], Any]

_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal)
_INVERSES: dict[np.ufunc, Function] = {
    np.negative: np.negative,
    np.log: np.exp,
    np.log1p: np.expm1,
    np.exp: np.log,
    np.sqrt: np.square,
}
# A comparison is tried this far inside the ends of an interval, as a fraction of its width.
_INSET = 1e-14


class Uniform:
    """A monotone function of one uniform. Any other use turns it into a float."""

    def __init__(
        self,
        script: Script,
        index: int,
        function: Function = np.float64,
        inverse: Function = np.float64,
    ) -> None:
        self._script = script
        self._index = index
        self._function = function
        self._inverse = inverse

    def __float__(self) -> float:
        return float(self._function(self._script.as_float(self._index)))

    def __int__(self) -> int:
        return int(float(self))

    def __bool__(self) -> bool:
        return bool(float(self))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        others = [each for each in inputs if each is not self]
        is_with_numbers = len(others) == len(inputs) - 1 and all(map(_is_number, others))
        if method == "__call__" and is_with_numbers and not options:

            def function(u: Any) -> Any:
                return ufunc(*(self._function(u) if each is self else each for each in inputs))

            if ufunc in _COMPARISONS:
                return self._compared(function, others[0])
            if undo := _inverse(ufunc, others, is_first=inputs[0] is self):
                return Uniform(
                    self._script, self._index, function, lambda y: self._inverse(undo(y))
                )
        floats = [np.float64(each) if isinstance(each, Uniform) else each for each in inputs]
        return getattr(ufunc, method)(*floats, **options)

    def __getattr__(self, name: str) -> Any:
        """On an array of objects, `np.log` calls each one's method `log`."""
        ufunc = getattr(np, name, None)
        if not isinstance(ufunc, np.ufunc):
            raise AttributeError(name)
        return lambda: ufunc(self)

    def _compared(self, holds: Function, level: Any) -> Any:
        low, high = self._script.interval(self._index)
        inset = _INSET * (high - low)
        below = holds(low + inset)
        above = holds(high - inset)
        if below == above:
            # A first comparison that cannot go either way is still shown in a witness.
            if high - low == 1:
                self._script.cut(self._index, [])
            return below
        return above if self._script.cut(self._index, [self._inverse(level)]) else below


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) or (isinstance(value, np.ndarray) and value.ndim == 0)


def _inverse(ufunc: np.ufunc, others: list[Any], is_first: bool) -> Function | None:
    """Of the ufunc as a function of the uniform, if that is monotone."""
    if not others:
        return _INVERSES.get(ufunc)
    number = np.float64(others[0])
    inverses: dict[np.ufunc, Function] = {
        np.add: lambda y: y - number,
        np.subtract: lambda y: y + number if is_first else number - y,
        np.multiply: lambda y: y / number,
    }
    if is_first:
        inverses[np.divide] = lambda y: y * number
    return inverses.get(ufunc)


def _define_operators() -> None:
    """Each of Python's operators calls its ufunc, as they do on an array."""
    for name, method in vars(np.lib.mixins.NDArrayOperatorsMixin).items():
        is_in_place = name.startswith("__i") and hasattr(operator, name)
        if callable(method) and not is_in_place:
            setattr(Uniform, name, method)


_define_operators()
