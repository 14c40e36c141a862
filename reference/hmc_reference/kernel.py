"""The Metropolis step. It takes its random draws as arguments, so any transition replays."""

from typing import Any, NamedTuple

import numpy as np

from hmc_reference.arithmetic import Arithmetic, Scalar, Vector
from hmc_reference.leapfrog import System, energy, propose


class Transition(NamedTuple):
    position: Vector
    accepted: Any
    proposal: Vector
    energy_error: Scalar


def log_accept_probability(energy_error: Scalar, arithmetic: Arithmetic) -> Scalar:
    """log α = min(0, -ΔH). Python's min(0, nan) is 0, so a non-finite ΔH is rejected first."""
    metropolis = arithmetic.minimum(-energy_error, arithmetic.number(0))
    return arithmetic.where(arithmetic.isfinite(energy_error), metropolis, -arithmetic.infinity)


def accept_probability(energy_error: Scalar, arithmetic: Arithmetic) -> Scalar:
    return arithmetic.function("exp")(log_accept_probability(energy_error, arithmetic))


def attempt(system: System, q: Vector, p: Vector) -> tuple[Vector, Scalar]:
    """The proposed position, and ΔH = H(F(q, p)) - H(q, p)."""
    start = energy(system, q, p)
    if not np.all(system.arithmetic.isfinite(start)):
        raise ValueError("the energy at the start is not finite")
    proposal = propose(system, q, p)
    return proposal[0], energy(system, *proposal) - start


def transition(system: System, q: Vector, p: Vector, uniform: Scalar) -> Transition:
    """Move to F(q, p) if uniform < α, strictly, and otherwise stay."""
    proposal, energy_error = attempt(system, q, p)
    accepted = uniform < accept_probability(energy_error, system.arithmetic)
    position = np.where(np.expand_dims(accepted, -1), proposal, q)
    return Transition(position, accepted, proposal, energy_error)
