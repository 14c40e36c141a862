"""From findings to a verdict."""

import platform
import shlex
from collections.abc import Collection, Sequence
from importlib.metadata import version
from typing import NamedTuple

from hmc_conformance.causes import BIASING, OF_THE_INTEGRATOR
from hmc_conformance.errors import SamplerError
from hmc_conformance.report import Bound, Cause, Check, Failure, Finding, Plots, Report, Verdict
from hmc_conformance.settings import Settings
from hmc_spec.obligations import OBLIGATIONS, Claim

FEWEST_TRANSITIONS = 500
_GEOMETRY = ("involution", "unit-jacobian", "symplectic")
_AUDIT = {
    "hmc": ("leapfrog", "momentum", "acceptance"),
    "nuts": ("leapfrog", "momentum", "tree", "selection"),
}


class Findings(NamedTuple):
    """All that a run found. `functions` is None where there was no adapter, only draws."""

    findings: list[Finding]
    transitions: int
    functions: Collection[str] | None
    causes: list[Cause]
    bounds: list[Bound]
    notes: list[str]
    plots: Plots


def applicable(settings: Settings, only: bool = True) -> list[str]:
    """The obligations of the claim, in order, and of those the ones that were asked for."""
    return [
        name
        for name, obligation in OBLIGATIONS.items()
        if (settings.claim or "hmc") in obligation.claims
        and not (only and settings.only and name not in settings.only)
    ]


def needed(settings: Settings, functions: Collection[str]) -> frozenset[str]:
    """What a run must check: what was asked for, what it is inferred from, and independence."""
    asked, audited = set(applicable(settings)), _AUDIT.get(settings.claim or "hmc", ())
    if "transition" in asked or (asked & set(_GEOMETRY) and "integrate" not in functions):
        asked |= set(audited)
    return frozenset(asked | {"independence"})


def error_report(name: str, settings: Settings, error: BaseException) -> Report:
    failure = _failure(error)
    summary = f"Nothing could be checked: {failure.cause}"
    return Report(
        verdict="error",
        summary=summary,
        sampler=name,
        settings=settings,
        versions=_versions(),
        error=failure,
    )


def build_report(
    name: str,
    settings: Settings,
    found: Findings,
    rerun: Sequence[str] | None,
    error: BaseException | None = None,
) -> Report:
    causes = [*found.causes, *(cause for finding in found.findings for cause in finding.causes)]
    causes = list({cause.id: cause for cause in reversed(causes)}.values())[::-1]
    checks = {key: _measured(key, found, settings) for key in applicable(settings, only=False)}
    _infer(checks, causes, settings, found)
    shown = [
        c
        for key, c in checks.items()
        if key in applicable(settings) or (key == "independence" and c.status == "fail")
    ]
    for check in shown:
        if check.status == "fail" and rerun is not None:
            check.rerun = _rerun(rerun, settings, check)
        if check.status != "fail" and error:
            check.status, check.basis, check.summary = "error", None, "The run ended early."
    verdict, summary = _verdict(shown, settings, found, error)
    return Report(
        verdict=verdict,
        summary=summary,
        sampler=name,
        settings=settings,
        versions=_versions(),
        transitions=found.transitions,
        checks=shown,
        causes=causes if verdict in ("invalid", "differs") else [],
        would_meet=_would_meet(checks, causes, settings) if verdict == "differs" else None,
        bounds=found.bounds,
        notes=found.notes,
        error=_failure(error) if error else None,
        plots=found.plots,
    )


def _failure(error: BaseException) -> Failure:
    if isinstance(error, SamplerError):
        return Failure(cause=error.cause, problem=error.problem, detail=error.detail)
    return Failure(cause="interrupted" if isinstance(error, KeyboardInterrupt) else str(error))


def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("hmc-conformance", "numpy")}
    return packages | {"python": platform.python_version()}


def _measured(obligation: str, found: Findings, settings: Settings) -> Check:
    """The worst of the obligation's findings speaks for it."""
    findings = [finding for finding in found.findings if finding.obligation == obligation]
    for status in ("fail", "error", "pass", "skip"):
        if chosen := [finding for finding in findings if finding.status == status]:
            return Check(
                obligation=obligation,
                status=chosen[0].status,
                basis="measured" if status in ("fail", "pass") else None,
                summary=chosen[0].summary,
                findings=findings if status != "fail" else chosen,
            )
    reason = _why_skipped(obligation, found, settings)
    return Check(obligation=obligation, status="skip", basis=None, summary=reason)


def _why_skipped(obligation: str, found: Findings, settings: Settings) -> str:
    if found.functions is None:
        return "A file of draws cannot show this. An adapter can."
    if settings.fail_fast and any(finding.status == "fail" for finding in found.findings):
        return "The run stopped at the first failure."
    if obligation in _GEOMETRY:
        return "Add `integrate` to the adapter to measure this."
    failed = {finding.obligation for finding in found.findings if finding.status == "fail"}
    if (
        settings.trace
        and failed & {"leapfrog", "tree"}
        and obligation in _AUDIT["hmc"] + _AUDIT["nuts"]
    ):
        return f"The trace cannot show this until `{min(failed & {'leapfrog', 'tree'})}` holds."
    if any(obligation in audited for audited in _AUDIT.values()):
        hook = {"leapfrog": " or add `integrate`", "acceptance": " or add `accept_probability`"}
        remedy = (
            "Have the sampler call `problem.gradient` along its path"
            if settings.trace
            else "Drop --no-trace"
        )
        lack = "No trace could be read" if settings.trace else "The trace is off"
        return f"{lack}. {remedy}{hook.get(obligation, '')}."
    if (
        obligation in ("stationarity", "detailed-balance")
        and found.transitions >= FEWEST_TRANSITIONS
    ):
        return "This needs a target that can be sampled exactly, as the standard problems can."
    return "Too little was run to judge this. Raise the budget."


def _infer(
    checks: dict[str, Check], causes: list[Cause], settings: Settings, found: Findings
) -> None:
    """Fill in what follows from the measured results by the spec."""

    def conclude(obligation: str, status: str, summary: str) -> None:
        check = checks.get(obligation)
        if check and (check.status == "skip" or (check.status, status) == ("pass", "fail")):
            update = {"status": status, "basis": "inferred", "summary": summary, "findings": []}
            checks[obligation] = check.model_copy(update=update)

    def failed(obligation: str) -> bool:
        return obligation in checks and checks[obligation].status == "fail"

    for cause in causes:
        if cause.id in OF_THE_INTEGRATOR:
            conclude("leapfrog", "fail", cause.text)
    audited = _AUDIT.get(settings.claim or "hmc", ())
    traced = {f.obligation for f in found.findings if f.method == "trace"}
    if broken := next(filter(failed, audited), None):
        conclude("transition", "fail", f"It cannot hold, since `{broken}` fails.")
    elif audited and traced >= set(audited):
        conclude(
            "transition", "pass", "The trace shows the reference's path, momentum and accept step."
        )
        for obligation in _GEOMETRY if not failed("transition") else ():
            conclude(
                obligation,
                "pass",
                "The trace shows the reference's leapfrog, which has this property.",
            )
    if failed("stationarity"):
        conclude("detailed-balance", "fail", "Balance would imply stationarity, which fails.")
        conclude("transition", "fail", "The reference kernel is stationary, and this one is not.")


def _refutes_correctness(check: Check, claim: Claim | None) -> bool:
    """A kernel that is out of balance may still keep π, so only a claim of balance is at stake."""
    if check.obligation == "detailed-balance":
        return claim == "reversible" or any(f.method == "oracle" for f in check.findings)
    return check.obligation in ("stationarity", "involution", "unit-jacobian")


def _verdict(
    checks: list[Check], settings: Settings, found: Findings, error: BaseException | None
) -> tuple[Verdict, str]:
    failed = [check for check in checks if check.status == "fail"]
    spent = f"{found.transitions:,} transitions"
    if fatal := [c.obligation for c in failed if _refutes_correctness(c, settings.claim)]:
        return "invalid", f"Its draws cannot be trusted: {_fail(fatal)}."
    if failed:
        names = [c.obligation for c in failed if c.basis == "measured"] or [
            c.obligation for c in failed
        ]
        return "differs", (
            f"It is not the `{settings.claim}` kernel that it claims to be: {_fail(names)}. "
            f"No bias was shown in {spent}, which does not mean that there is none."
        )
    if error or any(check.status == "error" for check in checks):
        return (
            "error",
            f"The run ended early: {_failure(error).cause if error else 'a check broke'}",
        )
    passed = {check.obligation for check in checks if check.status == "pass"}
    if settings.only:
        lacking = [name for name in settings.only if name not in passed]
    else:
        essential = {"stationarity", "transition", "selection"}
        lacking = [] if passed & essential else ["stationarity"]
        lacking += [] if "progress" in passed else ["progress"]
    if lacking:
        return "inconclusive", f"Too little could be checked: nothing shows {', '.join(lacking)}."
    sampled = (
        any(f.method != "oracle" for check in checks for f in check.findings) or not settings.only
    )
    if sampled and found.transitions < FEWEST_TRANSITIONS:
        return "inconclusive", f"{spent} are too few: a verdict needs {FEWEST_TRANSITIONS}."
    scope = (
        f"about {', '.join(settings.only)}" if settings.only else f"in the claim `{settings.claim}`"
    )
    return "conforms", f"Nothing {scope} was refuted in {spent}."


def _fail(obligations: list[str]) -> str:
    *others, last = obligations
    return f"{', '.join(others)} and {last} fail" if others else f"{last} fails"


def _would_meet(checks: dict[str, Check], causes: list[Cause], settings: Settings) -> Claim | None:
    """The strongest claim that a whole run did not refute, unless the cause is a source of bias."""
    passed = {name for name, check in checks.items() if check.status == "pass"}
    sound = passed >= {"stationarity", "progress", "independence"}
    if settings.fail_fast or not sound or any(cause.id in BIASING for cause in causes):
        return None
    return "reversible" if "detailed-balance" in passed else "invariant"


def _rerun(words: Sequence[str], settings: Settings, check: Check) -> str:
    """An inferred failure is rerun whole, since it rests on other checks."""
    options = ["--only", check.obligation] if check.basis == "measured" else []
    options += ["--seed", str(settings.seed), "--budget", str(settings.budget)]
    for name, usual in [("claim", None), ("mass", "dense"), ("dtype", None), ("false_alarm", 1e-6)]:
        if (value := getattr(settings, name)) != usual:
            options += [f"--{name.replace('_', '-')}", str(value)]
    return shlex.join(
        ["hmc-conformance", "check", *words, *options, *["--no-trace"] * (not settings.trace)]
    )
