"""Delayed-rejection HMC in two stages (Modi, Barnett and Carpenter 2024).

After a rejection, the same momentum is tried again with shorter steps. Each stage is an involutive
move, and the second counts the first's rejection among its auxiliary variables.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from hmc_reference import involutive, leapfrog
from hmc_reference.arithmetic import Scalar, Vector
from hmc_reference.dynamics import Dynamics, count
from hmc_reference.involutive import Proposal
from hmc_reference.kernel import TRAJECTORY, Involution
from hmc_reference.leapfrog import System
from hmc_reference.splitting import LEAPFROG
from hmc_reference.targets import Target


def log_momentum_density(system: System, q: Vector, p: Vector) -> Scalar:
    """-K(p)."""
    return -system.arithmetic.dot(p, system.velocity(p)) / 2


def first_stage(system: System, q: Vector, p: Vector) -> Proposal:
    """Plain HMC."""
    return involutive.proposal(system, q, p, log_momentum_density, TRAJECTORY)


def log_rejection_density(system: System, q: Vector, p: Vector) -> Scalar:
    """The density of drawing p and then rejecting the first stage is exp(-K(p)) (1 - α₁(q, p))."""
    rejection = 1 - first_stage(system, q, p).accept_probability
    return log_momentum_density(system, q, p) + system.arithmetic.function("log")(rejection)


def second_stage(system: System, q: Vector, p: Vector, reduction: int) -> Proposal:
    """α₂ = min(1, exp(-ΔH) (1 - α₁(F₂(z))) / (1 - α₁(z))). F₂ has `reduction` steps for each one.

    α₁(F₂(z)) is for the move to the ghost point, which the way back would have to reject.
    """
    finer = replace(
        system, step_size=system.step_size / reduction, num_steps=system.num_steps * reduction
    )
    retry = Involution(lambda _, q, p: leapfrog.propose(finer, q, p))
    return involutive.proposal(system, q, p, log_rejection_density, retry)


class DelayedRejectionHMC(Dynamics):
    """Runs in mpmath at `digits` digits, or with `digits=None` in float64, on one point at a time.

    The second stage divides ε by `reduction`, and multiplies L by it.
    """

    def __init__(
        self,
        target: Target,
        step_size: Any,
        num_steps: int,
        mass: Any = None,
        digits: int | None = 50,
        *,
        reduction: int = 2,
        splitting: Any = LEAPFROG,
    ) -> None:
        super().__init__(target, step_size, num_steps, mass, digits, splitting)
        self.reduction = count(reduction, "reduction", 2)

    def stages(self, q: Any, p: Any) -> tuple[Proposal, Proposal]:
        """Both proposals. The second's α is conditional on the rejection of the first."""
        with self._working(q, p) as (q, p):
            self._check_start(q, p)
            return first_stage(self.system, q, p), second_stage(self.system, q, p, self.reduction)

    def transition(self, q: Any, p: Any, first_uniform: Any, second_uniform: Any) -> Vector:
        """The position after one transition, given its momentum and a uniform draw a stage."""
        with self._working(q, p) as (q, p):
            self._check_start(q, p)
            first_uniform = self._uniform(first_uniform)
            second_uniform = self._uniform(second_uniform)
            first = first_stage(self.system, q, p)
            if first_uniform < first.accept_probability:
                return first.position
            second = second_stage(self.system, q, p, self.reduction)
            return second.position if second_uniform < second.accept_probability else q

    def chain(self, start: Any, num_draws: int, rng: np.random.Generator) -> Vector:
        """The `num_draws` states that follow `start`, along a new first axis."""
        with self._working(start) as (q,):
            draws = np.empty((count(num_draws, "number of draws", 0), *q.shape), dtype=q.dtype)
            for i in range(num_draws):
                p = self.momentum(rng.standard_normal(q.shape))
                draws[i] = q = self.transition(q, p, rng.random(), rng.random())
            return draws

    def _check_start(self, q: Vector, p: Vector) -> None:
        if q.ndim > 1 or p.ndim > 1:
            raise ValueError("delayed rejection takes one point at a time, and not a batch")
        if not self.arithmetic.isfinite(leapfrog.energy(self.system, q, p)):
            raise ValueError("the energy at the start is not finite")
