"""What was read of a sampler that declares no kernel, in words."""

import numpy as np

from hmc_conformance.checks.chains.acceptance import BARKER, RuleOdds
from hmc_conformance.checks.chains.innovations import Kept
from hmc_conformance.checks.registry import History
from hmc_conformance.trace.estimate import KernelEstimate, Span

# Rounding could make two step sizes differ by this fraction.
_SAME_STEP = 1e-3
# A wider jitter is clearer as its two ends.
_WIDEST_JITTER = 0.6
# A smaller persistence would be shown as 0%.
_LEAST_PERSISTENCE = 0.005
# The problems with one step alone hide a smaller fraction of the paths than this.
_NOTABLE = 0.1
_ENDINGS = {"tree": "a No-U-Turn tree", "window": "a draw from a window of points"}


def describe_kernel(estimate: KernelEstimate, history: History) -> str | None:
    """None unless a trace was read with nothing declared."""
    if not estimate.transitions:
        return None
    parts = [estimate.integrator] if estimate.is_leapfrog else []
    parts += departures(estimate, history)
    if ending := _ENDINGS.get(estimate.shapes.ending):
        parts.append(ending)
    if (hidden := estimate.hidden / estimate.transitions) > _NOTABLE:
        parts.append(f"{hidden:.0%} of its paths too short to audit")
    return "; ".join(parts)


def departures(estimate: KernelEstimate, history: History) -> list[str]:
    """From the leapfrog at the problem's settings, with a fresh momentum and Metropolis's rule."""
    kept = history.of(Kept)
    parts = [] if estimate.is_leapfrog else [estimate.integrator]
    parts += _step(estimate.steps)
    if estimate.shapes.ending != "tree" and not estimate.usual_length:
        is_one_step = estimate.longest.high == 1
        parts.append("one step in a path" if is_one_step else _length(estimate.lengths))
    if estimate.refreshed_within:
        parts.append("a partial refresh between steps")
    if kept.persists and abs(kept.slope) >= _LEAST_PERSISTENCE:
        parts.append(f"{kept.slope:.0%} of the momentum kept")
    if estimate.shapes.ending == "proposal" and history.of(RuleOdds).log_odds < 0:
        parts.append(BARKER)
    return parts


def _length(lengths: Span) -> str:
    if lengths.low == lengths.high:
        return f"{lengths.low:.2g} times L steps"
    return f"from {lengths.low:.2g} to {lengths.high:.2g} times L steps"


def _step(steps: Span) -> list[str]:
    middle = (steps.high + steps.low) / 2
    if not np.isfinite(middle) or max(steps.high - 1, 1 - steps.low) < _SAME_STEP:
        return []
    jitter = (steps.high - steps.low) / (steps.high + steps.low)
    if jitter < _SAME_STEP:
        return [f"a step of {middle:.3g} times the problem's"]
    if abs(middle - 1) < jitter / 10 and jitter < _WIDEST_JITTER:
        return [f"a step jittered by ±{jitter:.0%}"]
    return [f"a step from {steps.low:.2g} to {steps.high:.2g} times the problem's"]
