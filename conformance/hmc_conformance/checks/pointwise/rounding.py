"""How far rounding can move a leapfrog path: each step's errors, carried by the path's Jacobian.

The bounds are first order, and in units of the unit roundoff.

Let u be that unit. With W = M⁻¹, M = CCᵀ, S = |C||Cᵀ|, g = ∇U, A its Jacobian and σ the target's
spread, step k can add these errors, in units of u:

    v = |Wp| + (ε/2)|Wg|
    a = |C⁻ᵀ||Cᵀ|(|q| + σ) + ε|W|Sv                 in q
    b = S(v + |q|/2ε) + (ε/2)(|g| + |A|a)           in p

They cover explicit inverses, Cholesky solves, whitened coordinates, and the velocity and Störmer
forms. The Jacobian of the rest of the path carries each w = (a, b) to the end:

    Φ(z)       B = u Σ |J(k→L)| w(k)
    F(F(z))    2u Σ |J(0→k)⁻¹| w(k)
    ΔH         |∇H|·B, plus the rounding in U and K at both ends

An α is taken to have the coarsest dtype that any of the adapter's functions returns.
"""

from typing import NamedTuple

import numpy as np

from hmc_conformance.checks.pointwise.sensitivity import Sensitivity
from hmc_reference.arithmetic import Floats

# A tolerance is this many times its first-order bound.
SAFETY = 8


class Conditioning(NamedTuple):
    # These bound the errors in each coordinate of Φ(z), in each coordinate of F(F(z)), and in ΔH.
    forward: Floats
    round_trip: Floats
    energy: float
    # This is |∇H| at the start.
    slope: Floats


def conditioning(path: Sensitivity) -> Conditioning:
    problem = path.problem
    q = path.q
    p = path.p
    gradient = path.gradient
    step = problem.step_size
    inverse_mass = problem.inverse_mass
    # A sampler may solve with the Cholesky factor, or work in the coordinates that it whitens.
    root = abs(problem.root)
    speed = abs(p @ inverse_mass) + step / 2 * abs(gradient @ inverse_mass)
    momentum = speed @ root @ root.T
    # The target's own arithmetic rounds at its length scale, even where q is nearly zero.
    whitened = (abs(q) + path.length) @ root @ abs(problem.inverse_root)
    q_error = whitened + step * momentum @ abs(inverse_mass)
    force_error = abs(gradient) + path.in_force(q_error)
    # Störmer's form keeps no momentum, but recovers it from the difference of two positions.
    p_error = momentum + abs(q) / (2 * step) @ root @ root.T + step / 2 * force_error
    errors = np.hstack([q_error, p_error])

    forward = path.at_end(errors)
    slopes = np.hstack([abs(gradient), speed])
    terms = abs(gradient) * q_error + speed * momentum + 1
    energy_error = abs(problem.potential(q[[0, -1]])).sum() + terms[[0, -1]].sum()
    return Conditioning(
        forward=forward,
        round_trip=2 * path.at_start(errors),
        energy=float(slopes[-1] @ forward + energy_error),
        slope=slopes[0],
    )
