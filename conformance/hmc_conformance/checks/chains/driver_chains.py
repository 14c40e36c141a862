"""A driver's draws must stay in the support, and on an easy Gaussian they must have its law."""

import math

import numpy as np
from scipy import linalg

from hmc_conformance.checks.chains import normal
from hmc_conformance.checks.chains.stationarity import against_the_normal
from hmc_conformance.checks.registry import Events, History, Passed, chainwise
from hmc_conformance.findings import Finding
from hmc_conformance.numerics import plain
from hmc_conformance.problems.adapted_problems import FULL_WARMUP
from hmc_conformance.problems.starts import starts
from hmc_conformance.trace.driver import DriverRun
from hmc_conformance.trace.observation import Observation
from hmc_reference import Gaussian
from hmc_reference.arithmetic import Floats

# Draws count as independent once their slowest correlation has fallen to this.
_FORGOTTEN = 0.01
# A chain is used only if it is that far apart this many times. So many gaps at its start are left
# out, in case warm-up did not reach the target.
_FEWEST_GAPS = 12
_DISCARDED_GAPS = 4


@chainwise("stationarity", needs="driver", is_statistical=False)
def finite_draws(run: DriverRun, history: History) -> Events:
    """At a wall, rounding alone can carry a draw outside, so that is left to the audit."""
    stray = (
        ~np.isfinite(run.draws).all(axis=2) if run.problem.wall else ~np.isfinite(run.potentials)
    )
    for chain, draw in np.argwhere(stray & run.moved)[:1].tolist():
        witness = {"chain": chain + 1, "draw": draw + 1, "to": plain(run.draws[chain, draw])}
        yield Finding("A draw lies where the target has no density.", witness)


@chainwise("stationarity", needs="driver", transient=True)
def thinned_draws(run: DriverRun, history: History) -> Events:
    """Draws that are far enough apart are taken to be independent, each as a chain of one."""
    problem = run.problem
    is_easy = isinstance(problem.target, Gaussian) and not run.plan.extreme
    if not (is_easy and run.driven.warmup >= FULL_WARMUP and np.isfinite(run.draws).all()):
        return
    scores = run.session.scorer(run.record.problem)
    gaps = [_forgetting_time(scores(chain)) for chain in run.draws]
    kept = [
        chain[_DISCARDED_GAPS * math.ceil(gap) :: math.ceil(gap)]
        for chain, gap in zip(run.draws, gaps, strict=True)
        if gap * _FEWEST_GAPS <= len(chain)
    ]
    if not kept:
        return
    draws = np.concatenate(kept)
    states = np.stack([starts(problem, len(draws), run.rng), draws], axis=1)
    observation = Observation(problem, states, run.record.precision, run.rng, scores)
    for event in against_the_normal(observation, history):
        if isinstance(event, Passed):
            event = Passed(len(draws), "Those are thinned draws on Gaussian targets.")
        yield event


def _forgetting_time(scores: Floats) -> float:
    """By the slowest linear mode of the coordinates and the radius, at lag 2.

    An even lag also finds a mode that flips its sign and keeps its size, as at a resonance.
    """
    modes = np.column_stack([scores, normal.rough_radius(scores)[0]])
    modes = modes - modes.mean(axis=0)
    lagged = modes[2:].T @ modes[:-2]
    try:
        slowest = np.abs(linalg.eigvalsh((lagged + lagged.T) / 2, modes.T @ modes)).max()
    except linalg.LinAlgError:
        return math.inf
    return float(2 * np.log(_FORGOTTEN) / np.log(slowest)) if slowest < 1 else math.inf
