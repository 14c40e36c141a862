"""Read the trace of any member of the HMC family, with nothing declared."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hmc_conformance.numerics import Flags
from hmc_conformance.trace.chains import Chains
from hmc_conformance.trace.estimate import KernelEstimate, Shapes, Span
from hmc_conformance.trace.premises import Misfit, misfit
from hmc_conformance.trace.refreshed_paths import refreshed_walk
from hmc_conformance.trace.refreshes import Refreshes
from hmc_conformance.trace.splitting import LEAPFROG, TracedSplitting
from hmc_conformance.trace.splitting_fit import fitted_scheme
from hmc_conformance.trace.trajectories import Trajectories, walk
from hmc_conformance.trace.transitions import Transitions, Unreadable, tabulate
from hmc_conformance.trace.trees import DIVERGENT, keeps_direction

_PATIENCE = 40  # transitions, among which a path should be long enough to show its splitting
_LONGEST_DOUBT = 300  # transitions, after which it should be clear how a path gives the draw


def any_relative(chains: Chains, seen: KernelEstimate) -> Transitions | Unreadable:
    """The table's `seen` is what this round adds."""
    if len(chains.visited[0]) < len(chains.moved):
        return Unreadable("it takes fewer gradients than draws")
    if chains.problem.dimension == 1 and not _is_usual(seen):
        return Unreadable("in one dimension any three points fit some step", for_good=False)
    for found in filter(None, _walks(chains, seen)):
        table = tabulate(chains, found)
        if not (chains.moved & (table.selected == 0)).any():
            return _in_the_light_of(seen, chains, table)
    early = not seen.splittings and seen.transitions + len(chains.moved) < _PATIENCE
    reason = "its gradient calls do not form one path of kicks and drifts for each draw"
    return Unreadable(reason, for_good=not early)


def _is_usual(seen: KernelEstimate) -> bool:
    return seen.splittings[:1] in ((), (LEAPFROG,)) and seen.usual_step


def _walks(chains: Chains, seen: KernelEstimate) -> Iterator[Trajectories | None]:
    """The likeliest readings first, and of those the quickest."""
    scheme, branches = next(iter(seen.splittings), None), seen.shapes.ending != "proposal"
    if seen.refreshed_within:
        yield refreshed_walk(chains, expected=seen.misfit.is_tried)
    if _is_usual(seen):
        yield walk(chains, both_ways=branches or not scheme)
    for both_ways in dict.fromkeys([branches, True]) if scheme else ():
        yield walk(chains, scheme, both_ways=both_ways)
    if (fitted := fitted_scheme(chains)) or not scheme:
        yield walk(chains, fitted or LEAPFROG, both_ways=True)
    if not (scheme or fitted or seen.refreshed_within):
        yield refreshed_walk(chains)


def _in_the_light_of(
    seen: KernelEstimate, chains: Chains, table: Transitions
) -> Transitions | Unreadable:
    shown = table.known & ((table.length > 1) | (table.trajectories.step_error > 0))
    shown &= table.trajectories.inner is None
    scheme = table.trajectories.splitting
    usual = table.step_size == chains.problem.step_size
    if not _is_confirmed(scheme, seen, table.length[shown & ~usual], usual & shown):
        shown = np.zeros_like(shown)
        table = table.knowing(usual)
    tame = table.length[~table.divergent]
    unusual = shown & ~usual
    if seen.shapes.ending != "tree":
        unusual |= ~table.divergent & (table.length != chains.problem.num_steps)
    news = KernelEstimate(
        len(shown),
        (scheme,) if shown.any() and not seen.splittings else (),
        _shapes(chains, table) if shown.any() or seen.splittings or table.known.all() else Shapes(),
        Span.of(table.step_size[shown] / chains.problem.step_size),
        Span.of(tame / chains.problem.num_steps),
        Span.of(1.0 * tame),
        int(unusual.sum()),
        0 if table.trajectories.inner is None else len(shown),
    )
    now = seen + news
    ending = now.shapes.ending
    if ending == "foreign" or (ending == "undecided" and seen.transitions > _LONGEST_DOUBT):
        return Unreadable("its paths are neither proposals, windows nor trees")
    # Only earlier rounds may say that trees or windows are to be judged.
    sure = ending == seen.shapes.ending
    table = table._replace(ending=ending if sure and ending != "undecided" else None, estimate=news)
    if ending != "proposal":
        return table
    # Where the length is the sampler's own choice, a path of one step may have a step of its own.
    if now.splittings and not now.usual_length:
        table = table.knowing(shown)
    table = table._replace(estimate=replace(news, hidden=int((~table.known).sum())))
    # A transition inherits the end's momentum after a move, and after a stay the start's, flipped.
    start = table.start_momentum
    kept = chains.previous(np.where(chains.moved[:, None], table.end_momentum, -start))
    refreshes = Refreshes(start, kept, chains.starts.gradient)
    table = table._replace(refreshes=refreshes)
    return _if_plausible(seen, chains, table, assumed=not now.splittings)


def _is_confirmed(
    scheme: TracedSplitting, seen: KernelEstimate, odd_lengths: Flags, at_usual_step: Flags
) -> bool:
    """Two points of the leapfrog could be one step of a two-stage splitting, at another step."""
    return bool(
        seen.splittings or scheme != LEAPFROG or at_usual_step.any() or (odd_lengths > 2).any()
    )


def _if_plausible(
    seen: KernelEstimate, chains: Chains, table: Transitions, *, assumed: bool
) -> Transitions | Unreadable:
    """See `premises`. The step is `assumed` if no path has shown it."""
    assert table.refreshes
    step = chains.problem.step_size
    rows = table.refreshes.at(table.refreshes.known & ~chains.previous(~chains.moved))
    if assumed:
        reason = "its paths do not show their step size, and do not fit the problem's"
        if chains.problem.dimension < 3 and not seen.misfit.is_tried:
            return Unreadable(reason, for_good=False)
        own = misfit(rows, step) + (
            misfit(table.trajectories.inner, step).of_shape
            if table.trajectories.inner
            else Misfit()
        )
    elif rows.products.summed().persists and not table.censored.any():
        reason = "the share of the momentum that it keeps varies"
        own = misfit(rows.at(rows.products.count > 0), step).of_spread
    else:
        return table
    table = table._replace(estimate=replace(table.estimate, misfit=own))
    if own.implausible or (own + seen.misfit).implausible:
        return Unreadable(reason, table)
    # Another force or mass looks like a refresh too, until it is seen to follow the gradient.
    if table.trajectories.inner and seen.refreshed_within < _PATIENCE:
        return Unreadable(reason, table, for_good=False)
    return table


def _shapes(chains: Chains, table: Transitions) -> Shapes:
    step, first, length = table.trajectories.step, table.first, table.length
    several, last = length > 1, table.selected == table.proposal
    turns, doubles = np.zeros_like(length), np.ones_like(several)
    if (step < 0).any():
        turning = (np.diff(np.sign(step), prepend=1) != 0) & (step != 1)
        turns = np.add.reduceat(turning, first, dtype=int)
        doubles = np.logical_and.reduceat(keeps_direction(table), first)
    # Only a divergence stops a tree between the two leaves of a pair.
    calm = np.logical_and.reduceat(np.abs(table.trajectories.energy_error) < DIVERGENT, first)
    odd = ~doubles | (calm & table.known & ~table.divergent & (length % 2 == 0))
    kinds = turns > 0, turns > 1, odd, (length > 2) & (turns > 0), several & (turns == 0)
    ends = chains.moved & several & last, chains.moved & several & ~last
    return Shapes(*(int(kind.sum()) for kind in (*kinds, *ends)))
