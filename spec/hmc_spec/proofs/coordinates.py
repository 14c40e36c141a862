"""Proofs that need partial derivatives, so the dimension is fixed. U, ε and W stay symbolic."""

from functools import cache
from typing import Any

import sympy
from sympy.polys.matrices import DomainMatrix

from hmc_reference import leapfrog
from hmc_reference.leapfrog import System
from hmc_spec.proofs.registry import proof, require, require_equal
from hmc_spec.proofs.symbols import SYMBOLS, step_size

DIMENSIONS = (1, 2, 3)
SCOPE = "d = 1, 2, 3"


@cache
def partial(*index: int) -> Any:
    """An undefined U, differentiated by these coordinates. Sorting makes mixed partials equal."""

    def fdiff(self: Any, argument: int = 1) -> Any:
        return partial(*sorted((*index, argument)))(*self.args)

    return type("U" + "".join(map(str, index)), (sympy.Function,), {"fdiff": fdiff})


def setting(dimension: int) -> tuple[System, Any, Any]:
    """One step on an undefined U with a symmetric W, and a point to start from."""
    axes = range(1, dimension + 1)
    inverse_mass = sympy.Matrix(
        [[sympy.Symbol(f"W{min(i, j)}{max(i, j)}") for i in axes] for j in axes]
    )
    system = System(
        SYMBOLS,
        potential=lambda x: partial()(*x),
        gradient=lambda x: sympy.Matrix([partial(i)(*x) for i in axes]),
        velocity=lambda x: inverse_mass * x,
        step_size=step_size,
        num_steps=1,
    )
    q, p = (sympy.Matrix([sympy.Symbol(f"{name}{i}") for i in axes]) for name in "qp")
    return system, q, p


def taylor(expression: Any, terms: int) -> list[Any]:
    """The first derivatives with respect to ε at 0, from the zeroth."""
    derivatives = [expression]
    while len(derivatives) < terms:
        derivatives.append(derivatives[-1].diff(step_size))
    return [derivative.xreplace({step_size: sympy.S.Zero}) for derivative in derivatives]


@proof("unit-jacobian", SCOPE)
def determinant() -> None:
    """det J = 1 for a whole step, by direct computation."""
    for dimension in DIMENSIONS:
        system, q, p = setting(dimension)
        jacobian = sympy.Matrix.vstack(*leapfrog.integrate(system, q, p)).jacobian([*q, *p])
        # The second derivatives of U may be anything, so the determinant is a polynomial in them.
        unknowns = {value: sympy.Dummy() for value in jacobian.atoms(sympy.Function)}
        matrix = DomainMatrix.from_Matrix(jacobian.xreplace(unknowns).expand())
        require_equal([matrix.domain.to_sympy(matrix.det())], [1], f"det J = 1 at d = {dimension}")


@proof("leapfrog", SCOPE)
def local_order() -> None:
    """A step matches the exact flow's Taylor series through ε², and not at ε³."""
    for dimension in DIMENSIONS:
        system, q, p = setting(dimension)
        exact = point = sympy.Matrix.vstack(q, p)
        flow = sympy.Matrix.vstack(system.velocity(p), -system.gradient(q))
        *low, third = taylor(sympy.Matrix.vstack(*leapfrog.integrate(system, q, p)), 4)
        for order, derivative in enumerate(low):
            require_equal(derivative, exact, f"the terms in ε^{order} agree at d = {dimension}")
            # This is the next time derivative, by the chain rule.
            exact = exact.jacobian(point) * flow
        require(any(x != 0 for x in (third - exact).expand()), "the terms in ε³ differ")


@proof("leapfrog", SCOPE)
def energy_order() -> None:
    """The energy error of a step is of order ε³ exactly."""
    for dimension in DIMENSIONS:
        system, q, p = setting(dimension)
        after = leapfrog.energy(system, *leapfrog.integrate(system, q, p))
        *low, third = taylor(after - leapfrog.energy(system, q, p), 4)
        require_equal(low, (0, 0, 0), f"ΔH has no term below ε³ at d = {dimension}")
        require(sympy.expand(third) != 0, "ΔH has a term in ε³")
