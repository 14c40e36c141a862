"""Warm-up must end with a kernel that is of some use. Only what is grossly wrong fails."""

from functools import partial

import numpy as np

from hmc_conformance.causes import CauseId
from hmc_conformance.checks.registry import Events, History, Passed, chainwise
from hmc_conformance.findings import Basis, Finding
from hmc_conformance.numerics import norm
from hmc_conformance.problems.adapted_problems import FULL_WARMUP, SHORT_WARMUP
from hmc_conformance.problems.scores import LARGEST_SCORE
from hmc_conformance.trace.driven import DrivenChain
from hmc_conformance.trace.driver import DriverRun
from hmc_conformance.trace.locating import locate
from hmc_reference.arithmetic import FLOAT64, Floats
from hmc_reference.kernel import accept_probability

STUCK = "After warm-up most proposals are rejected."
STEP_TOO_SMALL = "After warm-up the step is far smaller than it need be."
UNEVEN = "After warm-up the mass has not evened out the target's scales."
FAR = f"After warm-up a chain is still {LARGEST_SCORE} or more standard deviations from the target."
POWER = "power of the variances in M⁻¹"
# After a full warm-up at least this share of the draws are moves. Nobody aims below about 0.57.
_LEAST_ACCEPTANCE_AFTER_FULL = 0.3
# A chain that moves in less than this share of its draws stands still.
_LEAST_ACCEPTANCE = 0.02
# Correct warm-ups end with an acceptance rate below 0.98, so this one shows a step that is tiny.
_MOST_ACCEPTANCE = 0.9995
# A lower acceptance rate shows the same, if the step shrank when warm-up ended.
_MOST_ACCEPTANCE_IF_SHRUNK = 0.99
# The step has changed if it differs by this factor from that of the last transitions of warm-up.
_SHRINKAGE = 3
# The step of those last transitions is read from this many gradient calls.
_LAST_ROWS = 600
# The strides at the end of warm-up are compared over this many gradient calls on each side.
_ROWS_ROUND_THE_END = 100
# A mass is judged only on a target whose scales differ by at least this ratio.
_LEAST_RATIO_OF_SCALES = 20
# A mass may leave this share of the scales' range, on a logarithmic scale.
_SHARE_LEFT_OVER = 0.4
# A chain learns a wide scale by wandering, so one window of warm-up with trees is sure to gain only
# this factor.
_GAIN_OF_TREES = 8
# With paths of a fixed length, it is sure to gain only this factor.
_GAIN_OF_PATHS = 2
# Noise does not make M⁻¹ follow a lower power of the variances than this.
_INVERTED = -0.25
# The target's scales are estimated from this many draws.
_EXACT_DRAWS = 500
# The power is fitted to this many coordinates.
_MOST_COORDINATES = 200

_poor = partial(Finding, basis=Basis.THRESHOLD)


@chainwise("warm-up", needs="driver", is_statistical=False)
def warm_up(run: DriverRun, history: History) -> Events:
    """One chain may be unlucky, so a failure needs them all, unless luck cannot explain it."""
    if run.driven.warmup < SHORT_WARMUP or run.plan.extreme:
        return
    full = run.driven.warmup >= FULL_WARMUP
    standard = not run.plan.own
    # A short warm-up ends at a rough step size, so one chain shows nothing.
    if not full and len(run.draws) == 1:
        return
    rates = run.moved.mean(axis=1)
    # A random walk is at its best when only a quarter of its proposals are accepted.
    is_hmc = bool(run.session.settings.claimed.audit and run.record.calls)
    what = "of the draws are moves"
    least = _LEAST_ACCEPTANCE_AFTER_FULL if full and standard and is_hmc else _LEAST_ACCEPTANCE
    if (rates.mean() if full else rates.max()) < least:
        yield _poor(STUCK, {}, float(rates.mean()), least, what, hint=_cause_of_stuck(run, 0))
    elif full and standard and rates.min() < _LEAST_ACCEPTANCE:
        chain = int(rates.argmin())
        witness = {"chain": chain + 1}
        hint = _cause_of_stuck(run, chain)
        yield _poor(STUCK, witness, float(rates[chain]), _LEAST_ACCEPTANCE, what, hint=hint)
    elif run.plan.distant and _distance(run) >= LARGEST_SCORE:
        yield _poor(FAR)
    elif full:
        yield from _step_too_small(run) if standard else ()
        # With no audit, the mass is not seen.
        if run.session.settings.mass != "identity" and run.session.is_traced:
            if not run.chains:
                return
            yield from _uneven(run)
        yield Passed(run.moved.size)


def _distance(run: DriverRun) -> float:
    """The median score of the furthest chain, in its furthest coordinate."""
    scores = run.session.scorer(run.record.problem)(run.draws)
    return float(np.median(np.abs(scores).max(axis=-1), axis=-1).max())


def _cause_of_stuck(run: DriverRun, chain: int) -> CauseId | None:
    """The tuned step was lost if the paths' strides jump where that chain's draws begin."""
    if not run.record.calls:
        return None
    points = run.record.calls.q
    row = locate(points, run.draws[chain, :1], run.record.precision.roundoff)[0]
    if not _ROWS_ROUND_THE_END < row < len(points) - _ROWS_ROUND_THE_END:
        return None
    late, after = np.split(points[row - _ROWS_ROUND_THE_END : row + _ROWS_ROUND_THE_END], 2)
    strides = [np.median(norm(np.diff(part, axis=0) / late.std(axis=0))) for part in (late, after)]
    return "warm-up-lost" if strides[1] > _SHRINKAGE * strides[0] else None


def _step_too_small(run: DriverRun) -> Events:
    if len(run.audits) < len(run.draws):
        return
    by_chain = [audit.observation.transitions.trajectories for audit in run.audits.values()]
    errors = [
        paths.energy_error[np.isfinite(paths.step_error)[paths.transition]] for paths in by_chain
    ]
    acceptance = min(float(accept_probability(each, FLOAT64).mean()) for each in errors)
    late = run.warm_up_steps(_LAST_ROWS, _LAST_ROWS)[1]
    step_size = max(audit.observation.problem.step_size for audit in run.audits.values())
    shrunk = len(late) and np.median(late) > _SHRINKAGE * step_size
    most = _MOST_ACCEPTANCE_IF_SHRUNK if shrunk else _MOST_ACCEPTANCE
    if acceptance > most:
        witness = {"step size": step_size}
        witness |= {"late in warm-up": float(np.median(late))} if shrunk else {}
        unit = "acceptance along its paths"
        hint = "warm-up-lost" if shrunk else None
        yield _poor(STEP_TOO_SMALL, witness, acceptance, most, unit, hint=hint)


def _uneven(run: DriverRun) -> Events:
    """A coordinate's strides should grow in proportion to its scale: with a power of 1.

    A chain with no mass at all was not unlucky, so it is judged whatever the others found.
    """
    trees = run.session.settings.claimed.trajectory == "tree"
    chains = [*run.chains.values()]
    chains = [chain for chain in chains if chain.kernel and chain.kernel.is_scalar] or chains
    strides = [chain.strides for chain in chains]
    findings = []
    for scales in _scales(run):
        spread = scales.max() / scales.min()
        if not (_LEAST_RATIO_OF_SCALES < spread < np.inf and np.min(strides) > 0):
            return
        powers = [np.polyfit(np.log(scales), np.log(each), 1)[0] for each in strides]
        left = spread ** np.abs(1 - np.array(powers)).min()
        most = max(spread**_SHARE_LEFT_OVER, spread / (_GAIN_OF_TREES if trees else _GAIN_OF_PATHS))
        if left <= most:
            return
        likeness = _likeness(chains, scales)
        witness = {"ratio of the target's scales": float(spread), **likeness}
        unit = "ratio of the scales that is left"
        hint = _cause_of_uneven(likeness.get(POWER))
        findings.append(
            Finding(
                UNEVEN, witness, float(left), float(most), unit, basis=Basis.THRESHOLD, hint=hint
            )
        )
    yield findings[0]


def _cause_of_uneven(power: float | None) -> CauseId:
    if power == 0:
        return "mass-not-installed"
    return "mass-inverted" if power and power < _INVERTED else "mass-misestimated"


def _scales(run: DriverRun) -> list[Floats]:
    """What a mass may follow: the draws' spread, the gradients', or both, as nutpie's does."""
    draw = run.problem.draw
    every = run.draws.reshape(-1, run.problem.dimension)
    q = draw(_EXACT_DRAWS, run.rng) if draw else every[:: len(every) // _EXACT_DRAWS + 1]
    marginal = np.std(q, axis=0)
    conditional = 1 / run.problem.gradient(q).std(axis=0)
    return [np.sqrt(marginal * conditional), marginal, conditional]


def _likeness(chains: list[DrivenChain], scales: Floats) -> dict[str, float]:
    """The power of the variances that M⁻¹ follows in most coordinates, if it is known."""
    kernels = [chain.kernel for chain in chains if chain.kernel]
    if not kernels:
        return {}
    x = np.log(scales[:_MOST_COORDINATES] ** 2)
    y = np.log(kernels[0].diagonal[:_MOST_COORDINATES])
    # Theil and Sen's slope. SciPy has it, in a module that would slow every start by half a second.
    across = x[:, None] - x
    up = y[:, None] - y
    return {POWER: round(float(np.median(up[across > 0] / across[across > 0])), 2) + 0.0}
