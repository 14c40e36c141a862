"""Whether the splitting that the trace shows is a palindrome, and what else was read with it."""

from dataclasses import dataclass

import numpy as np

from hmc_conformance.checks.chains.acceptance import BARKER, RuleOdds
from hmc_conformance.checks.chains.innovations import Kept
from hmc_conformance.checks.registry import Events, History, Passed, SufficientStatistics, chainwise
from hmc_conformance.findings import Finding
from hmc_conformance.trace.estimate import KernelEstimate, Span
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.splitting import LEAPFROG

_VOUCHING_MOVES = 2  # draws at the ends of long paths, before those are taken for the real ones
_SAME = 1e-3  # relative difference between two step sizes, which rounding could make
_WIDEST_JITTER = 0.6  # beyond which the two ends say more
_LEAST_SHARE = 0.005  # that is not shown as 0%
_NOTABLE = 0.1  # of the paths. Fewer are hidden by the problems of one step alone.
_ENDINGS = {"tree": "a No-U-Turn tree", "window": "a draw from a window of points"}


@dataclass(frozen=True)
class Read(SufficientStatistics, KernelEstimate):
    shared = True


@chainwise("splitting", needs="trace", bets=False)
def splitting(observation: Observation, history: History) -> Events:
    paths = observation.paths
    news = Read(**vars(paths.estimate)) if paths else Read(len(observation.moved))
    yield news
    if not observation.readable:
        return
    table, seen = observation.transitions, history.of(Read) + news
    if table.refreshes:
        yield Kept(**vars(table.refreshes.products.summed()))
    scheme, shown = table.trajectories.splitting, table.known & observation.moved
    if scheme.is_palindrome:
        yield Passed(int(table.known.sum()), f"It is {_integrator(seen)}.")
    elif shown.any() and seen.shapes.ended_last + seen.shapes.ended_inside >= _VOUCHING_MOVES:
        i = shown.argmax()
        yield Finding(
            f"A step does not read the same backwards. It is {scheme.description}.",
            observation.witness(i, shares=scheme.shares, step_size=table.step_size[i]),
            scheme.asymmetry,
            2 * scheme.error,
            "of the step size",
            hint="lopsided-splitting",
        )


def kernel_read(history: History) -> str | None:
    """In words, from the shared tallies of a run. None unless a trace was read so."""
    if not (seen := history.of(Read)).transitions:
        return None
    usual = [] if seen.splittings[:1] not in ((), (LEAPFROG,)) else [_integrator(seen)]
    ending = _ENDINGS.get(seen.shapes.ending)
    hidden = seen.hidden / seen.transitions
    unseen = f"{hidden:.0%} of its paths too short to audit" if hidden > _NOTABLE else None
    return "; ".join(filter(None, [*usual, *departures(history), ending, unseen]))


def departures(history: History) -> list[str]:
    """From the leapfrog at the problem's settings, with a fresh momentum and Metropolis's rule."""
    seen, kept = history.of(Read), history.of(Kept)
    parts = [scheme.description for scheme in seen.splittings[:1] if scheme != LEAPFROG]
    parts += _step(seen.steps)
    if seen.shapes.ending != "tree" and not seen.usual_length:
        parts.append("one step in a path" if seen.longest.high == 1 else _length(seen.lengths))
    if seen.refreshed_within:
        parts.append("a partial refresh between steps")
    if kept.persists and abs(kept.slope) >= _LEAST_SHARE:
        parts.append(f"{kept.slope:.0%} of the momentum kept")
    if seen.shapes.ending == "proposal" and history.of(RuleOdds).log_odds < 0:
        parts.append(BARKER)
    return parts


def _integrator(seen: KernelEstimate) -> str:
    if seen.splittings:
        return seen.splittings[0].description
    return f"{LEAPFROG.description}, taken to be at the problem's step size"


def _length(lengths: Span) -> str:
    if lengths.low == lengths.high:
        return f"{lengths.low:.2g} times L steps"
    return f"from {lengths.low:.2g} to {lengths.high:.2g} times L steps"


def _step(steps: Span) -> list[str]:
    low, high = steps.low, steps.high
    middle, jitter = (high + low) / 2, (high - low) / (high + low)
    if not np.isfinite(middle) or max(high - 1, 1 - low) < _SAME:
        return []
    if jitter < _SAME:
        return [f"a step of {middle:.3g} times the problem's"]
    if abs(middle - 1) < jitter / 10 < _WIDEST_JITTER / 10:
        return [f"a step jittered by ±{jitter:.0%}"]
    return [f"a step from {low:.2g} to {high:.2g} times the problem's"]
