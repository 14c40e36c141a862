"""The one reader of gradient calls, for every claim and for drivers.

It links the calls into one path for each draw, under each splitting that the model allows. If that
fails, it sets aside the calls that lie on no path, and tries again.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hmc_conformance.numerics import Flags
from hmc_conformance.trace import family
from hmc_conformance.trace.chains import Chains
from hmc_conformance.trace.estimate import KernelEstimate, Span
from hmc_conformance.trace.links import Stretches
from hmc_conformance.trace.model import KernelModel
from hmc_conformance.trace.refreshed_paths import refreshed_trajectories
from hmc_conformance.trace.splitting import LEAPFROG
from hmc_conformance.trace.splitting_fit import fitted_splitting
from hmc_conformance.trace.stray_calls import without_stray_calls
from hmc_conformance.trace.trajectories import Trajectories, trajectories
from hmc_conformance.trace.transitions import Transitions, Unreadable, tabulate


def read(chains: Chains, model: KernelModel, earlier: KernelEstimate) -> Transitions | Unreadable:
    """`earlier` is from the rounds before. The table's `estimate` is what this round adds."""
    if not model.is_leapfrog and chains.problem.dimension == 1 and not earlier.is_textbook:
        return Unreadable("in one dimension any three points fit some step", for_good=False)
    calls = Stretches.of(chains)
    table = _one_path_each(chains, calls, model, earlier)
    doubtful = np.full(len(chains.moved), earlier.stray_calls > 0)
    new = KernelEstimate()
    if isinstance(table, Unreadable):
        sifted = without_stray_calls(chains, calls, model, earlier)
        if sifted:
            table = _one_path_each(chains, sifted.calls, model, earlier)
            new = sifted.estimate
            doubtful |= sifted.doubtful
    if isinstance(table, Unreadable):
        return table

    # A path of one point cannot be told from a stray call, unless the chain moves to it. To audit
    # only those would select on the outcome, so none is audited.
    doubtful &= table.length == 1
    is_one_step = chains.problem.num_steps == 1 if model.has_length else not earlier.splittings
    if doubtful.all() and is_one_step and (new.stray_calls or earlier.stray_calls):
        return Unreadable("its paths of one step cannot be told from its other gradient calls")
    if not model.is_leapfrog:
        accepted = Span.of(table.selected[chains.moved] / chains.problem.num_steps)
        new = replace(new, transitions=len(chains.moved), accepted_lengths=accepted)
    table = table.knowing(~doubtful)._replace(estimate=new)
    if unreadable := _cut_short(chains, table, model, earlier, doubtful):
        return unreadable
    return table if model.is_leapfrog else family.completed(chains, table, earlier, doubtful)


def leapfrog_paths(chains: Chains) -> Transitions | Unreadable:
    """At the problem's step size, and of any length."""
    return read(chains, KernelModel(True, True, False, "proposal"), KernelEstimate())


def _one_path_each(
    chains: Chains, calls: Stretches, model: KernelModel, earlier: KernelEstimate
) -> Transitions | Unreadable:
    """The first reading in which each move ends on its path."""
    if calls.counts.sum() < len(chains.moved):
        return Unreadable("it takes fewer gradients than draws")
    proposal = chains.problem.num_steps if model.has_length else None
    for found in filter(None, _readings(chains, calls, model, earlier)):
        table = tabulate(chains, found, proposal)._replace(ending=model.ending or "proposal")
        if not (chains.moved & (table.selected == 0)).any():
            return table
        if model.is_leapfrog:
            return Unreadable("a draw is not a point of its path", table)
    if model.is_leapfrog:
        return Unreadable("its gradient calls do not form one leapfrog path for each draw")
    is_early = not earlier.splittings and earlier.transitions + len(chains.moved) < family.PATIENCE
    reason = "its gradient calls do not form one path of kicks and drifts for each draw"
    return Unreadable(reason, for_good=not is_early)


def _readings(
    chains: Chains, calls: Stretches, model: KernelModel, earlier: KernelEstimate
) -> Iterator[Trajectories | None]:
    """The likeliest first, and of those the quickest."""
    if model.is_leapfrog:
        at_any_step = None if model.has_step_size else LEAPFROG
        yield trajectories(chains, calls, at_any_step, both_ways=model.ending == "tree")
        return
    known = next(iter(earlier.splittings), None)
    branches = earlier.shapes.ending != "proposal"
    if earlier.refreshed_within:
        yield refreshed_trajectories(chains, calls, expected=earlier.misfit.is_tried)
    if earlier.is_textbook:
        yield trajectories(chains, calls, None, both_ways=branches or not known)
    # In one dimension any three points fit some step, so no other step is tried.
    if chains.problem.dimension == 1:
        return
    if known:
        yield trajectories(chains, calls, known, both_ways=branches)
    if known and not branches:
        yield trajectories(chains, calls, known, both_ways=True)
    fitted = fitted_splitting(calls)
    if fitted or not known:
        yield trajectories(chains, calls, fitted or LEAPFROG, both_ways=True)
    if not (known or fitted or earlier.refreshed_within):
        yield refreshed_trajectories(chains, calls)


def _cut_short(
    chains: Chains,
    table: Transitions,
    model: KernelModel,
    earlier: KernelEstimate,
    doubtful: Flags,
) -> Unreadable | None:
    """A sampler may give up a path that it is sure to reject, and the trace then lacks its end.

    So where every accepted path has had one length, a shorter one is not taken for a proposal.
    """
    num_steps = chains.problem.num_steps
    if model.has_length:
        is_short = (table.length < num_steps) & ~table.divergent
        return Unreadable("a path stops short of L steps", table) if is_short.any() else None
    accepted = earlier.accepted_lengths + table.estimate.accepted_lengths
    if model.is_leapfrog or accepted.low < accepted.high:
        return None
    expected = round(num_steps * accepted.high) if np.isfinite(accepted.high) else num_steps
    if not ((table.length < expected) & ~table.divergent & ~doubtful).any():
        return None
    for_good = earlier.transitions >= family.PATIENCE
    return Unreadable("it gives up some paths before their end", table, for_good)
