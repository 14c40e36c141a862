"""Run a sympy expression in any number type.

lambdify will not do: it prints 1/3 as a float, and Arb then certifies the wrong value.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import sympy

from hmc_reference.arithmetic import Arithmetic, Scalar

Compiled = Callable[[Sequence[Scalar]], Scalar]

_OPERATORS: dict[Any, Callable[[Any, Any], Any]] = {
    sympy.Add: operator.add,
    sympy.Mul: operator.mul,
    sympy.StrictLessThan: operator.lt,
    sympy.LessThan: operator.le,
    sympy.StrictGreaterThan: operator.gt,
    sympy.GreaterThan: operator.ge,
    sympy.And: operator.and_,
    sympy.Or: operator.or_,
}
_FUNCTIONS = ("exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "atan", "asinh", "sign")


def compiled(expression: Any, symbols: Sequence[Any], arithmetic: Arithmetic) -> Compiled:
    """A function of the symbols' values, with every constant made in the number type."""

    def build(node: Any) -> Compiled:
        if node in symbols:
            return operator.itemgetter(symbols.index(node))
        if node.is_Rational or node.is_Float:
            rational = sympy.Rational(node)
            return _constant(arithmetic.number(f"{rational.p}/{rational.q}"))
        if node is sympy.pi:
            return _constant(arithmetic.function("atan")(arithmetic.number(1)) * 4)
        if node is sympy.E:
            return _constant(arithmetic.function("exp")(arithmetic.number(1)))
        if node is sympy.oo:
            return _constant(arithmetic.infinity)
        if node.func in _OPERATORS:
            combine, terms = _OPERATORS[node.func], [build(term) for term in node.args]
            return lambda x: reduce(combine, [term(x) for term in terms])
        if node.is_Pow:
            return power(*node.args)
        if node.func is sympy.Piecewise:
            return piecewise(*node.args)
        if node.func is sympy.Abs:
            return _composed(abs, build(node.args[0]))
        if node.func.__name__ in _FUNCTIONS:
            return _composed(arithmetic.function(node.func.__name__), build(node.args[0]))
        raise ValueError(f"cannot evaluate {node} in the target")

    def power(base: Any, exponent: Any) -> Compiled:
        if exponent.is_Integer and exponent < 0:
            return _composed(lambda x: 1 / x, power(base, -exponent))
        if exponent.is_Integer:  # as a product: Arb's x**2 is NaN for a ball around zero
            count = int(exponent)
            return _composed(lambda x: reduce(operator.mul, [x] * count), build(base))
        if (2 * exponent).is_Integer:
            return _composed(arithmetic.function("sqrt"), power(base, 2 * exponent))
        return _composed(arithmetic.function("exp"), build(exponent * sympy.log(base)))

    def piecewise(first: Any, *rest: Any) -> Compiled:
        value = build(first.expr)
        if first.cond is sympy.true:
            return value
        holds = build(first.cond)
        otherwise = piecewise(*rest) if rest else _constant(arithmetic.nan)
        return lambda x: arithmetic.where(holds(x), value(x), otherwise(x))

    return build(sympy.sympify(expression, strict=True))


def _constant(value: Scalar) -> Compiled:
    return lambda _: value


def _composed(outer: Callable[[Scalar], Scalar], inner: Compiled) -> Compiled:
    return lambda x: outer(inner(x))
