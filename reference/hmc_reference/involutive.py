"""The Metropolis-Hastings-Green rule, for any auxiliary variables and any involution."""

from collections.abc import Callable
from typing import NamedTuple

from hmc_reference.arithmetic import Scalar, Vector
from hmc_reference.kernel import AcceptRule, Involution, accept_probability, metropolis
from hmc_reference.leapfrog import System

# This is log g(v | q), given (system, q, v). It may lack a constant that does not depend on q.
type LogAuxiliary = Callable[[System, Vector, Vector], Scalar]


class Proposal(NamedTuple):
    position: Vector
    accept_probability: Scalar


def proposal(
    system: System,
    q: Vector,
    v: Vector,
    log_auxiliary: LogAuxiliary,
    involution: Involution,
    rule: AcceptRule = metropolis,
) -> Proposal:
    """q′ and α = min(1, π(q′) g(v′ | q′) |det DF| / (π(q) g(v | q))), where (q′, v′) = F(q, v)."""
    new_q, new_v = involution.map(system, q, v)
    log_target_ratio = system.potential(q) - system.potential(new_q)
    log_auxiliary_ratio = log_auxiliary(system, new_q, new_v) - log_auxiliary(system, q, v)
    log_ratio = log_target_ratio + log_auxiliary_ratio + involution.log_jacobian(system, q, v)
    return Proposal(new_q, accept_probability(-log_ratio, system.arithmetic, rule))
