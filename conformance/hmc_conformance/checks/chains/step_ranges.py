"""Which step sizes a sampler could truthfully report, given a trace that shows only W = ε²M⁻¹.

Each range is of multiples of the audit's step, which rests on one way of splitting W.
"""

from typing import NamedTuple

import numpy as np

from hmc_conformance.problems.adapted_problems import SHORT_WARMUP
from hmc_conformance.trace.driven import Audit
from hmc_conformance.trace.driver import DriverRun
from hmc_reference.arithmetic import Floats

# A step that is further out than this implies a mass that is 10,000 times off every usual one.
WIDEST_FACTOR = 100
# A jitter may be one-sided, so the nominal step can lie a little beyond all that were seen.
_BEYOND_JITTER = 2
# Two step sizes are the same if they agree to this relative error.
_SAME = 1e-5


class Range(NamedTuple):
    least: float
    most: float

    def times(self, other: Range) -> Range:
        return Range(self.least * other.least, self.most * other.most)


EXACT = Range(1, 1)
FREE = Range(0, np.inf)


def left_by_mass(run: DriverRun, number: int, reports: list[Floats]) -> Range:
    """The factor in the step that this chain's mass could absorb."""
    chain = run.chains[number]
    audit = run.audits[number]
    assert chain.kernel
    step_size = audit.observation.problem.step_size
    unadapted = run.session.settings.mass == "identity" or not run.driven.warmup
    # A report that is √W to five digits shows that the mass is 1, whatever was declared.
    shown = any(abs(np.median(report) / step_size - 1) < _SAME for report in reports)
    if chain.kernel.is_scalar and (unadapted or (shown and not audit.jitter)):
        return EXACT
    if run.driven.warmup < SHORT_WARMUP or run.plan.extreme:
        return FREE  # The mass may have been estimated from a chain that was stuck.
    # M⁻¹ follows the draws' variance or the gradients', or is normalised to be near 1.
    gradients = chain.calls.gradient[chain.rows]
    usual = [chain.draws.var(axis=0), 1 / gradients.var(axis=0), np.ones(run.problem.dimension)]
    factors = np.sqrt(chain.kernel.diagonal / np.array(usual)) / step_size
    return Range(np.nanmin(factors) / WIDEST_FACTOR, np.nanmax(factors) * WIDEST_FACTOR)


def left_by_jitter(audit: Audit) -> Range:
    """Where the nominal step could be, before it was jittered or rounded."""
    table = audit.observation.transitions
    steps = table.step_size / audit.observation.problem.step_size
    least = np.nanmin(steps)
    most = np.nanmax(steps)
    jitter = Range(
        max(least / most, least / _BEYOND_JITTER), min(most / least, most * _BEYOND_JITTER)
    )
    if table.ending == "tree":
        return jitter
    # NumPyro shortens the step so that a whole number of them makes up the path.
    length = np.median(table.length[~table.divergent]) if not table.divergent.all() else 1
    return jitter.times(Range(length / (length + 1), np.divide(length, length - 1)))
