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

DIVERGENCE = 1000  # the energy error at which most samplers report a divergence
_VAGUEST = 0.01  # relative error of a step size, beyond which the path is taken not to show it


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
    # One row for each transition.
    start_momentum: Floats
    step_size: Floats  # the problem's, where the path does not show another
    step_error: Floats  # relative; infinite where the path does not show its step
    stumbled: Flags  # whether the path met a wall within a step
    inner: Refreshes | None = None  # those between the steps of a path


class Paths(NamedTuple):
    """Linked rows that are one path for each draw. `kept` are those on paths."""

    rows: Points
    links: Links
    kept: Integers
    transition: Integers  # of each of `kept`
    splitting: TracedSplitting
    step_size: Floats
    step_error: Floats

    @classmethod
    def of(cls, chains: Chains, table: Stretches, links: Links) -> Paths | None:
        """As the leapfrog's, at the problem's step."""
        kept, count = np.flatnonzero(links.place), len(chains.moved)
        transition = table.chain[kept] * table.draws + links.draw[kept]
        opened = transition[links.place[kept] == 1]
        if not np.array_equal(opened, np.arange(count)) or links.draw[kept].max() >= table.draws:
            return None
        steps = np.full(count, chains.problem.step_size), np.zeros(count)
        return cls(table.rows, links, kept, transition, LEAPFROG, *steps)

    def momenta(self, chosen: Flags | slice, *, before: bool) -> tuple[Floats, Floats]:
        """Before the kick and drift into some of `kept`, or after the drift and a closing kick.

        With each comes the error in the move that it would make in one step.
        """
        rows, at, of = self.rows, self.kept[chosen], self.transition[chosen]
        parent, size = self.links.parent[at], self.step_size[of][:, None]
        into = self.splitting.drift_into(np.abs(self.links.place[at]))
        move = (rows.position.take(at, 0) - rows.position.take(parent, 0)) / into[:, None]
        gradient = rows.gradient.take(parent if before else at, 0)
        error = (rows.error[at] + rows.error[parent]) / np.abs(into)
        if self.step_error.any():
            doubt = np.nan_to_num(self.step_error, posinf=0)[of] + self.splitting.error
            error += doubt * (norm(move) + np.fmax(norm(gradient * size**2), 0))
        share = -self.splitting.opening.kick if before else self.splitting.closing.kick
        return kick(move / size, gradient, share * size) if share else move / size, error


def trajectories(
    chains: Chains, table: Stretches, scheme: TracedSplitting | None, *, both_ways: bool
) -> Trajectories | None:
    """None unless there is exactly one path for each draw.

    With no scheme it is the leapfrog at the problem's step. With one, each path has its own step.
    """
    nominal = chains.problem.step_size
    if table.counts.min() < table.draws:
        return None
    for cut in table.cuts(at_moves=not both_ways):
        free = AtAnyStep(cut.rows, scheme) if scheme else None
        follows = free or AtKnownStep(cut.rows, nominal)
        links = link(cut, follows, follows.onward, both_ways=both_ways)
        if paths := Paths.of(chains, cut, links):
            break
    if paths and scheme and free:
        last = paths.kept[np.roll(links.place[paths.kept] == 1, -1)]
        square, slack = free.square[last], free.slack[last]
        shown = slack < 2 * _VAGUEST * square
        usual = ~shown | (np.abs(square - nominal**2) <= slack)
        paths = paths._replace(
            splitting=scheme,
            step_size=np.where(usual, nominal, np.sqrt(np.abs(square))),
            step_error=np.where(shown, slack / square, np.inf),
        )
    return paths and with_energies(chains, paths)


def with_energies(chains: Chains, paths: Paths) -> Trajectories | None:
    """None if a path stops within a step for no reason."""
    rows, links, kept, transition, scheme, step_size, step_error = paths
    start_momentum, start_error = paths.momenta(links.place[kept] == 1, before=True)
    ends: Flags | slice = slice(None)
    stumbled = np.zeros(len(step_size), dtype=bool)
    if scheme.stages > 1 or scheme.drift_first:
        stumbled[transition[~np.isfinite(rows.potential[kept])]] = True
        tips = np.bincount(links.parent[kept], minlength=len(rows.error))[kept] == 0
        ends = tips | (links.place[kept] % scheme.stages == 0)
    momentum, error = paths.momenta(ends, before=False)
    here, place, transition = rows.at(kept[ends]), links.place[kept[ends]], transition[ends]
    size, start = step_size[transition], chains.starts
    if scheme.drift_first:
        position = drift(here.position, momentum, scheme.closing.drift * size[:, None])
        here = chains.whitening.at(position, chains.precision.roundoff)
        error = 2 * error + here.error
    speed, start_speed = norm(momentum), norm(start_momentum)
    climb = here.potential + speed**2 / 2 - (start.potential + start_speed**2 / 2)[transition]
    unfinished = place % scheme.stages != 0
    if (unfinished & (climb < HOPELESS_ENERGY) & ~stumbled[transition]).any():
        return None
    start_slack = start_error * (start_speed / step_size + norm(start.gradient))
    return Trajectories(
        scheme,
        here._replace(error=error),
        transition,
        np.sign(place) * -(-np.abs(place) // scheme.stages),
        np.sign(place)[:, None] * momentum,
        np.where(unfinished, np.nan, climb),
        error * (speed / size + norm(here.gradient)) + start_slack[transition],
        start_momentum,
        step_size,
        step_error,
        stumbled,
    )
