"""Proofs for every dimension at once.

q, p and W = M⁻¹ are symbols that do not commute, and U and ∇U are undefined functions. What holds
for those holds for vectors and matrices of any size, every potential, and every ε.
"""

from functools import reduce
from itertools import cycle
from operator import mul
from typing import Any

import sympy

from hmc_reference import kernel, leapfrog
from hmc_reference.leapfrog import System
from hmc_reference.splitting import LEAPFROG, Splitting
from hmc_spec.proofs.registry import proof, require, require_equal
from hmc_spec.proofs.symbols import SYMBOLS, step_size

q, p, W = sympy.symbols("q p W", commutative=False)
U = sympy.Function("U")
grad_U = sympy.Function("∇U", commutative=False)
hessian = sympy.Function("∇²U", commutative=False)

# The loop is run at these lengths. Every other L follows by induction, on paper.
LENGTHS = (1, 2, 3)
STAGES = (1, 2, 3, 4, 5)
ONE_STEP = "any d"
SOME_LENGTHS = "any d; L = 1, 2, 3"
SOME_STAGES = "any d; any coefficients; 1 to 5 stages"


def system(num_steps: int = 1, splitting: Splitting = LEAPFROG) -> System:
    # Arguments are expanded, so that two ways of writing one point give one value.
    return System(
        SYMBOLS,
        potential=lambda x: U(sympy.expand(x)),
        gradient=lambda x: grad_U(sympy.expand(x)),
        velocity=lambda x: W * x,
        step_size=step_size,
        num_steps=num_steps,
        splitting=splitting,
    )


def derivative(vector: Any, variable: Any) -> Any:
    """The Jacobian matrix of a sum of terms like (scalar)(matrices)(q, p or ∇U(...))."""
    total = sympy.S.Zero
    for term in sympy.Add.make_args(sympy.expand(vector)):
        scalars, (*matrices, last) = term.args_cnc()
        factor = reduce(mul, [*scalars, *matrices], sympy.S.One)
        require(not factor.has(q, p), f"{term} is linear in a vector")
        if last.func is grad_U:
            total += factor * hessian(last.args[0]) * derivative(last.args[0], variable)
        else:
            require(last in (q, p), f"{last} is a vector")
            total += factor if last == variable else 0
    return sympy.expand(total)


def jacobian(point: tuple[Any, Any]) -> list[Any]:
    """The blocks A, B, C, D of [[∂q′/∂q, ∂q′/∂p], [∂p′/∂q, ∂p′/∂p]]."""
    return [derivative(part, variable) for part in point for variable in (q, p)]


def transposed(matrix: Any) -> Any:
    """W and every Hessian are symmetric, so transposing a product only reverses it."""
    terms = (term.args_cnc() for term in sympy.Add.make_args(matrix))
    return sympy.Add(*[sympy.Mul(*scalars, *reversed(factors)) for scalars, factors in terms])


@proof("leapfrog", SOME_LENGTHS)
def formula() -> None:
    """The code computes Ψ^L, with Ψ as the spec writes it."""
    x = q
    y = p
    for num_steps in LENGTHS:
        half = y - step_size / 2 * grad_U(sympy.expand(x))
        x = x + step_size * W * half
        y = half - step_size / 2 * grad_U(sympy.expand(x))
        require_equal(leapfrog.integrate(system(num_steps), q, p), (x, y), f"Φ = Ψ^{num_steps}")


@proof("leapfrog", ONE_STEP)
def two_point() -> None:
    """Two positions of a path and one gradient give the next position, forwards or backwards."""
    (here, _), (after, _) = leapfrog.steps(system(2), q, p)
    pull = W * system().gradient(here)
    predicted = [leapfrog.predict(end, here, pull, step_size) for end in (q, after)]
    require_equal(predicted, (after, q), "the two-point form is the leapfrog")


@proof("unit-jacobian", SOME_STAGES)
def shears() -> None:
    """A step of any splitting is its kicks and drifts, and each is a shear with determinant 1."""
    time = sympy.Symbol("t")
    force = system().gradient
    velocity = system().velocity

    def kicked(x: Any, y: Any, time: Any) -> tuple[Any, Any]:
        return x, leapfrog.kick(y, force(x), time)

    def drifted(x: Any, y: Any, time: Any) -> tuple[Any, Any]:
        return leapfrog.drift(x, velocity(y), time), y

    for name, shear in [("kick", kicked), ("drift", drifted)]:
        a, b, c, d = jacobian(shear(q, p, time))
        require(a == d == 1 and 0 in (b, c), f"the {name}'s Jacobian is unit triangular")
    for stages in STAGES:
        coefficients = sympy.symbols(f"c:{2 * stages + 1}")
        composed = (q, p)
        for shear, coefficient in zip(cycle([kicked, drifted]), coefficients):
            composed = shear(*composed, coefficient * step_size)
        step = leapfrog.integrate(system(1, Splitting(coefficients)), q, p)
        require_equal(step, composed, f"a step is those {len(coefficients)} shears")


@proof("symplectic", ONE_STEP)
def symplectic() -> None:
    """JᵀΩJ = Ω for the Jacobian J of a step."""
    a, b, c, d = jacobian(leapfrog.integrate(system(), q, p))
    require_equal([transposed(a) * c], [transposed(c) * a], "AᵀC is symmetric")
    require_equal([transposed(b) * d], [transposed(d) * b], "BᵀD is symmetric")
    require_equal([transposed(a) * d - transposed(c) * b], [1], "AᵀD - CᵀB = I")


@proof("involution", SOME_STAGES)
def reversibility() -> None:
    """Ψ∘R∘Ψ = R for any palindrome: with the momentum flipped, a step undoes a step."""
    for stages in STAGES:
        half = sympy.symbols(f"c:{stages + 1}")
        staged = system(1, Splitting((*half, *half[-2::-1])))
        x, y = leapfrog.integrate(staged, q, p)
        require_equal(leapfrog.integrate(staged, x, -y), (q, -p), f"Ψ∘R∘Ψ = R at {stages} stages")


@proof("involution", SOME_LENGTHS)
def involution() -> None:
    """F∘F is the identity."""
    for num_steps in LENGTHS:
        twice = leapfrog.propose(system(num_steps), *leapfrog.propose(system(num_steps), q, p))
        require_equal(twice, (q, p), f"F∘F is the identity at L = {num_steps}")


@proof("involution", ONE_STEP)
def even_energy() -> None:
    """H = U + pᵀWp/2, and H∘R = H."""
    energy = leapfrog.energy(system(), q, p)
    require_equal([energy], [U(q) + sympy.transpose(p) * W * p / 2], "H = U + pᵀWp/2")
    require_equal([leapfrog.energy(system(), *leapfrog.flip(q, p))], [energy], "H∘R = H")


@proof("acceptance", "any d; L = 1")
def energy_error() -> None:
    """The kernel proposes the position of F(z), and judges it by ΔH = H(F(z)) - H(z)."""
    x, y = leapfrog.propose(system(), q, p)
    change = leapfrog.energy(system(), x, y) - leapfrog.energy(system(), q, p)
    require_equal(kernel.attempt(system(), q, p), (x, change), "ΔH = H(F(z)) - H(z)")
