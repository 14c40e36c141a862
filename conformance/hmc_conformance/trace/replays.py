"""Paths that the sampler might as well have taken, beside the one that it took.

Each rival has the transition's own step size, and another momentum. Given the past and all the
settings, the real path is then equally likely to be any one of the group.
"""

from typing import NamedTuple

import numpy as np

from hmc_conformance.numerics import Flags, Integers, norm, total
from hmc_conformance.problems.starts import starts
from hmc_conformance.trace.links import HOPELESS_ENERGY
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.whitening import Points
from hmc_reference.arithmetic import Floats
from hmc_reference.leapfrog import drift, kick

GROUP = 8  # paths, of which the real one is the first


class Replays(NamedTuple):
    """Arrays begin with the axes (group, transitions). Those of a whole path have one for its steps
    before these, and are NaN beyond its end.
    """

    start: Points
    momentum: Floats
    end: Points
    energy_errors: Floats
    headings: Floats  # (q - q₀)·p, which is negative once the path has turned back
    divergent: Flags


def replays(observation: Observation, rows: Integers, lengths: Integers) -> Replays:
    """Of those transitions, whose step size and kept momentum must be known."""
    table, whitening = observation.transitions, observation.whitening
    scheme, size = table.trajectories.splitting, table.step_size[rows, None]
    here = start = _starts(observation, rows)
    p = momentum = _momenta(observation, rows)
    energy, wild = start.potential + total(p * p) / 2, np.zeros((GROUP, len(rows)), dtype=bool)
    errors, headings = np.full((2, lengths.max(initial=1), *wild.shape), np.nan)
    for step in range(lengths.max(initial=0)):
        going = step < lengths
        for index, share in enumerate(scheme.shares):
            time = share * size * going[:, None]
            if index % 2 == scheme.drift_first:
                p = kick(p, here.gradient, time)
            else:
                here = whitening.at(drift(here.position, p, time), 0)
                wild |= ~np.isfinite(here.potential)
        errors[step][:, going] = (here.potential + total(p * p) / 2 - energy)[:, going]
        headings[step][:, going] = total((here.position - start.position) * p)[:, going]
        wild |= going & ~(errors[step] < HOPELESS_ENERGY)
    return Replays(start, momentum, here, errors, headings, wild)


def _starts(observation: Observation, rows: Integers) -> Points:
    """Where a chain begins at an exact draw, its rivals begin at others."""
    problem, (chain, draw) = observation.problem, np.divmod(rows, observation.shape[1])
    q, first = np.tile(observation.states[chain, draw], (GROUP, 1, 1)), draw == 0
    if observation.kind == "single" and first.any():
        drawn = starts(problem, (GROUP - 1) * int(first.sum()), observation.rng)
        q[1:, first] = drawn.reshape(GROUP - 1, -1, problem.dimension)
    return observation.whitening.points(q, 0)


def _momenta(observation: Observation, rows: Integers) -> Floats:
    """Where some may have been kept, the rivals are the real one, turned about the kept one.

    That is fair whatever share was kept.
    """
    table = observation.transitions
    real = table.start_momentum[rows]
    rivals = observation.rng.standard_normal((GROUP - 1, *real.shape))
    if table.refreshes:
        kept = table.refreshes.kept[rows]
        axis = kept / norm(kept)[:, None]
        along = axis * total(real * axis)[:, None]
        across = rivals - axis * total(rivals * axis)[..., None]
        turned = along + np.nan_to_num(across * (norm(real - along) / norm(across))[..., None])
        rivals = np.where(norm(kept)[:, None] > 0, turned, rivals)
    return np.concatenate([real[None], rivals])
