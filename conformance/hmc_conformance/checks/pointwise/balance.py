"""`detailed-balance`, pointwise: α(z) exp(-H(z)) = α(Fz) exp(-H(Fz)) |det J|, for its own F."""

from hmc_conformance.checks.pointwise.cases import Case
from hmc_conformance.checks.pointwise.differences import log_volume, volume_error
from hmc_conformance.checks.pointwise.judge import CaseResult, Rule, is_excess
from hmc_conformance.checks.pointwise.kinetic import OTHER_KINETIC, excuse
from hmc_conformance.checks.pointwise.moves import weigh
from hmc_conformance.checks.pointwise.probe import Probe
from hmc_conformance.checks.pointwise.stress import stressed_groups
from hmc_conformance.checks.registry import pointwise
from hmc_conformance.findings import Finding
from hmc_conformance.samplers.sampler import Sampler


def imbalance(probe: Probe, case: Case) -> CaseResult:
    """A Jacobian is expensive, so it is left to `unit-jacobian` unless it is needed here."""
    measurement = weigh(probe, case)
    if not is_excess(measurement):
        return measurement
    if probe.is_curved:
        return OTHER_KINETIC
    if volume := log_volume(probe, case):
        measurement = weigh(probe, case, volume)
    elif not probe.is_leapfrog and volume_error(probe, case, case.start) is None:
        # A Jacobian that could not be measured might explain the imbalance.
        return None
    if not is_excess(measurement):
        return measurement
    return excuse(probe, case, measurement) or measurement


@pointwise("detailed-balance", needs=("integrate", "accept_probability"))
def detailed_balance(sampler: Sampler) -> Finding:
    return Rule(
        "detailed-balance",
        ("integrate", "accept_probability"),
        imbalance,
        unit="relative difference in α exp(-H)",
        holds="Each move was in balance with its reverse",
        broken="A move and its reverse are out of balance: α exp(-H) differs at the two ends.",
        reach="steep",
        more=stressed_groups,
    ).judge(sampler)
