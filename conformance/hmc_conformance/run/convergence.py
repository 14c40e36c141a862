"""`convergence`: whether a driver's draws on a user's problem can be trusted.

The diagnostics are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). The limit on
R-hat is wider than theirs, since only what is clearly bad should withhold a pass.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from hmc_conformance.findings import Basis, Finding
from hmc_conformance.run.warmed import diverged
from hmc_conformance.schema import Convergence
from hmc_conformance.trace.driver import DriverRun
from hmc_reference.arithmetic import Floats

# R-hat may be this large.
_LARGEST_R_HAT = 1.05
# The least effective sample size, in the bulk or the tails, must be this fraction of the draws.
# So many will do instead, if under this fraction of the transitions diverge.
_LEAST_EFFECTIVE = 0.1
_AMPLE = 400
_RARELY_DIVERGENT = 0.001
# This fraction of the transitions may diverge.
_MOST_DIVERGENT = 0.01
# A message names at most this many variables.
_MOST_NAMED = 3

_finding = partial(Finding, obligation="convergence", method="driver", basis=Basis.THRESHOLD)


class Chains(NamedTuple):
    """`draws` is (chains, draws, d). Of the `watched` transitions, so many are `divergent`."""

    coordinates: list[str]
    draws: Floats
    divergent: int
    watched: int

    @classmethod
    def of(cls, run: DriverRun) -> Chains:
        """A driver that reports its divergences is believed, since `statistics` checks them."""
        flags = run.driven.statistics.get("diverging")
        if flags is None:
            flags = np.hstack([[], *map(diverged, run.audits.values())])
        return cls(run.problem.coordinates, run.draws, int((flags > 0).sum()), flags.size)


def diagnostics(problem: str, calls: list[Chains]) -> list[Convergence]:
    """For each variable, those of its worst coordinate."""
    from arviz_stats.base import array_stats

    draws = np.moveaxis(np.concatenate([call.draws for call in calls]), -1, 0)
    # R-hat splits each chain in two, and takes at least two chains. So one is given as its halves.
    halves = draws[..., : draws.shape[-1] // 2 * 2].reshape(len(draws), 2, -1)
    r_hat = array_stats.rhat(draws if draws.shape[1] > 1 else halves)
    bulk = array_stats.ess(draws, method="bulk")
    tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
    is_stuck = (np.ptp(draws, axis=-1) == 0).any(axis=-1) | np.isnan(r_hat + bulk + tail)
    variables = np.array([name.partition("[")[0] for name in calls[0].coordinates])
    return [
        Convergence(
            problem=problem,
            variable=variable,
            r_hat=np.where(is_stuck, np.inf, r_hat)[variables == variable].max(),
            ess_bulk=np.where(is_stuck, 0, bulk)[variables == variable].min(),
            ess_tail=np.where(is_stuck, 0, tail)[variables == variable].min(),
        )
        for variable in dict.fromkeys(variables.tolist())
    ]


def judged(rows: list[Convergence], calls: list[Chains]) -> Finding:
    chains = sum(len(call.draws) for call in calls)
    count = sum(call.draws[..., 0].size for call in calls)
    divergent = sum(call.divergent for call in calls)
    watched = sum(call.watched for call in calls)
    divergences = f"{divergent:,} of {watched:,} transitions diverged"
    ample = _AMPLE if divergent <= _RARELY_DIVERGENT * watched else count
    complaints = list(_complaints(rows, count, min(_LEAST_EFFECTIVE * count, ample)))
    if divergent > _MOST_DIVERGENT * watched:
        complaints.insert(0, divergences)
    if complaints:
        return _finding(f"In {chains} chains, {'; '.join(complaints)}.", problem=rows[0].problem)
    least = min(min(row.ess_bulk, row.ess_tail) for row in rows)
    summary = (
        f"In {chains} chains, R-hat is at most {max(row.r_hat for row in rows):.3f}, and the least "
        f"effective sample size is {least:,.0f} of {count:,}."
    )
    summary += f" {divergences}." * bool(watched)
    return _finding(summary, status="pass", problem=rows[0].problem)


def _complaints(rows: list[Convergence], count: int, least: float) -> Iterator[str]:
    r_hats = sorted(((row.r_hat, row.variable) for row in rows), reverse=True)
    high = [f"{value:.2f} for {name}" for value, name in r_hats if value > _LARGEST_R_HAT]
    if high:
        yield f"R-hat is {', '.join(high[:_MOST_NAMED])}"
    sizes = sorted((min(row.ess_bulk, row.ess_tail), row.variable) for row in rows)
    low = [f"{value:,.0f} for {name}" for value, name in sizes if value < least]
    if low:
        yield f"of {count:,} draws the effective sample size is {', '.join(low[:_MOST_NAMED])}"
