"""A step size at which the accept step has work to do, for a claim that leaves the step free.

At the leapfrog's step sizes an accurate integrator hardly errs, and any accept rule looks right.

So a step is sought at which the median |ΔH| or |log α(z) - log α(Fz)| is from 0.3 to 5. If neither
passes 0.05 in any case, `detailed-balance` is skipped.
"""

import numpy as np

from hmc_conformance.checks.pointwise.cases import Case
from hmc_conformance.checks.pointwise.moves import move_from
from hmc_conformance.checks.pointwise.probe import Probe

# The median size of a move's log odds should be at least this, so that α is not 1 both ways.
_LEAST_MEDIAN_STRESS = 0.3
# It should be at most this, so that α is not 0 either way.
_MOST_MEDIAN_STRESS = 5
# This many trials are enough to double the step ten times, and then to bisect.
_TRIALS = 14


def stressed_groups(probe: Probe) -> list[list[Case]]:
    """The generated problems are made to stress a leapfrog already."""
    if probe.is_leapfrog and (probe.sampler.settings.claimed.fixed_step or probe.generated):
        return []
    # If the metric varies, then no imbalance proves anything.
    if probe.is_curved:
        return []
    groups = [_stressed(probe, group) for group in probe.search.to_stress()]
    return [group for group in groups if group]


def _stressed(probe: Probe, group: list[Case]) -> list[Case]:
    setup = group[0].setup
    trial = group
    too_short = 0.0
    too_long = np.inf
    step_size = setup.problem.step_size
    best: list[Case] = []
    for _ in range(_TRIALS):
        level = _median_stress(probe, trial)
        if level > _MOST_MEDIAN_STRESS:
            too_long = step_size
        elif level < _LEAST_MEDIAN_STRESS:
            too_short = step_size
            best = trial
        else:
            return trial if trial is not group else []
        step_size = (too_short + too_long) / 2 if too_long < np.inf else 2 * too_short
        trial = [case.on(setup.at_step(step_size)) for case in group]
    return best if best is not group else []


def _median_stress(probe: Probe, group: list[Case]) -> float:
    """A path that runs away or raises counts as infinitely stressed."""
    moves = [(case, move_from(probe, case, case.start)) for case in group]
    stresses = [move.stress if case.is_near(move.end) else np.inf for case, move in moves]
    return float(np.median(np.where(np.isnan(stresses), np.inf, stresses)))
