"""Paths that the sampler might as well have taken, beside the one that it took.

Each replicate has the transition's own step size, and another momentum. Given the past and all the
settings, the real path is then equally likely to be any one of the group. The reference integrates
them all, the real one too, so they are treated alike even if the sampler adds noise on the way.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hmc_conformance.numerics import Flags, Integers, norm, total
from hmc_conformance.problems.starts import starts
from hmc_conformance.trace.links import HOPELESS_ENERGY
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.whitening import Points
from hmc_reference.arithmetic import FLOAT64, Floats
from hmc_reference.leapfrog import System, energy, steps
from hmc_reference.splitting import Splitting

# A group has this many paths, of which the real one is the first.
GROUP_SIZE = 8


class Replicates(NamedTuple):
    """Arrays are whitened, and begin with the axes (group, transitions).

    Those that follow a whole path have an axis for its steps before these, and are 0 past its end.
    """

    start: Points
    momentum: Floats
    end: Points
    energy_errors: Floats
    # This is (q - q₀)·p, which is negative once the path has turned back.
    headings: Floats

    @property
    def divergent(self) -> Flags:
        return np.asarray(~(self.energy_errors < HOPELESS_ENERGY).all(axis=0))


def replicates(observation: Observation, rows: Integers, lengths: Integers) -> Replicates:
    """Of those transitions, whose step size and kept momentum must be known."""
    start = _starts(observation, rows)
    momentum = _momenta(observation, rows)
    system = _system(observation, rows, int(lengths.max(initial=1)))
    first_energy = start.potential + total(momentum**2) / 2
    end = start.position
    errors = np.zeros((system.num_steps, GROUP_SIZE, len(rows)))
    headings = np.zeros_like(errors)
    for step, (q, p) in enumerate(steps(system, start.position, momentum)):
        going = step < lengths
        errors[step] = np.where(going, energy(system, q, p) - first_energy, 0)
        headings[step] = np.where(going, total((q - start.position) * p), 0)
        end = np.where(going[:, None], q, end)
    return Replicates(start, momentum, observation.whitening.at(end, 0), errors, headings)


def _system(observation: Observation, rows: Integers, num_steps: int) -> System:
    """In whitened coordinates, with a step size for each row."""
    problem = observation.problem
    whitening = observation.whitening
    table = observation.transitions
    traced = table.trajectories.splitting

    def potential(position: Floats) -> Floats:
        return np.asarray(problem.potential(whitening.unwhitened(position)))

    def gradient(position: Floats) -> Floats:
        found = whitening.gradient(problem.gradient(whitening.unwhitened(position)))
        if traced.stages > 1 or traced.drift_first:
            # A path that leaves the support within a step must show it in its energy error.
            found = np.where(np.isfinite(potential(position))[..., None], found, np.nan)
        return np.asarray(found)

    coefficients = (0, *traced.coefficients, 0) if traced.drift_first else traced.coefficients
    splitting = _splitting(coefficients)
    step_sizes = table.step_size[rows, None]
    return System(FLOAT64, potential, gradient, lambda p: p, step_sizes, num_steps, splitting)


_splitting = lru_cache(16)(Splitting)


def _starts(observation: Observation, rows: Integers) -> Points:
    """Where a chain begins at an independent start, its replicates begin at others."""
    problem = observation.problem
    chain, draw = np.divmod(rows, observation.shape[1])
    q = np.tile(observation.states[chain, draw], (GROUP_SIZE, 1, 1))
    first = draw == 0
    if observation.kind == "single" and first.any():
        drawn = starts(problem, (GROUP_SIZE - 1) * int(first.sum()), observation.rng)
        q[1:, first] = drawn.reshape(GROUP_SIZE - 1, -1, problem.dimension)
    return observation.whitening.points(q, 0)


def _momenta(observation: Observation, rows: Integers) -> Floats:
    """Where some may have been kept, the replicates are the real one, turned about the kept one.

    They are then exchangeable whatever the persistence is.
    """
    table = observation.transitions
    real = table.start_momentum[rows]
    others = observation.rng.standard_normal((GROUP_SIZE - 1, *real.shape))
    if table.refreshes:
        kept = table.refreshes.kept[rows]
        axis = kept / norm(kept)[:, None]
        along = axis * total(real * axis)[:, None]
        across = others - axis * total(others * axis)[..., None]
        turned = along + np.nan_to_num(across * (norm(real - along) / norm(across))[..., None])
        others = np.where(norm(kept)[:, None] > 0, turned, others)
    return np.concatenate([real[None], others])
