"""While an adapter runs on symbols, the functions that insist on floats get exact stand-ins.

Only the user's modules see them. The libraries are left alone, because compiled code that asks
NumPy for floats would write floats over an array of objects.
"""

import builtins
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import PurePath
from types import ModuleType
from typing import Any
from unittest.mock import patch

import numpy as np
import scipy.linalg

from hmc_spec.symbolic.functions import DERIVATIVES
from hmc_spec.symbolic.number import Number, Symbols, polynomial, symbols, unrounded
from hmc_spec.symbolic.polynomial import Polynomial

_INSTALLED = {"site-packages", "dist-packages"}
# The suite's own package is not under site-packages in an editable install.
_SUITE = "hmc_conformance"
_NOT_THE_USERS = {"hmc_spec", "hmc_reference", *sys.stdlib_module_names}


def is_users(namespace: dict[str, Any], package: str) -> bool:
    """Whether a module is in the adapter's package, or is not installed at all."""
    top = str(namespace.get("__name__")).partition(".")[0]
    file = namespace.get("__file__")
    is_loose = isinstance(file, str) and _INSTALLED.isdisjoint(PurePath(file).parts)
    return top not in _NOT_THE_USERS and (top == package or (is_loose and top != _SUITE))


def inverse(matrix: Any) -> Any:
    return _inverse(tuple(tuple(map(polynomial, row)) for row in matrix)).copy()


@cache
def _inverse(rows: tuple[tuple[Polynomial, ...], ...]) -> Any:
    """By cofactors. The one division is by the determinant, which for the mass is one term."""
    matrix = symbols(rows)
    size = range(len(rows))
    return symbols([[_cofactor(matrix, j, i) for j in size] for i in size]) / _determinant(matrix)


def _cofactor(matrix: Any, i: int, j: int) -> Any:
    return (-1) ** (i + j) * _determinant(np.delete(np.delete(matrix, i, 0), j, 1))


def _determinant(matrix: Any) -> Any:
    if not len(matrix):
        return 1
    return sum(x * _cofactor(matrix, 0, j) for j, x in enumerate(matrix[0]) if x.polynomial)


def _cholesky(matrix: Any, lower: bool) -> Any:
    rest = symbols(matrix)
    factor = symbols(np.zeros_like(matrix))
    for j in range(len(rest)):
        factor[j:, j] = rest[j:, j] / rest[j, j].sqrt()
        rest = rest - np.outer(factor[:, j], factor[:, j])
    return factor if lower else factor.T


def _solve(a: Any, b: Any, *_: Any, **__: Any) -> Any:
    return inverse(a) @ b


def _solve_triangular(a: Any, b: Any, trans: Any = 0, lower: bool = False, **_: Any) -> Any:
    triangle = np.tril(a) if lower else np.triu(a)
    return _solve(triangle if trans in (0, "N") else triangle.T, b)


def _cho_solve(factored: Any, b: Any, **_: Any) -> Any:
    factor, lower = factored
    root = np.tril(factor) if lower else np.triu(factor).T
    return _solve(root @ root.T, b)


# These take over only when an argument holds a symbol.
_EXACT: dict[Any, Callable[..., Any]] = {
    np.linalg.inv: inverse,
    np.linalg.pinv: inverse,
    np.linalg.solve: _solve,
    np.linalg.cholesky: lambda a, upper=False: _cholesky(a, not upper),
    scipy.linalg.inv: lambda a, **_: inverse(a),
    scipy.linalg.solve: _solve,
    scipy.linalg.lu_factor: lambda a, **_: (a, None),
    scipy.linalg.lu_solve: lambda factored, b, **_: _solve(factored[0], b),
    scipy.linalg.cholesky: lambda a, lower=False, **_: _cholesky(a, lower),
    scipy.linalg.cho_factor: lambda a, lower=False, **_: (_cholesky(a, lower), lower),
    scipy.linalg.cho_solve: _cho_solve,
    scipy.linalg.solve_triangular: _solve_triangular,
    **{getattr(math, name): partial(Number.apply, name=name) for name in DERIVATIVES},
}
_CONVERTERS = (np.array, np.asarray, np.asanyarray, np.ascontiguousarray)
_BUFFERS = (np.zeros, np.ones, np.full, np.zeros_like, np.ones_like, np.full_like)
_LIBRARIES = ("math", "numpy", "numpy.linalg", "scipy", "scipy.linalg")


def _has_symbols(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype == object and any(isinstance(x, Number) for x in value.flat)
    if isinstance(value, list | tuple):
        return any(map(_has_symbols, value))
    return isinstance(value, Number)


def _exact(original: Any, exact: Any, *args: Any, **kwargs: Any) -> Any:
    return (exact if _has_symbols(args) else original)(*args, **kwargs)


def _converter(original: Any, values: Any, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    """np.asarray(q, float) leaves the symbols as they are."""
    return original(values, unrounded(dtype), *args, **kwargs).view(Symbols)


def _buffer(original: Any, *args: Any, **kwargs: Any) -> Any:
    """np.zeros(d) can be written to with symbols."""
    array = original(*args, **kwargs)
    return symbols(array) if array.dtype in (float, object) else array


class _FloatType(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, float | Number)


class _Float(float, metaclass=_FloatType):
    """float(step_size) is the step size."""

    dtype = np.dtype(float)

    def __new__(cls, value: Any = 0.0) -> Any:
        return np.asarray(value).item() if _has_symbols(value) else float(value)


class _Float64(_Float):
    def __new__(cls, value: Any = 0.0) -> Any:
        return symbols(value)[()] if _has_symbols(value) else cls.dtype.type(value)


# The key is the original's id, since the values that are looked up need not be hashable.
_STAND_INS: dict[int, Any] = {
    **{id(original): partial(_exact, original, exact) for original, exact in _EXACT.items()},
    **{
        id(original): partial(_exact, original, partial(_converter, original))
        for original in _CONVERTERS
    },
    **{id(original): partial(_buffer, original) for original in _BUFFERS},
    # Zeros stand in for `np.empty`, whose contents might be NaN.
    id(np.empty): partial(_buffer, np.zeros),
    id(np.empty_like): partial(_buffer, np.zeros_like),
    id(np.float64): _Float64,
    id(float): _Float,
}


class _Library:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return _stand_in(getattr(self._module, name))


def _stand_in(value: Any) -> Any:
    if type(value) is ModuleType and value.__name__ in _LIBRARIES:
        return _Library(value)
    return _STAND_INS.get(id(value), value)


@contextmanager
def standing_in(package: str) -> Iterator[None]:
    """Replace what the user's modules have imported, and what their functions go on to import."""

    def importing(name: str, globals: Any = None, *args: Any, **kwargs: Any) -> Any:
        module = plain_import(name, globals, *args, **kwargs)
        return _stand_in(module) if globals and is_users(globals, package) else module

    plain_import = builtins.__import__
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    with ExitStack() as patches:
        for module in modules:
            if not is_users(vars(module), package):
                continue
            for name, value in ({"float": float} | vars(module)).items():
                new = _stand_in(value)
                if new is not value:
                    patches.enter_context(patch.object(module, name, new, create=True))
        patches.enter_context(patch.object(builtins, "__import__", importing))
        yield
