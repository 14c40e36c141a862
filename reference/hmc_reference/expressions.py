"""Run a sympy expression in any number type.

lambdify will not do: it prints 1/3 as a float, and Arb then certifies the wrong value.
"""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import sympy

from hmc_reference.arithmetic import Arithmetic, Map, Scalar, unchanged

FUNCTIONS = ("exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "atan", "asinh", "sign")


def compiled(expression: Any, arguments: dict[Any, Map], arithmetic: Arithmetic) -> Map:
    """The expression as a function of x, with every constant made in the number type.

    `arguments` gives, for each symbol, the function that reads its value from x.
    """

    def build(node: Any) -> Map:
        if node in arguments:
            return arguments[node]
        if node.is_Rational:
            return _constant(arithmetic.number(Fraction(node.p, node.q)))
        if node is sympy.pi:
            return _constant(arithmetic.function("atan")(arithmetic.number(1)) * 4)
        if node is sympy.E:
            return _constant(arithmetic.function("exp")(arithmetic.number(1)))
        if node is sympy.oo or node is sympy.nan:
            return lambda _: arithmetic.non_finite(math.inf if node is sympy.oo else math.nan)
        if node.is_Add or node.is_Mul:
            combine = operator.add if node.is_Add else operator.mul
            return _folded(combine, [build(term) for term in node.args])
        if node.is_Pow:
            return power(*node.args)
        if node.func is sympy.Piecewise:
            return piecewise(*node.args)
        if node.func in (sympy.Max, sympy.Min, sympy.Heaviside):
            return build(node.rewrite(sympy.Piecewise, deep=False))
        if node.func is sympy.Abs:
            return _composed(abs, build(node.args[0]))
        if node.func.__name__ in FUNCTIONS:
            return _composed(arithmetic.function(node.func.__name__), build(node.args[0]))
        raise ValueError(f"cannot evaluate {node.func.__name__} in the target or its gradient")

    def power(base: Any, exponent: Any) -> Map:
        if exponent.is_Rational and exponent < 0:
            return _composed(arithmetic.reciprocal, power(base, -exponent))
        if exponent.is_Integer:
            return _composed(_raised(int(exponent)), build(base))
        if (2 * exponent).is_Integer:
            root = _composed(arithmetic.function("sqrt"), build(base))
            return _composed(_raised(int(2 * exponent)), root)
        return _composed(arithmetic.function("exp"), build(exponent * sympy.log(base)))

    def piecewise(first: Any, *rest: Any) -> Map:
        if first.cond is sympy.true:
            return build(first.expr)
        otherwise = piecewise(*rest) if rest else build(sympy.nan)
        return conditional(sympy.to_nnf(first.cond), build(first.expr), otherwise)

    def conditional(condition: Any, then: Map, otherwise: Map) -> Map:
        """Every condition comes down to signs, the one question that a number type must answer."""
        if condition.func in (sympy.And, sympy.Or):
            first = condition.args[0]
            rest = condition.func(*condition.args[1:])
            later = conditional(rest, then, otherwise)
            if condition.func is sympy.And:
                return conditional(first, later, otherwise)
            return conditional(first, then, later)
        if condition.func in (sympy.Le, sympy.Ge, sympy.Eq):
            return conditional(condition.negated, otherwise, then)
        if condition.func is sympy.Ne:
            distance = _composed(abs, build(condition.lhs - condition.rhs))
            return arithmetic.branch(distance, then, otherwise)
        return arithmetic.branch(build(condition.gts - condition.lts), then, otherwise)

    return build(expression)


def _constant(value: Scalar) -> Map:
    return lambda _: value


def _composed(outer: Map, inner: Map) -> Map:
    return outer if inner is unchanged else lambda x: outer(inner(x))


def _folded(combine: Callable[[Scalar, Scalar], Scalar], terms: Sequence[Map]) -> Map:
    """In halves, so that a sum of thousands of terms does not overflow the stack."""
    middle = len(terms) // 2
    if not middle:
        return terms[0]
    left = _folded(combine, terms[:middle])
    right = _folded(combine, terms[middle:])
    return lambda x: combine(left(x), right(x))


def _raised(exponent: int) -> Map:
    """By squaring. Arb's own x**2 is NaN for a ball around zero."""
    if exponent <= 3:
        return {1: unchanged, 2: lambda x: x * x, 3: lambda x: x * x * x}[exponent]
    even = _composed(_raised(2), _raised(exponent // 2))
    return _folded(operator.mul, [even, unchanged]) if exponent % 2 else even
