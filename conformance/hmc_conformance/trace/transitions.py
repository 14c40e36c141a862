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

# A sampler's own sum for H may be off by this many unit roundoffs, times the size of its terms.
ENERGY_ROUNDING = 16


class Transitions(NamedTuple):
    """One row for each transition. Momenta are whitened, and the end is that of the proposal.

    Where a path does not show its step size, that is NaN, and so are its momenta and energies.
    """

    step_size: Floats
    length: Integers
    # This is the index, along the path, of the step that is proposed.
    proposal: Integers
    # This is the index of the step that became the draw, or 0 if the chain stayed.
    selected: Integers
    start_momentum: Floats
    end_momentum: Floats
    end: Points
    energy_error: Floats
    # This bounds the rounding in the energy error.
    tolerance: Floats
    # This says whether the path left the support or diverged.
    divergent: Flags
    # This is the distance from the draw to the nearest point of the path.
    miss: Floats
    # This holds every step of every path, and each path begins at its row in `first`.
    trajectories: Trajectories
    first: Integers
    # This is None until it is clear how a path gives the draw.
    ending: Ending | None = "proposal"
    # These are given if part of the momentum may be kept from one transition to the next.
    refreshes: Refreshes | None = None
    estimate: KernelEstimate = KernelEstimate()

    @property
    def known(self) -> Flags:
        """Whether the step size is known."""
        return np.asarray(~np.isnan(self.step_size))

    @property
    def censored(self) -> Flags:
        """Whether it may be the path itself, and so its momentum, that hid its step size."""
        chosen = (self.length == 1) & ~self.divergent & (self.ending in ("proposal", "window"))
        return np.asarray(~self.known & ~(chosen & (self.trajectories.splitting.stages == 1)))

    def knowing(self, known: Flags) -> Transitions:
        """Without what was worked out, for the other paths, from a step size that is a guess."""
        if known.all():
            return self
        by_path = np.where(known, 1, np.nan)
        trajectories = self.trajectories
        by_point = by_path[trajectories.transition]
        start = self.start_momentum * by_path[:, None]
        return self._replace(
            step_size=self.step_size * by_path,
            start_momentum=start,
            end_momentum=self.end_momentum * by_path[:, None],
            energy_error=self.energy_error * by_path,
            trajectories=trajectories._replace(
                momentum=trajectories.momentum * by_point[:, None],
                energy_error=np.where(known[trajectories.transition], trajectories.energy_error, 0),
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


def tabulate(
    chains: Chains, trajectories: Trajectories, proposal: int | None = None
) -> Transitions:
    """The proposal is that many steps along each path, or else its last point."""
    first = np.flatnonzero(trajectories.step == 1)
    length = np.diff(first, append=len(trajectories.step))
    last = first + np.minimum(length, proposal or length) - 1
    gap = norm(trajectories.points.position - chains.ends.position.take(trajectories.transition, 0))
    hits = np.flatnonzero(
        (gap <= trajectories.points.error) & chains.moved[trajectories.transition]
    )
    # If two points are that close, the nearer one is written last, and so is kept.
    hits = hits[np.argsort(-gap[hits])]
    selected = np.zeros(len(first), dtype=int)
    selected[trajectories.transition[hits]] = trajectories.step[hits]
    miss = np.minimum.reduceat(gap, first)
    known = np.isfinite(trajectories.step_error)
    # After a last drift, the end of a path is not known unless its step size is.
    if trajectories.splitting.drift_first:
        selected = np.where(known, selected, chains.moved * trajectories.step[last])
        miss = miss * known
    terms = np.abs(chains.starts.potential) + norm(trajectories.start_momentum) ** 2
    rounding = ENERGY_ROUNDING * chains.precision.roundoff * terms
    trajectories = trajectories._replace(
        energy_tolerance=trajectories.energy_tolerance + rounding[trajectories.transition]
    )
    is_hopeless = ~(trajectories.energy_error < HOPELESS_ENERGY)
    return Transitions(
        trajectories.step_size,
        length,
        trajectories.step[last],
        selected,
        trajectories.start_momentum,
        trajectories.momentum.take(last, 0),
        trajectories.points.at(last),
        trajectories.energy_error[last],
        trajectories.energy_tolerance[last],
        np.logical_or.reduceat(is_hopeless, first) | trajectories.left_support,
        miss,
        trajectories,
        first,
    ).knowing(known)
