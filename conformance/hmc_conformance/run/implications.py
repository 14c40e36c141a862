"""From findings to one result for each obligation: measured, inferred by the spec, or skipped."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from hmc_conformance.findings import Finding
from hmc_conformance.problems.adapted_problems import FULL_WARMUP
from hmc_conformance.schema import Bound, Cause, Check, Exercised, Plots, Status, Warmed
from hmc_conformance.settings import Settings
from hmc_spec.obligations import OBLIGATIONS, UNIVERSAL_PREMISE

FEWEST_TRANSITIONS = 500
_OF_USE = {"warm-up", "statistics"}  # these can fail in a sampler whose draws are right
_BY_THE_AUDIT = "The kernel in the trace keeps the target. Convergence to it is not tested."


class Findings(NamedTuple):
    """All that a run found. `functions` is None where there was no adapter, only draws."""

    findings: list[Finding]
    transitions: int
    functions: Collection[str] | None
    causes: list[Cause]
    bounds: list[Bound]
    exercised: list[Exercised]
    lost_traces: dict[str, str]
    notes: list[str]
    plots: Plots
    warmed: list[Warmed]
    kernel: str | None = None  # what the trace was read as, with nothing declared
    no_relative: bool = False  # whether, read so, it failed
    coverage: tuple[int, int] = (0, 0)  # the transitions that were read, and were meant to be


def results(found: Findings, settings: Settings) -> dict[str, Check]:
    claim = settings.claimed
    failed = {each.obligation for each in found.findings if each.status == "fail"}
    trusted = [
        _with_coverage(each, *found.coverage)
        for each in found.findings
        if _is_confirmed(each, found.findings)
    ]
    checks = {name: _measured(name, trusted) for name in claim.obligations}
    traced = {it.obligation for it in trusted if (it.method, it.status) == ("trace", "pass")}
    audited = claim.is_audited_by(traced) and not (failed & {*claim.audit} or found.lost_traces)
    for name, check in checks.items():
        obligation = OBLIGATIONS[name]
        if name not in failed and (reasons := claim.refuted_by(name, failed)):
            checks[name] = _inferred(
                name, "fail", f"This follows from the failure of `{reasons[0]}`."
            )
        elif check.status != "skip" or check.findings:
            continue
        elif audited and obligation.of_the_kernel and not failed & {*obligation.requires}:
            checks[name] = _inferred(
                name, "pass", "Proved for the kernel that its gradient calls show."
            )
        elif name in claim.audit and claim.is_audited_by(traced):
            check.summary = "The kernel in the trace has no such part."
        elif settings.adapted and name == "stationarity" and audited and not failed - _OF_USE:
            checks[name] = _inferred(name, "pass", _BY_THE_AUDIT)
        else:
            check.summary = _why_skipped(name, found, failed, settings)
    return checks


def _is_confirmed(finding: Finding, findings: list[Finding]) -> bool:
    doubted = {it.obligation for it in findings if (it.method, it.status) == ("trace", "fail")}
    partial = (finding.method, finding.status) == ("trace", "pass")
    return not (partial and doubted & {*OBLIGATIONS[finding.obligation].confirmed_by})


def _with_coverage(finding: Finding, read: int, meant: int) -> Finding:
    """The transitions that could not be read may be the faulty ones, so a few are no pass."""
    if (finding.method, finding.status) != ("trace", "pass") or 2 * read >= meant:
        return finding
    summary = f"The gradient calls of only {read:,} of {meant:,} transitions could be read."
    return replace(finding, status="skip", summary=summary)


def _inferred(obligation: str, status: Status, summary: str) -> Check:
    return Check(obligation=obligation, status=status, basis="inferred", summary=summary)


def _measured(obligation: str, findings: list[Finding]) -> Check:
    """The worst of the obligation's findings speaks for it."""
    findings = [finding for finding in findings if finding.obligation == obligation]
    for status in ("fail", "error", "pass", "skip"):
        if worst := [finding for finding in findings if finding.status == status]:
            return Check(
                obligation=obligation,
                status=worst[0].status,
                basis="measured" if status in ("fail", "pass") else None,
                summary=worst[0].summary,
                findings=[each.record() for each in (worst if status == "fail" else findings)],
            )
    return Check(obligation=obligation, status="skip", basis=None, summary="")


def _why_skipped(name: str, found: Findings, failed: set[str], settings: Settings) -> str:
    obligation, audited = OBLIGATIONS[name], name in settings.claimed.audit
    hook = f", or add `{obligation.hook}`" if obligation.hook else ""
    if found.functions is None:
        return "A file of draws cannot show this. An adapter can."
    if UNIVERSAL_PREMISE in failed:
        return "This needs chains that are independent."
    if blocking := failed & {*obligation.requires, *obligation.confirmed_by}:
        return f"Its gradient calls cannot show this until `{min(blocking)}` holds."
    if settings.fail_fast and failed:
        return "The run stopped at the first failure."
    if settings.adapted and name != "gradient":
        return _why_skipped_of_driver(name, found, settings)
    if obligation.hook and not audited:
        return f"Add `{obligation.hook}` to the adapter to measure this."
    if audited and not settings.trace:
        return f"The trace is off. Drop --no-trace{hook}."
    if audited:
        return f"No gradient calls could be read. Take the gradients from `problem.gradient`{hook}."
    if "stationarity" in (name, *obligation.implies) and found.transitions >= FEWEST_TRANSITIONS:
        return "This needs exact draws of the target. Give the problem a `draw`."
    return "Too little was run to judge this. Raise the budget."


def _why_skipped_of_driver(name: str, found: Findings, settings: Settings) -> str:
    unread = next((chain.unread for chain in found.warmed if chain.unread), None)
    audited = any(chain.audited for chain in found.warmed)
    if name == "stationarity":
        return (
            "A driver's starts are not exact draws, so only a whole audit of its trace shows this."
        )
    if name == UNIVERSAL_PREMISE:
        return "This needs two chains that move. Return more chains, or raise the budget."
    if name == "statistics" and audited:
        return "Return `(draws, statistics)` from `sample_adapted` to have them checked."
    if name == "warm-up" and all(chain.warmup < FULL_WARMUP for chain in found.warmed):
        return f"This needs a warm-up of {FULL_WARMUP:,} draws. Raise the budget."
    if not settings.trace:
        return "The trace is off. Drop --no-trace."
    if not settings.claimed.trajectory:
        return f"The claim `{settings.claim}` names no kernel to read the trace by."
    if unread:
        return f"The trace could not be read: {unread}."
    return "Too few draws moved to judge this."
