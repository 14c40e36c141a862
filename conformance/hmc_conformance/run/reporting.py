"""The one place where a report is made."""

import platform
from importlib.metadata import version

from hmc_conformance.errors import SamplerError
from hmc_conformance.report import Report
from hmc_conformance.run.obligations import ObligationResult, obligation_results
from hmc_conformance.run.results import RunResults
from hmc_conformance.run.verdicts import cause_of, decide
from hmc_conformance.schema import Check, Failure
from hmc_conformance.settings import Settings
from hmc_spec.claims import CLAIMS, ClaimName
from hmc_spec.obligations import UNIVERSAL_PREMISE

# Saved draws can show only these, so no other skip is listed for them.
_OF_SAVED_DRAWS = ("transition", "progress")


def error_report(name: str, settings: Settings, error: BaseException) -> Report:
    return build_report(RunResults(name, settings, started=False, error=error))


def build_report(run: RunResults) -> Report:
    results = obligation_results(run) if run.started and not run.obstacle else {}
    shown = [result for result in results.values() if _is_shown(result, run)]
    verdict, sentence = decide(run, shown)
    would_meet = _would_meet(results, run) if verdict == "differs" else None
    if would_meet and CLAIMS[would_meet].audit:
        sentence += f" Its gradient calls show {run.kernel}."
    # A driver's verdict already names the trace that was lost.
    lost = [] if verdict == "inconclusive" and run.settings.adapted else _lost_traces(run)
    packages = {name: version(name) for name in ("hmc-conformance", "numpy")}
    return Report(
        verdict=verdict,
        summary=" ".join(filter(None, [run.preface, sentence, run.postscript])),
        sampler=run.sampler,
        settings=run.settings,
        versions={**packages, "python": platform.python_version(), **run.versions},
        transitions=run.transitions,
        seconds=run.seconds,
        sampler_seconds=run.sampler_seconds,
        checks=[_check(result, run) for result in shown],
        causes=list(run.causes) if verdict in ("invalid", "differs") else [],
        would_meet=would_meet,
        bounds=list(run.bounds),
        exercised=run.schedule.exercised,
        warmed=list(run.warmed),
        convergence=run.schedule.convergence,
        kernel=run.facts,
        efficiency=run.schedule.efficiency,
        notes=[*run.notes, *lost],
        error=_failure(run.error) if run.error else None,
        plots=run.plots,
    )


def _is_shown(result: ObligationResult, run: RunResults) -> bool:
    """Every other check rests on independence, so its failure is shown even if not asked for."""
    is_beyond_draws = run.schedule.saved is not None and result.obligation not in _OF_SAVED_DRAWS
    if is_beyond_draws and result.status == "skip":
        return False
    voids_the_rest = result.obligation == UNIVERSAL_PREMISE and result.status == "fail"
    return not run.settings.only or result.obligation in run.settings.only or voids_the_rest


def _check(result: ObligationResult, run: RunResults) -> Check:
    if run.error and result.status != "fail":
        result = result._replace(status="error", basis=None, summary="The run ended early.")
    return Check(
        obligation=result.obligation,
        status=result.status,
        basis=result.basis,
        summary=result.summary,
        findings=[finding.record() for finding in result.findings],
        rerun=run.rerun if result.status == "fail" else None,
    )


def _lost_traces(run: RunResults) -> list[str]:
    """Where some of the trace was read, the problems that it says nothing about."""
    lost = run.schedule.lost_traces
    is_read = run.kernel or any(finding.method == "trace" for finding in run.findings)
    if run.failed or not (is_read and lost):
        return []
    reason = next(iter(lost.values()))
    if len(lost) > len(run.schedule.exercised) / 2:
        return [f"On most problems the gradient calls could not be read: {reason}."]
    names = "; ".join(lost)
    return [f"The gradient calls could not all be read ({reason}), and show nothing on: {names}."]


def _would_meet(results: dict[str, ObligationResult], run: RunResults) -> ClaimName | None:
    """The strongest weaker claim that was not refuted, and only if a valid kernel was fitted."""
    if run.settings.fail_fast or run.is_no_relative:
        return None
    failed = {name for name, result in results.items() if result.status == "fail"}
    passed = {name for name, result in results.items() if result.status == "pass"}
    # Once part of the audit fails, the rest goes unseen, and only a second audit can vouch for it.
    audit_holds = not failed & {*run.settings.claimed.audit}
    is_fitted = audit_holds and run.causes and all(cause.valid for cause in run.causes)
    lasting = {
        each.obligation for each in run.findings if each.status == "fail" and not each.transient
    }
    for claim in (CLAIMS[name] for name in run.settings.claimed.weaker):
        is_unrefuted = not (failed & {*claim.others} or lasting & {*claim.if_stateless})
        if is_unrefuted and passed >= {*claim.fatal} and (run.kernel if claim.audit else is_fitted):
            return claim.name
    return None


def _failure(error: BaseException) -> Failure:
    if isinstance(error, SamplerError):
        return Failure(cause=error.cause, problem=error.problem, detail=error.detail)
    return Failure(cause=cause_of(error))
