"""A driver's chains must stay in the support, and share no random numbers."""

import itertools

import numpy as np

from hmc_conformance.checks.registry import Events, History, Passed, chainwise
from hmc_conformance.findings import Finding
from hmc_conformance.numerics import norm, plain
from hmc_conformance.trace.driver import DriverRun
from hmc_reference.arithmetic import Floats

_SHARED_MOVES = 4  # with both ends the same to the last bit
_MOST_PAIRED = 8  # chains whose momenta are compared
_MOST_MOMENTA = 2000  # and of each
_ROUNDINGS = 1000  # within which two recovered momenta are one number
_DEVIATIONS = 8  # by Hoeffding's inequality, chance gets this far once in 10¹³ tries


@chainwise("stationarity", needs="driver", bets=False)
def finite_draws(run: DriverRun, history: History) -> Events:
    """At a wall, rounding alone can carry a draw outside, so that is left to the audit."""
    stray = (
        ~np.isfinite(run.draws).all(axis=2) if run.problem.wall else ~np.isfinite(run.potentials)
    )
    for chain, draw in np.argwhere(stray & run.moved)[:1].tolist():
        witness = {"chain": chain + 1, "draw": draw + 1, "to": plain(run.draws[chain, draw])}
        yield Finding("A draw lies where the target has no density.", witness)


@chainwise("independence", needs="driver", bets=False)
def own_seeds(run: DriverRun, history: History) -> Events:
    """The first round holds two calls, so this also finds a driver that ignores its generator."""
    makers: dict[bytes, set[int]] = {}
    for chain, draw in np.argwhere(run.moved & np.isfinite(run.potentials)).tolist():
        makers.setdefault(run.draws[chain, draw - 1 : draw + 1].tobytes(), set()).add(chain)
    shared = [chains for chains in makers.values() if len(chains) > 1]
    if len(shared) >= _SHARED_MOVES:
        yield _shared(run, sorted(shared[0])[:2], "make the very same moves")
        return
    momenta = {
        chain: np.abs(table.start_momentum[table.known][:_MOST_MOMENTA])
        for chain, audit in itertools.islice(run.audits.items(), _MOST_PAIRED)
        for table in [audit.observation.transitions]
    }
    for pair in itertools.combinations(momenta, 2):
        count = min(len(momenta[chain]) for chain in pair)
        z = np.array([momenta[chain][:count] for chain in pair])
        gap = _ROUNDINGS * sum(run.audits[chain].record.precision.roundoff for chain in pair)
        # Under a dense mass the noise is known only up to a rotation, which keeps its length.
        if any(_coincide(values, gap, run.rng) for values in (z.reshape(2, -1), norm(z))):
            yield _shared(run, list(pair), "draw their momenta from the same random numbers")
            return
    if run.moved.any(axis=1).sum() > 1:
        yield Passed(run.moved.size, "Its chains differ, within a call and between calls.")


def _coincide(values: Floats, widest_gap: float, rng: np.random.Generator) -> bool:
    """Whether near ties fall between the two rows. Chance puts as many within them."""
    shuffled = rng.permutation(values.size)
    order = shuffled[np.argsort(values.ravel()[shuffled], kind="stable")]
    between, gaps = np.diff(order // values.shape[1]) != 0, np.diff(values.ravel()[order])
    for ties in (gaps < widest_gap / 10**power for power in range(4)):
        if 2 * between[ties].sum() - ties.sum() > _DEVIATIONS * ties.sum() ** 0.5:
            return True
    return False


def _shared(run: DriverRun, chains: list[int], what: str) -> Finding:
    calls, chains_of_call = run.driven.call[chains].tolist(), run.driven.call == 0
    if calls[0] != calls[1]:
        return Finding(f"Calls with different generators {what}.", {"calls": 2}, hint="fixed-seed")
    numbers = [int(chain % chains_of_call.sum()) + 1 for chain in chains]
    return Finding(f"Two chains of one call {what}.", {"chains": numbers}, hint="coupled-chains")
