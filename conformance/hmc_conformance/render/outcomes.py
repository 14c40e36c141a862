"""A report as test results, for JUnit and for pytest. They are green exactly when it exits 0."""

from typing import Literal, NamedTuple

from hmc_conformance.render import terminal, text
from hmc_conformance.schema import Check, ReportData


class CaseOutcome(NamedTuple):
    kind: Literal["pass", "fail", "known", "skip", "error"]
    message: str
    detail: str = ""


def of_check(report: ReportData, check: Check) -> CaseOutcome:
    reason = report.known_failures.get(check.obligation)
    if reason and check.status in ("pass", "fail"):
        message = text.visible(text.expectation(check.obligation, check.status, reason))
        return CaseOutcome("fail" if check.status == "pass" else "known", message)
    detail = terminal.render_failure(report, check) if check.status == "fail" else ""
    return CaseOutcome(check.status, text.visible(check.summary), detail)


def of_run(report: ReportData) -> CaseOutcome:
    """For what no one check shows: a run that broke off, or that could check too little."""
    if report.error or report.exit_code == 2:
        cause = report.error.cause if report.error else text.headline(report)
        return CaseOutcome("error", text.visible(cause), terminal.render(report))
    kind: Literal["pass", "fail"] = "fail" if report.exit_code else "pass"
    return CaseOutcome(kind, text.visible(text.headline(report)), terminal.render(report))
