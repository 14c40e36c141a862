"""What was read of the kernel, as data. A fact is given only if the check that reads it passed."""

from typing import Any

import numpy as np

from hmc_conformance.checks.chains.acceptance import METROPOLIS
from hmc_conformance.checks.chains.innovations import Kept
from hmc_conformance.checks.chains.tree import Stops
from hmc_conformance.evidence.of_run import RunEvidence
from hmc_conformance.schema import Kernel
from hmc_conformance.trace.estimate import KernelEstimate, Span
from hmc_conformance.trace.splitting import LEAPFROG
from hmc_spec.claims import ENDINGS


def kernel_facts(
    estimate: KernelEstimate, evidence: RunEvidence, audited: int, refuted_after: int | None
) -> Kernel:
    of_audit = [finding for finding in evidence.findings() if finding.method == "trace"]
    passed = {finding.obligation for finding in of_audit if finding.status == "pass"}
    refuted = {finding.obligation for finding in of_audit if finding.status == "fail"}
    passed -= refuted
    ending = next((name for name, parts in ENDINGS.items() if parts <= passed), None)
    facts: dict[str, Any] = {"ending": "tree" if "tree" in passed else ending}
    if "leapfrog" in passed:
        facts |= {"splitting": LEAPFROG.coefficients, "drift_first": False}
    if "splitting" in passed:
        facts |= _of_any_path(estimate)
    if "momentum" in passed:
        kept = evidence.shared().of(Kept)
        facts["persistence"] = kept.slope if kept.persists else 0
    if "acceptance" in passed:
        facts["accept_rule"] = evidence.unrefuted_variants("acceptance") or [METROPOLIS]
    if "selection" in passed:
        facts["selection"] = evidence.unrefuted_variants("selection")
    if "tree" in passed:
        facts |= evidence.shared().of(Stops).facts()
    if "leapfrog" in passed and evidence.claim.fixed_step:
        facts |= {"step_size": (1, 1), "num_steps": None if "tree" in passed else (1, 1)}
    return Kernel(
        transitions=audited,
        refuted=sorted(refuted),
        refuted_after=refuted_after if refuted else None,
        **facts,
    )


def _of_any_path(estimate: KernelEstimate) -> dict[str, Any]:
    splitting = next(iter(estimate.splittings), None)
    return {
        "splitting": splitting and splitting.coefficients,
        "drift_first": splitting and splitting.drift_first,
        "step_size": _ends(estimate.steps),
        "num_steps": None if estimate.shapes.ending == "tree" else _ends(estimate.lengths),
        "unusual_paths": estimate.unusual,
    }


def _ends(span: Span) -> tuple[float, float] | None:
    return (span.low, span.high) if np.isfinite(span.low) else None
