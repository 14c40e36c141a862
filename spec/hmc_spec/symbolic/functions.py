"""The atoms: the symbols of a problem, U with its derivatives, and the elementary functions."""

import math
from collections.abc import Callable, Sequence
from functools import cache

from hmc_spec.symbolic.polynomial import ONE, Atom, Polynomial, atom, constant, of, term, total

STEP_SIZE = atom("ε")
POTENTIAL = "U"
RECIPROCAL = "reciprocal"
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")

# This gives the derivative of each function that an integrator may apply to a symbol.
DERIVATIVES: dict[str, Callable[[Polynomial], Polynomial]] = {
    "sqrt": lambda x: reciprocal(apply("sqrt", x)) * constant("1/2"),
    "exp": lambda x: apply("exp", x),
    "log": lambda x: reciprocal(x),
    "sin": lambda x: apply("cos", x),
    "cos": lambda x: -apply("sin", x),
    "sinh": lambda x: apply("cosh", x),
    "cosh": lambda x: apply("sinh", x),
    "tanh": lambda x: ONE - apply("tanh", x) * apply("tanh", x),
}


def symbol(letter: str, *indices: int) -> Atom:
    """Coordinates are shown from 1."""
    return atom(letter + subscript(*indices))


def subscript(*indices: int) -> str:
    return "".join(str(i + 1) for i in indices).translate(_SUBSCRIPTS)


def is_positive(variable: Atom) -> bool:
    """ε, and the diagonal of the mass's Cholesky factor."""
    return variable is STEP_SIZE or variable.name.startswith("√")


@cache
def is_varying(variable: Atom) -> bool:
    """Whether it depends on the starting point (q, p)."""
    if variable.arguments:
        return any(is_varying(inner) for x in variable.arguments for inner in x.atoms)
    return variable.name[0] in "qp"


def reduced(x: Polynomial) -> Polynomial:
    """With sin² written as 1 - cos², and (√y)² as y."""
    for variable in x.atoms:
        if variable.name in ("sin", "sqrt") and any(dict(m).get(variable, 0) >= 2 for m in x.terms):
            (y,) = variable.arguments
            square = y if variable.name == "sqrt" else ONE - apply("cos", y) * apply("cos", y)
            parts = (
                term([*m, (variable, -2)], factor) * square
                if dict(m).get(variable, 0) >= 2
                else term(m, factor)
                for m, factor in x.terms.items()
            )
            return reduced(total(parts))
    return x


def potential(point: Sequence[Polynomial], *partials: int) -> Polynomial:
    return of(atom(POTENTIAL, map(reduced, point), partials))


def reciprocal(x: Polynomial) -> Polynomial:
    if not x:
        raise ZeroDivisionError("division by zero")
    if len(x.terms) > 1 or any(variable.arguments for variable in x.atoms):
        return of(atom(RECIPROCAL, [x]))
    ((monomial, factor),) = x.terms.items()
    return term([(variable, -power) for variable, power in monomial], 1 / factor)


def apply(name: str, x: Polynomial) -> Polynomial:
    """Of a plain number, it is the float that Python would compute."""
    if x.number is not None:
        return constant(getattr(math, name)(float(x.number)))
    if name == "sqrt" and len(x.terms) == 1:
        ((monomial, factor),) = x.terms.items()
        if factor == 1 and all(
            is_positive(variable) and power % 2 == 0 for variable, power in monomial
        ):
            return term((variable, power // 2) for variable, power in monomial)
    return of(atom(name, [x]))


def slopes(variable: Atom) -> list[Polynomial]:
    """The derivative of an atom by each of its arguments."""
    if variable.name == POTENTIAL:
        return [
            potential(variable.arguments, *variable.partials, i)
            for i in range(len(variable.arguments))
        ]
    if variable.name == RECIPROCAL:
        return [-of(variable) * of(variable)]
    return [DERIVATIVES[variable.name](x) for x in variable.arguments]


def moved(variable: Atom, arguments: Sequence[Polynomial]) -> Polynomial:
    """The same function, of other arguments."""
    if variable.name == POTENTIAL:
        return potential(arguments, *variable.partials)
    return (
        reciprocal(*arguments) if variable.name == RECIPROCAL else apply(variable.name, *arguments)
    )
