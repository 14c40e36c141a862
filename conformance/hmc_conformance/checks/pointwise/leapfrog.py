"""`leapfrog`: the sampler's Φ is the oracle's."""

from hmc_conformance.checks.pointwise.cases import COARSEST, Case
from hmc_conformance.checks.pointwise.judge import CaseResult, Measurement, Rule, named
from hmc_conformance.checks.pointwise.probe import Probe
from hmc_conformance.checks.registry import pointwise
from hmc_conformance.findings import Finding
from hmc_conformance.samplers.sampler import Sampler


def departure(probe: Probe, case: Case) -> CaseResult:
    if not (case.stable and case.inside):
        return None
    allowed = case.tolerance(probe.unit("integrate"))
    if not (allowed < COARSEST * case.scale).all():
        return None
    end = (probe.propose if probe.flipped else probe.integrate)(case.setup, case.start)
    witness = named("sampler", end) | named("oracle", case.end)
    return Measurement.worst(end - case.end, allowed, **witness)


@pointwise("leapfrog", needs=("integrate",))
def leapfrog(sampler: Sampler) -> Finding:
    return Rule(
        "leapfrog",
        ("integrate",),
        departure,
        unit="error in a coordinate",
        holds="The path ended where the reference's does",
        broken="The path does not end where the reference's leapfrog does.",
        against_oracle=True,
    ).judge(sampler)
