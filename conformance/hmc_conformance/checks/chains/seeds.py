"""Chains must have their own seeds, so one must not repeat the numbers of another."""

import itertools
from collections.abc import Iterable

import numpy as np

from hmc_conformance.causes import CauseId
from hmc_conformance.checks.registry import EValues, Events, History, Passed, chainwise
from hmc_conformance.evalues.likelihood_ratio import bernoulli, capped_exp, rare_event
from hmc_conformance.numerics import norm
from hmc_conformance.trace.driver import DriverRun
from hmc_conformance.trace.observation import Observation
from hmc_reference.arithmetic import Floats

# The null hypothesis is that no one chain or move is likelier than if it came from this many seeds.
_FEWEST_SEEDS = 2**20
# The momenta of this many of a driver's chains are compared.
_MOST_CHAINS = 8
# This many momenta of each chain are used.
_MOST_MOMENTA = 2000
# Two recovered momenta are a near tie if they are within one of these numbers of unit roundoffs.
_ROUNDOFFS_IN_A_TIE = (1, 10, 100, 1000)
# The alternatives move the chance that a near tie is between two chains this far toward 1.
_STRENGTHS = np.array([[0.2], [0.9]])


def repeats(sources: Iterable[list[bytes]]) -> Floats:
    """E-values for whether each outcome of a source is one that an earlier source gave."""
    seen: set[bytes] = set()
    repeated: list[bool] = []
    chances: list[float] = []
    for outcomes in sources:
        if seen:
            repeated += [outcome in seen for outcome in outcomes]
            chances += [len(seen) / _FEWEST_SEEDS] * len(outcomes)
        seen.update(outcomes)
    return rare_event(np.array(repeated, dtype=bool), np.array(chances))


@chainwise("independence", needs="one start")
def seeds(observation: Observation, history: History) -> Events:
    """Calls from one start, with different generators, must differ if they move at all."""
    states = observation.states
    # Chains may be alike by chance if they only repeat the start's numbers, or visit whole ones.
    # A first move may be no more than a change of the start's type, so it does not count.
    later = states[:, 2:]
    new = (later != later.round()) & ~np.isin(later, states[0, 0]) & observation.changed[:, 1:]
    moved = observation.moved.reshape(observation.shape)[:, 1:]
    chains = [chain.tobytes() for chain in states[(new.any(axis=2) & moved).any(axis=1)]]
    distinct = len(set(chains))
    label = "Calls with different generators gave the same chain."
    yield EValues(
        {label: repeats([chain] for chain in chains)},
        hints={label: "fixed-seed"},
        witness={"from": states[0, 0].tolist(), "calls": len(chains), "different chains": distinct},
    )
    if distinct > 1:
        yield Passed(len(observation.moved), "Calls from one start gave different chains.")


@chainwise("independence", needs="driver")
def own_seeds(run: DriverRun, history: History) -> Events:
    """The first round holds two calls, so this also finds a driver that ignores its generator."""
    call = run.driven.call
    calls = [
        [_moves(run, chain) for chain in np.flatnonzero(call == number).tolist()]
        for number in np.unique(call)
    ]
    between_calls = repeats([*itertools.chain(*chains)] for chains in calls)
    within_calls = np.hstack([repeats(chains) for chains in calls])
    pairs = list(itertools.combinations(itertools.islice(run.audits, _MOST_CHAINS), 2))
    by_label: dict[str, Floats] = {}
    hints: dict[str, CauseId] = {}
    kinds: list[tuple[str, CauseId, Floats, bool]] = [
        ("Calls with different generators", "fixed-seed", between_calls, False),
        ("Two chains of one call", "coupled-chains", within_calls, True),
    ]
    for who, cause, repeated, same_call in kinds:
        # Pairs that have a chain in common are dependent, so their e-values are averaged.
        ties = [_shared_momenta(run, i, j) for i, j in pairs if (call[i] == call[j]) == same_call]
        found = {
            f"{who} make the very same moves.": repeated,
            f"{who} draw their momenta from the same random numbers.": np.full(
                (1, 1), np.mean(ties or [1])
            ),
        }
        by_label |= found
        hints |= dict.fromkeys(found, cause)
    yield EValues(by_label, hints=hints)
    if run.moved.any(axis=1).sum() > 1:
        yield Passed(run.moved.size, "Its chains differ, within a call and between calls.")


def _moves(run: DriverRun, chain: int) -> list[bytes]:
    """Both ends of each move, to the last bit."""
    draws = np.flatnonzero(run.moved[chain] & np.isfinite(run.potentials[chain]))
    return [run.draws[chain, draw - 1 : draw + 1].tobytes() for draw in draws]


def _shared_momenta(run: DriverRun, *pair: int) -> float:
    """The e-value for two chains' using the same numbers, even if they use them out of step."""
    tables = [run.audits[chain].observation.transitions for chain in pair]
    count = min(_MOST_MOMENTA, *(table.known.sum() for table in tables))
    z = np.abs([table.start_momentum[table.known][:count] for table in tables])
    roundoff = sum(run.audits[chain].record.precision.roundoff for chain in pair)
    gaps = roundoff * np.array(_ROUNDOFFS_IN_A_TIE)
    # Under a dense mass the noise is known only up to a rotation, which keeps its length.
    return float(np.mean([near_ties(each, gaps, run.rng) for each in (z.reshape(2, -1), norm(z))]))


def near_ties(values: Floats, gaps: Floats, rng: np.random.Generator) -> float:
    """The e-value for near ties' falling between two rows more often than within one.

    If the values are exchangeable, then each tie is two drawn without replacement from the rest.
    """
    shuffled = rng.permutation(values.size)
    order = shuffled[np.argsort(values.ravel()[shuffled], kind="stable")]
    in_first_row = 1 * (order < values.shape[1])
    spacings = np.diff(values.ravel()[order])
    logs = []
    for gap in gaps:
        close = spacings < gap
        # Only the first of a run of ties is taken, so that no value is in two of them.
        ties = np.flatnonzero(close & ~np.append(False, close[:-1]))
        from_first = in_first_row[ties] + in_first_row[ties + 1]
        left = values.size - 2 * np.arange(len(ties))
        left_in_first = values.shape[1] - (np.cumsum(from_first) - from_first)
        chance = 2 * left_in_first * (left - left_in_first) / (left * (left - 1))
        alternative = chance + _STRENGTHS * (1 - chance)
        logs.append(np.log(bernoulli(from_first == 1, alternative, chance, chance)).sum(axis=1))
    return float(capped_exp(np.array(logs)).mean())
