"""A reader for each kind of trajectory that a claim can name."""

from collections.abc import Callable

from hmc_conformance.trace.chains import Chains
from hmc_conformance.trace.estimate import KernelEstimate
from hmc_conformance.trace.relatives import any_relative
from hmc_conformance.trace.splitting import LEAPFROG, TracedSplitting
from hmc_conformance.trace.trajectories import walk
from hmc_conformance.trace.transitions import Transitions, Unreadable, tabulate
from hmc_spec.claims import Trajectory

Reader = Callable[[Chains, KernelEstimate], Transitions | Unreadable]


def leapfrog_paths(
    chains: Chains,
    scheme: TracedSplitting | None = None,
    *,
    both_ways: bool,
    probes: bool,
    proposal: int | None = None,
) -> Transitions | Unreadable:
    """One path for each draw, on which each move ends. See `walk` for the scheme."""
    found = walk(chains, scheme, both_ways=both_ways, probes=probes)
    if found is None:
        return Unreadable("its gradient calls do not form one leapfrog path for each draw")
    table = tabulate(chains, found, proposal)._replace(ending="tree" if both_ways else "proposal")
    if (chains.moved & (table.selected == 0)).any():
        return Unreadable("a draw is not a point of its path", table)
    return table


def fixed_length(chains: Chains, _: KernelEstimate) -> Transitions | Unreadable:
    """Each path is whole, or had a reason to stop."""
    steps = chains.problem.num_steps
    table = leapfrog_paths(chains, both_ways=False, probes=steps > 1, proposal=steps)
    if isinstance(table, Transitions) and ((table.length < steps) & ~table.divergent).any():
        return Unreadable("a path stops short of L steps", table)
    return table


def _leapfrog(*, jittered: bool, both_ways: bool) -> Reader:
    scheme = LEAPFROG if jittered else None
    return lambda chains, _: leapfrog_paths(chains, scheme, both_ways=both_ways, probes=False)


READERS: dict[Trajectory, Reader] = {
    "fixed": fixed_length,
    "path": _leapfrog(jittered=False, both_ways=False),
    "jittered path": _leapfrog(jittered=True, both_ways=False),
    "tree": _leapfrog(jittered=False, both_ways=True),
    "jittered tree": _leapfrog(jittered=True, both_ways=True),
    "any": any_relative,
}
