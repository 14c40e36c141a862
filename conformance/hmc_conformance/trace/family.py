"""What the paths of a sampler that declares no kernel show: their ending, and their refreshes."""

from dataclasses import replace

import numpy as np

from hmc_conformance.numerics import Flags
from hmc_conformance.trace.chains import Chains
from hmc_conformance.trace.estimate import KernelEstimate, Shapes, Span
from hmc_conformance.trace.premises import misfit
from hmc_conformance.trace.refreshes import Refreshes
from hmc_conformance.trace.splitting import LEAPFROG
from hmc_conformance.trace.transitions import Transitions, Unreadable
from hmc_conformance.trace.trees import DIVERGENT, keeps_direction

# Within this many transitions, some path should be long enough to show its splitting.
PATIENCE = 40
# Within this many, it should be clear how a path gives the draw.
_LONGEST_UNDECIDED = 300


def completed(
    chains: Chains, table: Transitions, earlier: KernelEstimate, doubtful: Flags
) -> Transitions | Unreadable:
    """`doubtful` paths may be stray calls, and so show nothing of the kernel."""
    problem = chains.problem
    splitting = table.trajectories.splitting
    shown = table.known & ((table.length > 1) | (table.trajectories.step_error > 0))
    shown &= table.trajectories.inner is None
    usual = table.step_size == problem.step_size
    # Two points of the leapfrog could be one step of a two-stage splitting, at another step size.
    is_unambiguous = (shown & (usual | (table.length > 2))).any()
    if not (earlier.splittings or splitting != LEAPFROG or is_unambiguous):
        shown = np.zeros_like(shown)
        table = table.knowing(usual)

    is_whole = ~table.divergent & ~doubtful
    unusual = shown & ~usual
    if earlier.shapes.ending != "tree":
        unusual |= is_whole & (table.length != problem.num_steps)
    has_shapes = shown.any() or earlier.splittings or (table.known | doubtful).all()
    new = replace(
        table.estimate,
        splittings=(splitting,) if shown.any() and not earlier.splittings else (),
        shapes=_shapes(chains, table) if has_shapes else Shapes(),
        steps=Span.of(table.step_size[shown] / problem.step_size),
        lengths=Span.of(table.length[is_whole] / problem.num_steps),
        longest=Span.of(1.0 * table.length[is_whole]),
        unusual=int(unusual.sum()),
        refreshed_within=0 if table.trajectories.inner is None else len(shown),
    )
    now = earlier + new
    ending = now.shapes.ending
    if ending == "foreign" or (ending == "undecided" and earlier.transitions > _LONGEST_UNDECIDED):
        return Unreadable("its paths are neither proposals, windows nor trees")
    # Only earlier rounds may say that trees or windows are to be judged.
    is_sure = ending == earlier.shapes.ending
    table = table._replace(ending=ending if is_sure and ending != "undecided" else None)
    if ending != "proposal":
        return table._replace(estimate=new)

    # Where the length is the sampler's own choice, a path of one step may have a step of its own.
    if now.splittings and not now.usual_length:
        table = table.knowing(shown)
    # A transition inherits the end's momentum after a move, and after a stay the start's, flipped.
    start = table.start_momentum
    kept = chains.previous(np.where(chains.moved[:, None], table.end_momentum, -start))
    table = table._replace(
        estimate=replace(new, hidden=int((~table.known).sum())),
        refreshes=Refreshes(start, kept, chains.starts.gradient),
    )
    return _if_plausible(earlier, chains, table, assumed=not now.splittings)


def _if_plausible(
    earlier: KernelEstimate, chains: Chains, table: Transitions, *, assumed: bool
) -> Transitions | Unreadable:
    """See `premises`. The step is `assumed` if no path has shown it."""
    assert table.refreshes
    step = chains.problem.step_size
    every_row = table.refreshes.at(table.refreshes.known)
    # Where momentum is kept, a wrong flip after a rejection must not pass for a false premise.
    rows = table.refreshes.at(table.refreshes.known & ~chains.previous(~chains.moved))
    if assumed:
        reason = "its paths do not show their step size, and do not fit the problem's"
        if chains.problem.dimension < 3 and not earlier.misfit.is_tried:
            return Unreadable(reason, for_good=False)
        own = misfit(rows if rows.products.summed().persists else every_row, step)
        if table.trajectories.inner:
            own += misfit(table.trajectories.inner, step).of_shape
    elif rows.products.summed().persists and not table.censored.any():
        reason = "the persistence of its momentum varies"
        own = misfit(rows.at(rows.products.count > 0), step).of_spread
    else:
        return table
    table = table._replace(estimate=replace(table.estimate, misfit=own))
    if own.implausible or (own + earlier.misfit).implausible:
        return Unreadable(reason, table)
    # Another force or mass looks like a refresh too, until it is seen to follow the gradient.
    if table.trajectories.inner and earlier.refreshed_within < PATIENCE:
        return Unreadable(reason, table, for_good=False)
    return table


def _shapes(chains: Chains, table: Transitions) -> Shapes:
    step = table.trajectories.step
    several = table.length > 1
    is_last = table.selected == table.proposal
    turns = np.zeros_like(table.length)
    doubles = np.ones_like(several)
    if (step < 0).any():
        turning = (np.diff(np.sign(step), prepend=1) != 0) & (step != 1)
        turns = np.add.reduceat(turning, table.first, dtype=int)
        doubles = np.logical_and.reduceat(keeps_direction(table), table.first)
    # Only a divergence stops a tree between the two leaves of a pair.
    is_small_error = np.abs(table.trajectories.energy_error) < DIVERGENT
    is_stable = (
        np.logical_and.reduceat(is_small_error, table.first) & table.known & ~table.divergent
    )
    paths = {
        "turned": turns > 0,
        "turned_twice": turns > 1,
        "not_doubling": ~doubles | (is_stable & (table.length % 2 == 0)),
        "long_turned": (table.length > 2) & (turns > 0),
        "straight": several & (turns == 0),
        "ended_last": chains.moved & several & is_last,
        "ended_inside": chains.moved & several & ~is_last,
    }
    return Shapes(**{kind: int(chosen.sum()) for kind, chosen in paths.items()})
