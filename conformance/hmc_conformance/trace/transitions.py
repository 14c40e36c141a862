"""What every reader makes of a trace: one table of transitions, or the reason why there is none."""

from typing import NamedTuple

import numpy as np

from hmc_conformance.numerics import Flags, Integers, norm
from hmc_conformance.trace.chains import Chains
from hmc_conformance.trace.estimate import KernelEstimate
from hmc_conformance.trace.links import HOPELESS_ENERGY
from hmc_conformance.trace.refreshes import Refreshes
from hmc_conformance.trace.trajectories import Trajectories
from hmc_conformance.trace.whitening import Points
from hmc_reference.arithmetic import Floats
from hmc_spec.claims import Ending

ENERGY_ROUNDING = 16  # unit roundoffs, on the size of the terms in a sampler's own sum for H


class Transitions(NamedTuple):
    """One row for each transition. Momenta are whitened, and the end is that of the proposal.

    Where a path does not show its step size, that is NaN, and so are its momenta and energies.
    """

    step_size: Floats
    length: Integers
    proposal: Integers  # the step that is proposed
    selected: Integers  # the step that became the draw, or 0 if the chain stayed
    start_momentum: Floats
    end_momentum: Floats
    end: Points
    energy_error: Floats
    tolerance: Floats  # of the energy error
    divergent: Flags  # whether the path met a wall or diverged
    miss: Floats  # from the draw to the nearest point of the path
    trajectories: Trajectories  # every step of every path
    first: Integers  # the row of `walk` at which each path begins
    ending: Ending | None = "proposal"  # None until it is clear
    refreshes: Refreshes | None = None  # where part of the momentum may be kept
    estimate: KernelEstimate = KernelEstimate()

    @property
    def known(self) -> Flags:
        """Whether the step size is."""
        return np.asarray(~np.isnan(self.step_size))

    @property
    def censored(self) -> Flags:
        """Whether it may be the path's own course, and so its momentum, that hid its step size."""
        chosen = (self.length == 1) & ~self.divergent & (self.ending in ("proposal", "window"))
        return np.asarray(~self.known & ~(chosen & (self.trajectories.splitting.stages == 1)))

    def knowing(self, known: Flags) -> Transitions:
        """Without what was worked out, for the other paths, from a step size that is a guess."""
        if known.all():
            return self
        by_path, walk = np.where(known, 1, np.nan), self.trajectories
        by_point, start = by_path[walk.transition], self.start_momentum * by_path[:, None]
        return self._replace(
            step_size=self.step_size * by_path,
            start_momentum=start,
            end_momentum=self.end_momentum * by_path[:, None],
            energy_error=self.energy_error * by_path,
            trajectories=walk._replace(
                momentum=walk.momentum * by_point[:, None],
                energy_error=np.where(known[walk.transition], walk.energy_error, 0),
                start_momentum=start,
            ),
        )


class Unreadable(NamedTuple):
    """`paths` is there if the trace has one path for each draw, but not the claimed ones.

    Unless it is `for_good`, too little has been seen, and a later round may yet be read.
    """

    reason: str
    paths: Transitions | None = None
    for_good: bool = True


def tabulate(chains: Chains, walk: Trajectories, proposal: int | None = None) -> Transitions:
    """The proposal is that many steps along each path, or else its last point."""
    first = np.flatnonzero(walk.step == 1)
    length = np.diff(first, append=len(walk.step))
    last = first + np.minimum(length, proposal or length) - 1
    gap = norm(walk.points.position - chains.ends.position.take(walk.transition, 0))
    hits = np.flatnonzero((gap <= walk.points.error) & chains.moved[walk.transition])
    hits = hits[np.argsort(-gap[hits])]  # of two points that close, the nearer is written last
    landing = np.zeros(len(first), dtype=int)
    landing[walk.transition[hits]] = walk.step[hits]
    miss, known = np.minimum.reduceat(gap, first), np.isfinite(walk.step_error)
    if walk.splitting.drift_first:  # without its step size, the end of a path is not known either
        landing, miss = np.where(known, landing, chains.moved * walk.step[last]), miss * known
    terms = np.abs(chains.starts.potential) + norm(walk.start_momentum) ** 2
    rounding = ENERGY_ROUNDING * chains.precision.roundoff * terms
    walk = walk._replace(energy_tolerance=walk.energy_tolerance + rounding[walk.transition])
    return Transitions(
        walk.step_size,
        length,
        walk.step[last],
        landing,
        walk.start_momentum,
        walk.momentum.take(last, 0),
        walk.points.at(last),
        walk.energy_error[last],
        walk.energy_tolerance[last],
        np.logical_or.reduceat(~(walk.energy_error < HOPELESS_ENERGY), first) | walk.stumbled,
        miss,
        walk,
        first,
    ).knowing(known)
