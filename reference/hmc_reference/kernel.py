"""The Metropolis step and its parts. Random draws are arguments, so it can be repeated."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hmc_reference.arithmetic import Arithmetic, Scalar, Vector
from hmc_reference.leapfrog import System, energy, flip, propose

type AcceptRule = Callable[[Scalar, Arithmetic], Scalar]


class Involution(NamedTuple):
    """A map F with F∘F = identity, and log |det DF|. Both take (system, q, p)."""

    map: Callable[[System, Vector, Vector], tuple[Vector, Vector]]
    log_jacobian: Callable[[System, Vector, Vector], Scalar] = lambda system, q, p: 0


TRAJECTORY = Involution(propose)


class Transition(NamedTuple):
    position: Vector
    accepted: Any
    proposal: Vector
    energy_error: Scalar


def refresh(p: Vector, noise: Vector, persistence: Scalar, arithmetic: Arithmetic) -> Vector:
    """cp + √(1 - c²) n keeps N(0, M) if the noise n is drawn from it. c = 0 is a fresh draw."""
    return p * persistence + noise * arithmetic.function("sqrt")(1 - persistence**2)


def metropolis(energy_error: Scalar, arithmetic: Arithmetic) -> Scalar:
    """min(1, exp(-ΔH))."""
    return arithmetic.function("exp")(arithmetic.minimum(-energy_error, arithmetic.number(0)))


def barker(energy_error: Scalar, arithmetic: Arithmetic) -> Scalar:
    """1/(1 + exp(ΔH)), in a form that cannot overflow."""
    forward = metropolis(energy_error, arithmetic)
    back = metropolis(-energy_error, arithmetic)
    return forward / (forward + back)


RULES: dict[str, AcceptRule] = {"metropolis": metropolis, "barker": barker}


def accept_probability(
    energy_error: Scalar, arithmetic: Arithmetic, rule: AcceptRule = metropolis
) -> Scalar:
    """α. Python's min(1, nan) is 1, so a ΔH that is not finite is rejected apart from the rule."""
    is_finite = arithmetic.isfinite(energy_error)
    return arithmetic.where(is_finite, rule(energy_error, arithmetic), arithmetic.number(0))


def attempt(
    system: System, q: Vector, p: Vector, involution: Involution = TRAJECTORY
) -> tuple[Vector, Scalar]:
    """The proposed position, and ΔH = H(F(q, p)) - H(q, p) - log |det DF(q, p)|."""
    position, _, energy_error = _proposal(system, q, p, involution)
    return position, energy_error


def transition(
    system: System,
    q: Vector,
    p: Vector,
    uniform: Scalar,
    involution: Involution = TRAJECTORY,
    rule: AcceptRule = metropolis,
) -> Transition:
    """Move to the position of F(q, p) if uniform < α, strictly, and otherwise stay."""
    return _decide(system, q, p, uniform, involution, rule)[0]


def move(
    system: System,
    q: Vector,
    p: Vector,
    uniform: Scalar,
    involution: Involution = TRAJECTORY,
    rule: AcceptRule = metropolis,
) -> tuple[Vector, Vector]:
    """`transition` for a chain that keeps its momentum: F(q, p) or (q, p), and then the flip.

    So an accepted path carries on in its direction, and a rejected one turns back.
    """
    outcome, momentum = _decide(system, q, p, uniform, involution, rule)
    return flip(outcome.position, _either(outcome.accepted, momentum, p))


def _proposal(
    system: System, q: Vector, p: Vector, involution: Involution
) -> tuple[Vector, Vector, Scalar]:
    start = energy(system, q, p)
    if not np.all(system.arithmetic.isfinite(start)):
        raise ValueError("the energy at the start is not finite")
    position, momentum = involution.map(system, q, p)
    change = energy(system, position, momentum) - start
    return position, momentum, change - involution.log_jacobian(system, q, p)


def _decide(
    system: System, q: Vector, p: Vector, uniform: Scalar, involution: Involution, rule: AcceptRule
) -> tuple[Transition, Vector]:
    """The transition, and the proposal's momentum."""
    proposal, momentum, energy_error = _proposal(system, q, p, involution)
    accepted = uniform < accept_probability(energy_error, system.arithmetic, rule)
    return Transition(_either(accepted, proposal, q), accepted, proposal, energy_error), momentum


def _either(accepted: Any, new: Vector, old: Vector) -> Vector:
    return np.where(np.expand_dims(accepted, -1), new, old)
