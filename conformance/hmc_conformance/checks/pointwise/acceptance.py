"""`acceptance`: the sampler's α is the oracle's, and 0 for a proposal that is not finite."""

import numpy as np

from hmc_conformance.checks.pointwise.cases import COARSEST, Case
from hmc_conformance.checks.pointwise.judge import CaseResult, Measurement, Rule, doubt
from hmc_conformance.checks.pointwise.probe import Probe
from hmc_conformance.checks.pointwise.rounding import SAFETY
from hmc_conformance.checks.registry import pointwise
from hmc_conformance.findings import Finding
from hmc_conformance.samplers.sampler import Sampler
from hmc_conformance.trace.trajectories import DIVERGENCE

NOT_REJECTED = "The chance of accepting is not 0 for a proposal whose energy is not finite."
UNDEFINED = doubt(
    "α is NaN for a proposal whose energy is not finite, which accepts or rejects according to how "
    "it is compared. Return 0 there to enable this check."
)


def disagreement(probe: Probe, case: Case) -> CaseResult:
    has_boundary = bool(case.problem.wall) or not case.inside
    if (has_boundary or not case.setup.generated) and case.marginal:
        return None
    alpha = probe.alpha(case.setup, case.start)
    floor = SAFETY * probe.unit("accept_probability")
    raised = np.isnan(alpha) and ("accept_probability", case.setup) in probe.raised
    if raised and (has_boundary or not case.stable):
        return None
    energy_error = case.energies[-1] - case.energies[0]
    witness = {"alpha": alpha, "oracle_energy_error": energy_error}
    if not energy_error < DIVERGENCE:
        complaint = None if np.isfinite(energy_error) else NOT_REJECTED
        hint = "non-finite-accepted" if complaint else None
        witness |= {"oracle_alpha": 0}
        measurement = Measurement(abs(alpha), floor, witness, complaint, hint=hint)
        return UNDEFINED if np.isnan(alpha) else measurement
    # A sampler may give up a path that leaves the support before its end.
    gave_up = not alpha > 0 and not np.isfinite(case.energies).all()
    if gave_up or not case.stable:
        return None
    allowed = floor * case.bounds.energy + case.target_noise[-1]
    if not allowed < COARSEST:
        return None
    witness |= {"oracle_alpha": case.alpha}
    return Measurement(abs(alpha - case.alpha), allowed * case.alpha + floor, witness)


@pointwise("acceptance", needs=("accept_probability",))
def acceptance(sampler: Sampler) -> Finding:
    return Rule(
        "acceptance",
        ("accept_probability",),
        disagreement,
        unit="error in α",
        holds="The chance of accepting was the reference's",
        broken="The chance of accepting, α, is not min(1, exp(-ΔH)).",
        against_oracle=True,
        reach="harsh",
    ).judge(sampler)
