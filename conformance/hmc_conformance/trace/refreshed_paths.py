"""Leapfrog paths whose momentum is refreshed in part between steps, as MALT's are.

No point then predicts the next, so paths are cut from the trace by counting, and their step is
taken to be the problem's: see `premises`.
"""

import numpy as np

from hmc_conformance.numerics import Flags, Integers, norm, total
from hmc_conformance.trace.chains import Chains
from hmc_conformance.trace.links import HOPELESS_ENERGY, Stretches, link
from hmc_conformance.trace.refreshes import Refreshes
from hmc_conformance.trace.trajectories import Paths, Trajectories, with_energies
from hmc_reference.arithmetic import Floats

# A real refresh adds noise of at least this fraction of the momentum's size.
_LEAST_NOISE = 1e-3
# By chance, up to this fraction of the refreshes may add less.
_MOST_WITHOUT_NOISE = 0.1


def refreshed_trajectories(
    chains: Chains, table: Stretches, *, expected: bool = False
) -> Trajectories | None:
    """Each path has the same number of steps, unless its gradient is no longer finite.

    A move is to the last of them. Unless such paths are `expected`, these must show their noise.
    """
    steps = int(np.ceil(table.counts.max() / table.draws))
    finite = np.isfinite(total(table.rows.gradient))
    if not finite.all():
        steps = max(steps, chains.problem.num_steps)

    def follows(row: Integers, end: Integers, _: Integers, place: Integers, fresh: Flags) -> Flags:
        return np.asarray(fresh & (place[end] < steps) & finite[end])

    paths = Paths.of(chains, table, link(table, follows, both_ways=False))
    if not (paths and (found := with_energies(chains, paths))):
        return None
    last = np.roll(found.step == 1, -1)
    ends = found.points.at(last)
    whole = found.step[last] == steps
    is_draw = norm(ends.position - chains.ends.position) <= ends.error
    if (~whole & np.isfinite(total(ends.gradient))).any() or (chains.moved & ~is_draw).any():
        return None
    later = np.flatnonzero(found.step > 1)
    momentum, _ = paths.momenta(found.step > 1, before=True)
    inner = Refreshes(momentum, found.momentum[later - 1], found.points.gradient[later - 1])
    # The accept step sums the errors of the steps, and leaves out what the refreshes changed.
    refresh_energy = np.zeros(len(found.step))
    tolerance = 2 * found.energy_tolerance
    refresh_energy[later] = (norm(inner.momentum) ** 2 - norm(inner.kept) ** 2) / 2
    for step in range(2, steps + 1):
        rows = np.flatnonzero(found.step == step)
        refresh_energy[rows] += refresh_energy[rows - 1]
        tolerance[rows] += tolerance[rows - 1]
    energy_error = found.energy_error - refresh_energy
    inner = inner.at(energy_error[later - 1] < HOPELESS_ENERGY)
    if not (expected or _is_noisy(inner)):
        return None
    return found._replace(energy_error=energy_error, energy_tolerance=tolerance, inner=inner)


def _is_noisy(inner: Refreshes) -> bool:
    """A momentum that is only rescaled and turned towards the gradient has not been refreshed."""
    if not len(inner.kept) or inner.kept.shape[1] < 3:
        return True
    rest = _across(_across(inner.momentum, inner.kept), _across(inner.gradient, inner.kept))
    return bool(np.mean(norm(rest) < _LEAST_NOISE * norm(inner.momentum)) < _MOST_WITHOUT_NOISE)


def _across(vectors: Floats, others: Floats) -> Floats:
    return vectors - others * (total(vectors * others) / total(others * others))[:, None]
