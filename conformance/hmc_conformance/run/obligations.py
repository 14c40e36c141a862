"""From findings to one result for each obligation: measured, inferred by the spec, or skipped."""

from dataclasses import replace
from typing import Literal, NamedTuple

from hmc_conformance.findings import Finding
from hmc_conformance.problems.adapted_problems import FULL_WARMUP
from hmc_conformance.run.results import FEWEST_TRANSITIONS, RunResults
from hmc_conformance.schema import Status
from hmc_spec.obligations import OBLIGATIONS, UNIVERSAL_PREMISE

# These can fail in a sampler whose draws are right.
_HARMLESS = {"warm-up", "statistics", "convergence", "density"}


class ObligationResult(NamedTuple):
    obligation: str
    status: Status
    basis: Literal["measured", "inferred"] | None
    summary: str
    findings: tuple[Finding, ...] = ()


def obligation_results(run: RunResults) -> dict[str, ObligationResult]:
    trusted = [_with_coverage(each, run) for each in run.findings if _is_confirmed(each, run)]
    traced = {each.obligation for each in trusted if _is_traced_pass(each)}
    return {
        name: _result(name, [each for each in trusted if each.obligation == name], traced, run)
        for name in run.settings.claimed.obligations
    }


def _result(
    name: str, findings: list[Finding], traced: set[str], run: RunResults
) -> ObligationResult:
    claim = run.settings.claimed
    obligation = OBLIGATIONS[name]
    if name not in run.failed and (reasons := claim.refuted_by(name, run.failed)):
        summary = f"This follows from the failure of `{reasons[0]}`."
        return ObligationResult(name, "fail", "inferred", summary)
    if findings:
        return measured(name, findings)

    is_traced = claim.is_audited_by(traced)
    is_audited = is_traced and not (run.failed & {*claim.audit} or run.schedule.lost_traces)
    if is_audited and obligation.of_the_kernel and not run.failed & {*obligation.requires}:
        summary = "Proved for the kernel that its gradient calls show."
        return ObligationResult(name, "pass", "inferred", summary)
    if is_traced and name in claim.audit:
        return ObligationResult(name, "skip", None, "Its kernel has no such part.")
    if is_audited and run.settings.adapted and name == "stationarity" and run.failed <= _HARMLESS:
        summary = "The kernel that its gradient calls show keeps the target."
        return ObligationResult(name, "pass", "inferred", summary)
    if run.is_balanced and name == "stationarity" and not run.failed:
        summary = "Its single moves balance, and it keeps no hidden state."
        return ObligationResult(name, "pass", "inferred", summary)
    return ObligationResult(name, "skip", None, _why_skipped(name, run))


def measured(name: str, findings: list[Finding]) -> ObligationResult:
    """The worst of the obligation's findings speaks for it."""
    worst = min(findings, key=lambda each: ("fail", "error", "pass", "skip").index(each.status))
    if worst.status == "fail":
        findings = [each for each in findings if each.status == "fail"]
    basis: Literal["measured"] | None = "measured" if worst.status in ("fail", "pass") else None
    return ObligationResult(name, worst.status, basis, worst.summary, tuple(findings))


def _is_traced_pass(finding: Finding) -> bool:
    return finding.method == "trace" and finding.status == "pass"


def _is_confirmed(finding: Finding, run: RunResults) -> bool:
    """A trace shows the whole of some obligations only together with others."""
    confirming = OBLIGATIONS[finding.obligation].confirmed_by
    return not _is_traced_pass(finding) or not any(
        other.obligation in confirming and other.method == "trace" and other.status == "fail"
        for other in run.findings
    )


def _with_coverage(finding: Finding, run: RunResults) -> Finding:
    """The transitions that could not be read may be the faulty ones, so a few are no pass."""
    if not _is_traced_pass(finding) or 2 * run.audited >= run.traceable:
        return finding
    counts = f"{run.audited:,} of {run.traceable:,}"
    summary = f"The gradient calls of only {counts} transitions could be read."
    return replace(finding, status="skip", summary=summary)


def _why_skipped(name: str, run: RunResults) -> str:
    settings = run.settings
    obligation = OBLIGATIONS[name]
    is_of_trace = name in settings.claimed.audit
    or_hook = f", or add `{obligation.hook}`" if obligation.hook else ""
    if run.functions is None:
        return "A file of draws cannot show this. An adapter can."
    if UNIVERSAL_PREMISE in run.failed:
        return "This needs chains that are independent."
    if blocking := run.failed & {*obligation.requires, *obligation.confirmed_by}:
        return f"Its gradient calls cannot show this until `{min(blocking)}` holds."
    if settings.fail_fast and run.failed:
        return "The run stopped at the first failure."
    if settings.adapted and name not in ("gradient", "density"):
        return _why_skipped_of_driver(name, run)
    if name in settings.claimed.if_stateless:
        return "This needs single moves that can be scripted, in a kernel that keeps no momentum."
    if obligation.hook and not is_of_trace:
        return f"Add `{obligation.hook}` to the adapter to measure this."
    if is_of_trace and not settings.trace:
        return f"The audit is off. Drop --no-trace{or_hook}."
    if is_of_trace:
        return f"No gradient calls could be read. Take them from `problem.gradient`{or_hook}."
    if "stationarity" in (name, *obligation.implies) and run.transitions >= FEWEST_TRANSITIONS:
        return "This needs exact draws of the target. Give the problem a `draw`."
    return "Too little was run to judge this. Raise the budget."


def _why_skipped_of_driver(name: str, run: RunResults) -> str:
    if name == "stationarity":
        return "This needs a whole audit, or chains that mix on a Gaussian. Raise the budget."
    if name == "convergence":
        return "This is checked only on your own problems, with a budget of 1,100 or more."
    if name == UNIVERSAL_PREMISE:
        return "This needs two chains that move. Return more chains, or raise the budget."
    if name == "statistics" and any(chain.audited for chain in run.warmed):
        return "Return `(draws, statistics)` from `sample_adapted` to have them checked."
    if name == "warm-up" and all(chain.warmup < FULL_WARMUP for chain in run.warmed):
        return f"This needs a warm-up of {FULL_WARMUP:,} draws. Raise the budget."
    if not run.settings.trace:
        return "The audit is off. Drop --no-trace."
    if not run.settings.claimed.trajectory:
        return f"The claim `{run.settings.claim}` names no kernel to audit."
    if reason := next((chain.unread for chain in run.warmed if chain.unread), None):
        return f"The gradient calls could not be read: {reason}."
    return "Too few draws moved to judge this."
