"""From the linked points of a trace to each path's steps, with their momenta and energies."""

from typing import NamedTuple

import numpy as np

from hmc_conformance.numerics import Flags, Integers, norm
from hmc_conformance.trace.chains import Chains
from hmc_conformance.trace.follows import AtAnyStep, AtKnownStep
from hmc_conformance.trace.links import HOPELESS_ENERGY, Links, Stretches, link
from hmc_conformance.trace.refreshes import Refreshes
from hmc_conformance.trace.splitting import LEAPFROG, TracedSplitting
from hmc_conformance.trace.whitening import Points
from hmc_reference.arithmetic import Floats
from hmc_reference.leapfrog import drift, kick

# Most samplers report a divergence at this energy error.
DIVERGENCE = 1000
# A path is taken not to show its step size if that has a larger relative error than this.
_LARGEST_STEP_ERROR = 0.01


class Trajectories(NamedTuple):
    """The end of each step of each path, in the order visited.

    `step` counts from the state, and its sign is the direction relative to the first step's.
    `transition` indexes the flattened (chains, draws). `momentum` is C⁻¹p at the point.
    """

    splitting: TracedSplitting
    points: Points
    transition: Integers
    step: Integers
    momentum: Floats
    energy_error: Floats
    energy_tolerance: Floats
    # The next four have one row for each transition.
    start_momentum: Floats
    # Where a path does not show its step size, this is the problem's, and the relative error in it
    # is infinite.
    step_size: Floats
    step_error: Floats
    # This says whether the path left the support in the middle of a step.
    left_support: Flags
    # These are the refreshes that are made between the steps of a path.
    inner: Refreshes | None = None


class Paths(NamedTuple):
    """Linked rows that are one path for each draw. `kept` are those on paths."""

    rows: Points
    links: Links
    kept: Integers
    # This gives the transition of each row in `kept`.
    transition: Integers
    splitting: TracedSplitting
    step_size: Floats
    step_error: Floats

    @classmethod
    def of(cls, chains: Chains, table: Stretches, links: Links) -> Paths | None:
        """As the leapfrog's, at the problem's step."""
        kept = np.flatnonzero(links.place)
        count = len(chains.moved)
        transition = table.chain[kept] * table.draws + links.draw[kept]
        opened = transition[links.place[kept] == 1]
        if not np.array_equal(opened, np.arange(count)) or links.draw[kept].max() >= table.draws:
            return None
        step_size = np.full(count, chains.problem.step_size)
        return cls(table.rows, links, kept, transition, LEAPFROG, step_size, np.zeros(count))

    def momenta(self, chosen: Flags | slice, *, before: bool) -> tuple[Floats, Floats]:
        """Before the kick and drift into some of `kept`, or after the drift and a closing kick.

        With each comes the error in the move that it would make in one step.
        """
        rows = self.rows
        row = self.kept[chosen]
        transition = self.transition[chosen]
        parent = self.links.parent[row]
        size = self.step_size[transition][:, None]
        into = self.splitting.drift_into(np.abs(self.links.place[row]))
        move = (rows.position.take(row, 0) - rows.position.take(parent, 0)) / into[:, None]
        gradient = rows.gradient.take(parent if before else row, 0)
        error = (rows.error[row] + rows.error[parent]) / np.abs(into)
        if self.step_error.any():
            step_error = np.nan_to_num(self.step_error, posinf=0)[transition]
            relative_error = step_error + self.splitting.error
            error += relative_error * (norm(move) + np.fmax(norm(gradient * size**2), 0))
        coefficient = -self.splitting.opening.kick if before else self.splitting.closing.kick
        if not coefficient:
            return move / size, error
        return kick(move / size, gradient, coefficient * size), error


def trajectories(
    chains: Chains, table: Stretches, splitting: TracedSplitting | None, *, both_ways: bool
) -> Trajectories | None:
    """None unless there is exactly one path for each draw.

    With no splitting it is the leapfrog at the problem's step. Otherwise each path has its own.
    """
    nominal = chains.problem.step_size
    if table.counts.min() < table.draws:
        return None
    for cut in table.cuts(at_moves=not both_ways):
        free = AtAnyStep(cut.rows, splitting) if splitting else None
        follows = free or AtKnownStep(cut.rows, nominal)
        links = link(cut, follows, follows.onward, both_ways=both_ways)
        if paths := Paths.of(chains, cut, links):
            break
    if paths and splitting and free:
        last = paths.kept[np.roll(links.place[paths.kept] == 1, -1)]
        square = free.square[last]
        slack = free.slack[last]
        shown = slack < 2 * _LARGEST_STEP_ERROR * square
        usual = ~shown | (np.abs(square - nominal**2) <= slack)
        paths = paths._replace(
            splitting=splitting,
            step_size=np.where(usual, nominal, np.sqrt(np.abs(square))),
            step_error=np.where(shown, slack / square, np.inf),
        )
    return paths and with_energies(chains, paths)


def with_energies(chains: Chains, paths: Paths) -> Trajectories | None:
    """None if a path stops within a step for no reason."""
    rows, links, kept, transition, splitting, step_size, step_error = paths
    start_momentum, start_error = paths.momenta(links.place[kept] == 1, before=True)
    ends: Flags | slice = slice(None)
    left_support = np.zeros(len(step_size), dtype=bool)
    if splitting.stages > 1 or splitting.drift_first:
        left_support[transition[~np.isfinite(rows.potential[kept])]] = True
        tips = np.bincount(links.parent[kept], minlength=len(rows.error))[kept] == 0
        ends = tips | (links.place[kept] % splitting.stages == 0)
    momentum, error = paths.momenta(ends, before=False)
    here = rows.at(kept[ends])
    place = links.place[kept[ends]]
    transition = transition[ends]
    size = step_size[transition]
    start = chains.starts
    if splitting.drift_first:
        position = drift(here.position, momentum, splitting.closing.drift * size[:, None])
        here = chains.whitening.at(position, chains.precision.roundoff)
        error = 2 * error + here.error
    speed = norm(momentum)
    start_speed = norm(start_momentum)
    start_energy = start.potential + start_speed**2 / 2
    energy_error = here.potential + speed**2 / 2 - start_energy[transition]
    unfinished = place % splitting.stages != 0
    if (unfinished & (energy_error < HOPELESS_ENERGY) & ~left_support[transition]).any():
        return None
    start_slack = start_error * (start_speed / step_size + norm(start.gradient))
    # An unfinished step counts as a whole one.
    steps_taken = (np.abs(place) + splitting.stages - 1) // splitting.stages
    return Trajectories(
        splitting,
        here._replace(error=error),
        transition,
        np.sign(place) * steps_taken,
        np.sign(place)[:, None] * momentum,
        np.where(unfinished, np.nan, energy_error),
        error * (speed / size + norm(here.gradient)) + start_slack[transition],
        start_momentum,
        step_size,
        step_error,
        left_support,
    )
