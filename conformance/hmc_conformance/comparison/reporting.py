"""The verdict and the report of a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass

from hmc_conformance.comparison import facts, figures
from hmc_conformance.findings import Finding
from hmc_conformance.render.kernel import FACTS
from hmc_conformance.report import Report
from hmc_conformance.run.obligations import measured
from hmc_conformance.run.results import FEWEST_TRANSITIONS
from hmc_conformance.schema import Check, Comparison, Efficiency, Verdict
from hmc_conformance.settings import Settings
from hmc_spec.obligations import UNIVERSAL_PREMISE

_SKIPS = {
    "same-law": "Too little was run to judge this. Raise the budget.",
    "same-parts": "No fact of the kernel could be read from the gradient calls of both.",
    "same-tuning": "This needs gradient calls that can be read, and a larger budget.",
    "same-efficiency": "This needs more chains of each, and so a larger budget.",
}
_WEAKER = (
    "Only the stored facts and efficiency were compared, which is the weaker test. To compare the "
    "transitions, name the old sampler itself."
)


@dataclass(frozen=True)
class ComparisonResults:
    """`old` and `new` are each sampler's own report. `false_alarm` is the rank tests' share."""

    old: Report
    new: Report
    settings: Settings
    findings: Sequence[Finding]
    efficiencies: list[tuple[Efficiency, Efficiency]]
    false_alarm: float
    transitions: int
    seconds: float
    sampler_seconds: float
    rerun: str | None
    is_stored: bool = False


def obligations_of(adapted: bool, is_stored: bool) -> list[str]:
    own = [] if is_stored else ["same-tuning" if adapted else "same-law"]
    return [*own, "same-parts", "same-efficiency", UNIVERSAL_PREMISE]


def build_report(results: ComparisonResults) -> Report:
    old = results.old
    new = results.new
    ratios = [figures.efficiency_ratio(*pair) for pair in results.efficiencies]
    findings = [
        *results.findings,
        *facts.findings(old.kernel, new.kernel),
        *figures.findings(results.efficiencies, results.false_alarm),
    ]
    independence = _independence(results)
    if independence.status == "fail":
        findings = []
    only = results.settings.only
    *names, _ = obligations_of(bool(results.settings.adapted), results.is_stored)
    checks = [_check(name, findings, results) for name in names if not only or name in only]
    differences = facts.differences(old.kernel, new.kernel) if findings else []
    comparison = Comparison(
        old=old.sampler,
        is_stored=results.is_stored,
        old_kernel=old.kernel,
        differences=differences,
        efficiency_ratios=ratios,
    )
    verdict, sentence = _decide(results, [*checks, independence], comparison)
    old_versions = {
        f"{name} (old)": version
        for name, version in old.versions.items()
        if version != new.versions.get(name)
    }
    return Report(
        verdict=verdict,
        summary=f"{sentence} {_WEAKER}" if results.is_stored and not new.error else sentence,
        sampler=new.sampler,
        settings=results.settings,
        versions=new.versions | old_versions,
        transitions=results.transitions,
        seconds=results.seconds,
        sampler_seconds=results.sampler_seconds,
        checks=[*checks, independence],
        notes=_own_faults(old, new) if verdict == "differs" else [],
        error=new.error,
        kernel=new.kernel,
        efficiency=[pair[1] for pair in results.efficiencies],
        comparison=comparison,
    )


def _check(name: str, findings: list[Finding], results: ComparisonResults) -> Check:
    own = [finding for finding in findings if finding.obligation == name]
    if not own:
        return Check(obligation=name, status="skip", basis=None, summary=_SKIPS[name])
    result = measured(name, own)
    return Check(
        obligation=name,
        status=result.status,
        basis=result.basis,
        summary=result.summary,
        findings=[finding.record() for finding in result.findings],
        rerun=results.rerun if result.status == "fail" else None,
    )


def _independence(results: ComparisonResults) -> Check:
    """The worse of the two samplers' own results."""
    checks = [
        check
        for report in (results.new, results.old)
        for check in report.checks
        if check.obligation == UNIVERSAL_PREMISE
    ]
    return min(checks, key=lambda check: ("fail", "error", "skip", "pass").index(check.status))


def _own_faults(old: Report, new: Report) -> list[str]:
    """A cause that only one side has may be the difference between them."""
    return [
        f"Of the {name} sampler alone: {cause.text}"
        for name, own, other in (("old", old, new), ("new", new, old))
        for cause in own.causes
        if cause.id not in {each.id for each in other.causes}
    ]


def _decide(
    results: ComparisonResults, checks: list[Check], comparison: Comparison
) -> tuple[Verdict, str]:
    *own, independence = checks
    failed = [check for check in own if check.status == "fail"]
    if independence.status == "fail":
        return "inconclusive", "The chains of one sampler share random numbers, so no test applies."
    if failed:
        named = ", ".join(FACTS[each.fact].title for each in comparison.differences)
        sentence = f"They differ in: {named}." if named else failed[0].summary
        return "differs", f"They are not the same sampler. {sentence}"
    if results.new.error:
        return "error", f"The run ended early: {results.new.error.cause}"
    passed = {check.obligation for check in own if check.status == "pass"}
    asked = {*results.settings.only} - {UNIVERSAL_PREMISE}
    # Two live samplers must have more in common than the facts that were read.
    is_enough = bool(passed if results.is_stored else passed - {"same-parts"})
    is_tested = passed >= asked if asked else is_enough
    if results.transitions < FEWEST_TRANSITIONS or not is_tested:
        remedy = "Store the baseline again." if results.is_stored else "Raise the budget."
        return "inconclusive", f"Too little could be compared. {remedy}"
    return "conforms", f"No difference was found in {results.transitions:,} transitions of each."
