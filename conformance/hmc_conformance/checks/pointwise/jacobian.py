"""`unit-jacobian` and `symplectic`, from finite differences of the sampler's own Φ.

Cofactors carry the entries' errors to det J, and a failure must recur at a nearby point. On a
user's problem of over 4 dimensions, JᵀΩJ is measured in eight random directions.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from hmc_conformance.checks.pointwise.cases import COARSEST, Case
from hmc_conformance.checks.pointwise.differences import form_error, log_volume, volume_error
from hmc_conformance.checks.pointwise.judge import (
    CaseResult,
    Measurement,
    Rule,
    doubt,
    is_excess,
    named,
    non_finite,
)
from hmc_conformance.checks.pointwise.kinetic import other_kinetic
from hmc_conformance.checks.pointwise.moves import goes_both_ways, move_from, weigh
from hmc_conformance.checks.pointwise.probe import Probe
from hmc_conformance.checks.registry import pointwise
from hmc_conformance.findings import Finding
from hmc_conformance.samplers.sampler import Sampler
from hmc_reference.arithmetic import Floats

NO_ALPHA = doubt(
    "The proposal does not preserve volume, which is right if α has the Jacobian in it. "
    "Add `accept_probability` to the adapter to check that."
)
CORRECTED = "The proposal does not preserve volume, but α had the Jacobian in it"
UNCORRECTED = "The integrator does not preserve volume, and α does not make up for it."

Defect = Callable[[Probe, Case, Floats], Measurement | None]


def measure(defect: Defect, probe: Probe, case: Case) -> Measurement | None:
    if not probe.is_fair(case):
        return None
    end = probe.integrate(case.setup, case.start)
    if not np.isfinite(end).all():
        return non_finite(probe, case, **named("sampler", end))
    measurement = defect(probe, case, case.start) if case.is_near(end) else None
    if measurement and measurement.fails:
        # Exactly on kinks of the force there is no Jacobian, and yet all the steps agree on one.
        shift = 0.01 * np.sin(1 + np.arange(len(end))) * case.scale
        beside = defect(probe, case, case.start + shift)
        return measurement if beside and beside.fails else None
    return measurement


def uncorrected_volume(probe: Probe, case: Case) -> CaseResult:
    """A claim with an audit names an integrator that keeps volume. The others leave it open."""
    change = measure(volume_error, probe, case)
    declared = probe.sampler.settings.claimed.audit
    if not is_excess(change):
        return change
    if not probe.sampler.has("accept_probability"):
        return change if declared else NO_ALPHA
    failure = change._replace(complaint=UNCORRECTED)
    if (volume := log_volume(probe, case)) is None:
        return other_kinetic(probe, case, change) or failure
    balance = weigh(probe, case, volume)
    # The change in volume may be too small to show in α.
    if balance is None or not abs(volume.value) > 3 * balance.allowed:
        return change if declared and (probe.is_leapfrog or _is_slight(probe, case)) else None
    if not balance.fails:
        return balance._replace(remark=CORRECTED, informative=True)
    if _misweighs_jacobian(probe, case):
        return failure
    return other_kinetic(probe, case, balance) or failure


def _is_slight(probe: Probe, case: Case) -> bool:
    """Whether the volume hardly changes at other points either, as it would if that were meant."""
    others = [other for other in probe.search.others(case.setup, 6) if probe.is_fair(other)]
    volumes = (log_volume(probe, other) for other in others)
    return bool(others) and all(volume and abs(volume.value) < COARSEST for volume in volumes)


def _misweighs_jacobian(probe: Probe, case: Case) -> bool:
    """Whether the log odds are c log |det J| - ΔH for one c, so that α is built on H."""
    plain = weigh(probe, case)
    if plain and not plain.fails:
        return True
    weights = []
    for other in (case, *probe.search.others(case.setup, 6)):
        volume = log_volume(probe, other) if probe.is_fair(other) else None
        if volume and 10 * volume.error < abs(volume.value):
            move = move_from(probe, other, other.start)
            if goes_both_ways(probe, move):
                weights.append((move.log_odds + move.energy_error) / volume.value)
    return len(weights) > 3 and bool(np.ptp(weights) < COARSEST < abs(weights[0] - 1) / 10)


@pointwise("unit-jacobian", needs=("integrate",))
def unit_jacobian(sampler: Sampler) -> Finding:
    return Rule(
        "unit-jacobian",
        ("integrate",),
        uncorrected_volume,
        unit="|det J - 1|",
        holds="The Jacobian's determinant was 1",
        broken="The integrator does not preserve volume.",
        stride=3,
    ).judge(sampler)


@pointwise("symplectic", needs=("integrate",))
def symplectic(sampler: Sampler) -> Finding:
    return Rule(
        "symplectic",
        ("integrate",),
        partial(measure, form_error),
        unit="largest entry of JᵀΩJ - Ω",
        holds="The Jacobian was symplectic",
        broken="The integrator is not symplectic.",
        stride=3,
    ).judge(sampler)
