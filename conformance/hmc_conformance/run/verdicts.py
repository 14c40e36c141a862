"""From the obligations' results to a verdict, and the report that holds it."""

import platform
from collections.abc import Sequence
from importlib.metadata import version

from hmc_conformance.errors import SamplerError
from hmc_conformance.report import Report
from hmc_conformance.run.implications import FEWEST_TRANSITIONS, Findings, results
from hmc_conformance.run.rerun import rerun_command
from hmc_conformance.schema import Check, Failure, Verdict
from hmc_conformance.settings import Settings
from hmc_spec.claims import CLAIMS, Claim, ClaimName
from hmc_spec.obligations import OBLIGATIONS, UNIVERSAL_PREMISE

_LEAST_MIXED = 0.1  # of the transitions, on problems where chains forgot their start


def error_report(name: str, settings: Settings, error: BaseException) -> Report:
    return Report(
        verdict="error",
        summary=f"Nothing could be checked: {_failure(error).cause}",
        sampler=name,
        settings=settings,
        versions=_versions(),
        error=_failure(error),
    )


def build_report(
    name: str,
    settings: Settings,
    found: Findings,
    rerun: Sequence[str] | None,
    error: BaseException | None = None,
) -> Report:
    checks = results(found, settings)
    shown = [check for check in checks.values() if _is_shown(check, settings)]
    for check in shown:
        if check.status == "fail" and rerun is not None:
            check.rerun = rerun_command(rerun, settings)
        if check.status != "fail" and error:
            check.status, check.basis, check.summary = "error", None, "The run ended early."
    verdict, summary = (
        _refuted(shown, settings, found.transitions)
        or (error and ("error", f"The run ended early: {_failure(error).cause}"))
        or _unrefuted(shown, settings, found)
    )
    would_meet = _would_meet(checks, found, settings) if verdict == "differs" else None
    if would_meet and CLAIMS[would_meet].audit:
        summary += f" Its trace shows {found.kernel}."
    return Report(
        verdict=verdict,
        summary=summary,
        sampler=name,
        settings=settings,
        versions=_versions(),
        transitions=found.transitions,
        checks=shown,
        causes=found.causes if verdict in ("invalid", "differs") else [],
        would_meet=would_meet,
        bounds=found.bounds,
        exercised=found.exercised,
        warmed=found.warmed,
        notes=found.notes
        + ([] if verdict == "inconclusive" and settings.adapted else _lost(found, checks)),
        error=_failure(error) if error else None,
        plots=found.plots,
    )


def _is_shown(check: Check, settings: Settings) -> bool:
    """Every other check rests on independence, so its failure is shown even if not asked for."""
    voids_the_rest = (check.obligation, check.status) == (UNIVERSAL_PREMISE, "fail")
    return not settings.only or check.obligation in settings.only or voids_the_rest


def _lost(found: Findings, checks: dict[str, Check]) -> list[str]:
    """Where some of the trace was read, the problems that it says nothing about."""
    read = any(each.method == "trace" for it in checks.values() for each in it.findings)
    if not ((read or found.kernel) and found.lost_traces) or any(
        it.status == "fail" for it in checks.values()
    ):
        return []
    reason, names = next(iter(found.lost_traces.values())), "; ".join(found.lost_traces)
    if len(found.lost_traces) > len(found.exercised) / 2:
        return [f"On most problems the trace could not be read: {reason}."]
    return [f"The trace could not be read to the end ({reason}), and shows nothing on: {names}."]


def _refutes_correctness(check: Check, claim: Claim) -> bool:
    """A kernel that is out of balance may still keep π, so only a claim of balance is at stake."""
    of_the_theorem = OBLIGATIONS[check.obligation].of_the_theorem
    return any(
        of_the_theorem
        if it.method == "oracle"
        else check.obligation in claim.fatal and not it.transient
        for it in check.findings
    )


def _refuted(checks: list[Check], settings: Settings, spent: int) -> tuple[Verdict, str] | None:
    if not (failed := [check for check in checks if check.status == "fail"]):
        return None
    claim = settings.claimed
    if fatal := [check for check in failed if _refutes_correctness(check, claim)]:
        return "invalid", f"Its draws cannot be trusted: {_fail(fatal)}."
    if settings.adapted:
        kernel = any(check.obligation in (*claim.audit, "fixed-kernel") for check in failed)
        doubt = " Its draws may be biased: from a driver's own starts, that is not tested."
        return "differs", f"As its users run it, {_fail(failed)}.{doubt if kernel else ''}"
    if not any(check.obligation in claim.fatal for check in failed):
        return "differs", (
            f"It is not the `{claim.name}` kernel that it claims to be: {_fail(failed)}. "
            f"No bias was shown in {spent:,} transitions, which does not mean that there is none."
        )
    lasting = (
        "Run without --fail-fast to see whether the error lasts, or is only in the first draws."
        if settings.fail_fast
        else f"In {spent:,} transitions the error was not shown to last to the end of long chains."
    )
    return "differs", f"Chains that start at exact draws go wrong: {_fail(failed)}. {lasting}"


def _fail(checks: list[Check]) -> str:
    *others, last = [check.obligation for check in checks]
    return f"{', '.join(others)} and {last} fail" if others else f"{last} fails"


def _unrefuted(checks: list[Check], settings: Settings, found: Findings) -> tuple[Verdict, str]:
    if broken := [check for check in checks if check.status == "error"]:
        return "error", f"A check could not be run: {broken[0].summary}"
    if settings.adapted:
        return _of_driver(checks, settings, found)
    claim, spent = settings.claimed, found.transitions
    passed = {check.obligation for check in checks if check.status == "pass"}
    # Where each move was held against the claimed kernel's, stationarity follows without mixing.
    whole_audit = claim.is_audited_by(passed) and not found.lost_traces
    audited = whole_audit or any(OBLIGATIONS[name].is_the_kernel for name in passed)
    passed |= {"stationarity"} if audited and not settings.only else set()
    lacking = [name for name in settings.only or ("stationarity", "progress") if name not in passed]
    pointwise = settings.only and all(
        any(f.method == "oracle" and f.status == "pass" for f in check.findings) for check in checks
    )
    if spent < FEWEST_TRANSITIONS and not pointwise and not (settings.only and lacking):
        return (
            "inconclusive",
            f"{spent} transitions are too few: a verdict needs {FEWEST_TRANSITIONS}.",
        )
    if lacking:
        return "inconclusive", f"Too little could be checked: nothing tested {', '.join(lacking)}."
    mixed = sum(each.transitions for each in found.exercised if each.forgets_start_in)
    by_chains = any(it.method == "exact starts" for check in checks for it in check.findings)
    if by_chains and not (audited or pointwise) and mixed < _LEAST_MIXED * spent:
        return "inconclusive", (
            "The chains stayed near their exact starts, so their draws show nothing of the "
            "long-run law. Let the sampler follow the problem's step size, or raise the budget."
        )
    scope = f"about {', '.join(settings.only)}" if settings.only else f"in the claim `{claim.name}`"
    summary = f"Nothing {scope} was refuted in {spent:,} transitions."
    if claim.audit and not (audited or settings.only):
        weaker = next(
            name
            for name in claim.weaker
            if not CLAIMS[name].audit and passed >= {*CLAIMS[name].fatal}
        )
        summary += f" Its trace could not all be read, so this shows no more than `{weaker}`."
    elif found.kernel and not settings.only:
        summary += f" Its trace shows {found.kernel}."
    return "conforms", summary


def _of_driver(checks: list[Check], settings: Settings, found: Findings) -> tuple[Verdict, str]:
    """With no exact starts, the audit is all that a pass can rest on."""
    claim, audited = settings.claimed, sum(chain.audited for chain in found.warmed)
    wanted = settings.only or ("fixed-kernel", "stationarity")
    lacking = [it for it in checks if it.obligation in wanted and it.status != "pass"]
    by_audit = any(name in (*claim.audit, "fixed-kernel") for name in wanted)
    if found.lost_traces and (lacking or by_audit):
        problem, reason = next(iter(found.lost_traces.items()))
        return "inconclusive", f"On {problem}, the trace could not be read: {reason}."
    if lacking:
        names = ", ".join(check.obligation for check in lacking)
        return "inconclusive", f"Nothing shows {names}. {lacking[-1].summary}"
    if by_audit and audited < FEWEST_TRANSITIONS:
        few = f"{audited} audited transitions are too few: a verdict needs {FEWEST_TRANSITIONS}."
        return "inconclusive", f"{few} Raise the budget."
    scope = f"about {', '.join(settings.only)}" if settings.only else f"in the claim `{claim.name}`"
    return "conforms", (
        f"Nothing {scope} was refuted in {audited:,} transitions after warm-up, each held against "
        "the step size and mass in its trace. That does not show that the chains had converged."
    )


def _would_meet(checks: dict[str, Check], found: Findings, settings: Settings) -> ClaimName | None:
    """The strongest weaker claim that was not refuted, and only if a valid kernel was fitted."""
    failed = {name for name, check in checks.items() if check.status == "fail"}
    passed = {name for name, check in checks.items() if check.status == "pass"}
    # Once part of the audit fails, the rest goes unseen, and only a second audit can vouch for it.
    audit_holds = not failed & {*settings.claimed.audit}
    fitted = audit_holds and found.causes and all(cause.valid for cause in found.causes)
    if settings.fail_fast or found.no_relative:
        return None
    for claim in (CLAIMS[name] for name in settings.claimed.weaker):
        unrefuted = not failed & ({*claim.obligations} - {*claim.audit}) and passed >= {
            *claim.fatal
        }
        if unrefuted and (found.kernel if claim.audit else fitted):
            return claim.name
    return None


def _failure(error: BaseException) -> Failure:
    if isinstance(error, SamplerError):
        return Failure(cause=error.cause, problem=error.problem, detail=error.detail)
    return Failure(cause="interrupted" if isinstance(error, KeyboardInterrupt) else str(error))


def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("hmc-conformance", "numpy")}
    return packages | {"python": platform.python_version()}
