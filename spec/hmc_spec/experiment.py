"""HMC on a standard normal, with one part replaced. The chapters' counterexamples run on it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hmc_reference import HMC, Gaussian, kernel, leapfrog
from hmc_reference.arithmetic import FLOAT64, Floats
from hmc_reference.leapfrog import System

# An experiment runs this many chains.
CHAINS = 100_000
# Each chain makes this many transitions.
TRANSITIONS = 8


class Outcome(NamedTuple):
    """Every chain's state before and after its last transition."""

    before: Floats
    after: Floats

    def __str__(self) -> str:
        moved = (self.after != self.before).any(axis=-1).mean()
        return f"variance {np.mean(self.after**2):.2f}, moved {moved:.0%}"


def metropolis(energy_error: Floats) -> Floats:
    return np.asarray(kernel.metropolis(energy_error, FLOAT64))


def run(
    step_size: float = 1.2,
    num_steps: int = 1,
    *,
    dimension: int = 1,
    gradient: Callable[[Floats], Floats] | None = None,
    momentum: Callable[[Floats], Floats] = lambda normal: normal,
    propose: Callable[[System, Floats, Floats], tuple[Floats, Floats]] = leapfrog.propose,
    accept: Callable[[Floats], Floats] = metropolis,
) -> Outcome:
    """Chains start at exact draws, so a valid kernel leaves the variance within 0.01 of 1."""
    system = HMC(Gaussian([0] * dimension), step_size, num_steps, digits=None).system
    system = replace(system, gradient=gradient or system.gradient)
    involution = kernel.Involution(propose)
    rng = np.random.default_rng(0)
    q = rng.standard_normal((CHAINS, dimension))
    for _ in range(TRANSITIONS):
        before = q
        p = momentum(rng.standard_normal(q.shape))
        uniform = rng.random(CHAINS)
        q = kernel.transition(
            system, q, p, uniform, involution, lambda error, _: accept(error)
        ).position
    return Outcome(before, q)
