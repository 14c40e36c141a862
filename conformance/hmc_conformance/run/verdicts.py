"""The one table of verdicts, for live chains, drivers and saved draws alike.

Each row is a verdict and its condition, which returns the verdict's sentence if it holds. The first
row that holds decides.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from hmc_conformance.errors import SamplerError
from hmc_conformance.findings import Finding
from hmc_conformance.run.bias_profile import Trend
from hmc_conformance.run.follow_ups import LEAST_MIXED
from hmc_conformance.run.obligations import ObligationResult
from hmc_conformance.run.results import FEWEST_TRANSITIONS, RunResults
from hmc_conformance.schema import Status, Verdict
from hmc_spec.claims import CLAIMS
from hmc_spec.obligations import OBLIGATIONS


@dataclass(frozen=True)
class _Case:
    """A run, and the results of the obligations that its report shows."""

    run: RunResults
    results: list[ObligationResult]

    def with_status(self, status: Status) -> list[str]:
        return [result.obligation for result in self.results if result.status == status]

    @property
    def failed(self) -> list[str]:
        """Draws that have not converged are no fault of the sampler's."""
        return [name for name in self.with_status("fail") if name != "convergence"]

    @property
    def rests_on_draws(self) -> bool:
        """Whether a driver has no audit at all, and its draws on Gaussian targets have passed."""
        return not self.audited_after_warm_up and any(
            finding.obligation == "stationarity" and finding.status == "pass"
            for finding in self.findings
        )

    @property
    def findings(self) -> list[Finding]:
        return [finding for result in self.results for finding in result.findings]

    @property
    def is_audited(self) -> bool:
        """Whether each move was held against the claimed kernel's, so that no mixing is needed."""
        passed = self.with_status("pass")
        by_trace = self.run.settings.claimed.is_audited_by(passed)
        by_replicates = any(OBLIGATIONS[name].is_the_kernel for name in passed)
        return by_replicates or (by_trace and not self.run.schedule.lost_traces)

    @property
    def is_pointwise(self) -> bool:
        """Whether all that was asked for passed at points, which takes no transitions."""
        measured = {
            finding.obligation
            for finding in self.findings
            if finding.method == "oracle" and finding.status == "pass"
        }
        return bool(self.run.settings.only) and measured >= {*self.run.settings.only}

    @property
    def untested(self) -> list[ObligationResult]:
        """The obligations that a pass needs, and that did not pass."""
        settings = self.run.settings
        if settings.only:
            needed = settings.only
        elif settings.adapted:
            needed = ("stationarity",) if self.rests_on_draws else ("fixed-kernel", "stationarity")
        else:
            needed = ("progress",) if self.is_audited else ("stationarity", "progress")
        return [
            each for each in self.results if each.obligation in needed and each.status != "pass"
        ]

    @property
    def needs_audit(self) -> bool:
        """With no exact starts, the audit is all that a pass of a driver's kernel can rest on."""
        settings = self.run.settings
        of_kernel = {*settings.claimed.audit, "fixed-kernel"}
        is_asked = of_kernel & {*settings.only} if settings.only else not self.rests_on_draws
        return bool(settings.adapted and is_asked)

    @property
    def audited_after_warm_up(self) -> int:
        return sum(chain.audited for chain in self.run.warmed)

    @property
    def scope(self) -> str:
        only = self.run.settings.only
        return f"about {', '.join(only)}" if only else f"in the claim `{self.run.settings.claim}`"


def cause_of(error: BaseException) -> str:
    if isinstance(error, SamplerError):
        return error.cause
    return "interrupted" if isinstance(error, KeyboardInterrupt) else str(error)


def _fail(obligations: Iterable[str]) -> str:
    *others, last = dict.fromkeys(obligations)
    return f"{', '.join(others)} and {last} fail" if others else f"{last} fails"


def _never_started(case: _Case) -> str | None:
    error = case.run.error
    return (
        f"Nothing could be checked: {cause_of(error)}" if error and not case.run.started else None
    )


def _test_does_not_apply(case: _Case) -> str | None:
    obstacle = case.run.obstacle
    return obstacle and f"No verdict on the sampler, since the test does not apply. {obstacle}."


def _is_wrong_in_the_long_run(case: _Case) -> str | None:
    """The theorem is broken at a point, or there is a bias that no hidden state explains.

    A kernel that is out of balance may still keep π, so that counts only if balance is claimed.
    """
    fatal = [
        finding.obligation
        for finding in case.findings
        if finding.status == "fail"
        if (
            OBLIGATIONS[finding.obligation].of_the_theorem
            if finding.method == "oracle"
            else finding.obligation in case.run.settings.claimed.fatal and not finding.transient
        )
    ]
    return f"Its draws cannot be trusted: {_fail(fatal)}." if fatal else None


def _model_is_wrong(case: _Case) -> str | None:
    if "density" not in case.failed:
        return None
    others = [name for name in case.failed if name != "density"]
    return (
        "The model's density is not the law of its own simulator, so a correct sampler draws from "
        "another posterior than the one that is meant."
    ) + (f" Besides that, {_fail(others)}." if others else "")


def _driver_fails(case: _Case) -> str | None:
    failed = case.failed
    if not (failed and case.run.settings.adapted):
        return None
    sentence = f"As its users run it, {_fail(failed)}."
    if "stationarity" in failed:
        return f"{sentence} Its draws on a Gaussian target do not have that law."
    if {*failed} & {*case.run.settings.claimed.audit, "fixed-kernel"}:
        sentence += " Its draws may be biased: from a driver's own starts, that is not tested."
    return sentence


def _is_biased_at_first(case: _Case) -> str | None:
    failed = case.failed
    if not {*failed} & {*case.run.settings.claimed.fatal}:
        return None
    if all(finding.method == "scripted" for finding in case.findings if finding.status == "fail"):
        return (
            f"The first move of a call is out of balance: {_fail(failed)}. The sampler may keep "
            "hidden state, so its later moves may be right."
        )
    trend, length = case.run.schedule.bias
    course = {
        Trend.FADES: f"The error fades within {length} draws.",
        Trend.PERSISTS: f"The error does not fade within {length} draws, so it may well last.",
        Trend.UNKNOWN: "This run could not tell whether the error fades.",
    }[trend]
    remark = f"The sampler may keep hidden state that starts out of equilibrium. {course}"
    if case.run.settings.fail_fast:
        remark = "Run without --fail-fast to see whether the error is only in the first draws."
    return f"Chains that start at exact draws go wrong: {_fail(failed)}. {remark}"


def _is_another_kernel(case: _Case) -> str | None:
    if not (failed := case.failed):
        return None
    return (
        f"It is not the `{case.run.settings.claim}` kernel that it claims to be: {_fail(failed)}. "
        f"No bias was shown in {case.run.transitions:,} transitions, which does not mean that "
        "there is none."
    )


def _ended_early(case: _Case) -> str | None:
    return f"The run ended early: {cause_of(case.run.error)}" if case.run.error else None


def _a_check_broke(case: _Case) -> str | None:
    broken = [result for result in case.results if result.status == "error"]
    return f"A check could not be run: {broken[0].summary}" if broken else None


def _too_few_saved_draws(case: _Case) -> str | None:
    saved = case.run.schedule.saved
    if saved is None or case.run.transitions >= max(saved / 2, FEWEST_TRANSITIONS):
        return None
    if case.run.schedule.illegible:
        return "The draws have too few digits for the size of their moves. Save more digits."
    return f"Too few draws: {saved:,} transitions, and a verdict needs {FEWEST_TRANSITIONS}."


def _drivers_trace_is_lost(case: _Case) -> str | None:
    lost = case.run.schedule.lost_traces
    if not (lost and case.run.settings.adapted and (case.untested or case.needs_audit)):
        return None
    problem, reason = next(iter(lost.items()))
    return (
        f"On {problem}, the gradient calls could not be read: {reason}. To test the draws alone, "
        "give --claim invariant."
    )


def _has_not_converged(case: _Case) -> str | None:
    found = next((each for each in case.results if each.obligation == "convergence"), None)
    if not found or found.status != "fail":
        return None
    is_right = (
        case.audited_after_warm_up >= FEWEST_TRANSITIONS and not case.run.schedule.lost_traces
    )
    opening = "The sampler is right, but these" if is_right else "These"
    return (
        f"{opening} draws cannot be trusted: reparameterise the model, or try a higher target "
        f"acceptance rate or a longer run. {found.summary}"
    )


def _too_few_transitions(case: _Case) -> str | None:
    run = case.run
    is_unanswerable = bool(run.settings.only and case.untested)
    if run.settings.adapted or case.is_pointwise or is_unanswerable:
        return None
    sentence = f"{run.transitions} transitions are too few: a verdict needs {FEWEST_TRANSITIONS}."
    return sentence if run.transitions < FEWEST_TRANSITIONS else None


def _something_is_untested(case: _Case) -> str | None:
    if not case.untested:
        return None
    names = ", ".join(result.obligation for result in case.untested)
    return f"Too little could be checked: nothing tested {names}. {case.untested[-1].summary}"


def _too_few_audited(case: _Case) -> str | None:
    count = case.audited_after_warm_up
    if not case.needs_audit or count >= FEWEST_TRANSITIONS:
        return None
    needs = f"a verdict needs {FEWEST_TRANSITIONS}"
    return f"{count} audited transitions are too few: {needs}. Raise the budget."


def _chains_did_not_mix(case: _Case) -> str | None:
    run = case.run
    mixed = sum(each.transitions for each in run.schedule.exercised if each.forgets_start_in)
    rests_on_draws = any(finding.method == "exact starts" for finding in case.findings)
    if not rests_on_draws or case.is_audited or case.is_pointwise:
        return None
    if mixed >= LEAST_MIXED * run.transitions:
        return None
    return (
        "The chains stayed near their exact starts, so their draws show nothing of the long-run "
        "law. Let the sampler follow the problem's step size, or raise the budget."
    )


def _driver_is_unrefuted(case: _Case) -> str | None:
    if not case.run.settings.adapted:
        return None
    if case.rests_on_draws:
        return (
            "Its draws fit the Gaussian targets. Its transitions were not audited, so this shows "
            "no more than `invariant`, and a small bias could go unseen."
        )
    count = case.audited_after_warm_up
    return f"Nothing {case.scope} was refuted in {count:,} transitions after warm-up."


def _is_unrefuted(case: _Case) -> str:
    run = case.run
    claim = run.settings.claimed
    sentence = f"Nothing {case.scope} was refuted in {run.transitions:,} transitions."
    if run.settings.only:
        return sentence
    if claim.audit and not case.is_audited:
        passed = {*case.with_status("pass")}
        weaker = (CLAIMS[name] for name in claim.weaker)
        shown = next(each.name for each in weaker if not each.audit and passed >= {*each.fatal})
        unread = "Its gradient calls could not all be read"
        return f"{sentence} {unread}, so this shows no more than `{shown}`."
    return f"{sentence} Its gradient calls show {run.kernel}." if run.kernel else sentence


VERDICTS: list[tuple[Verdict, Callable[[_Case], str | None]]] = [
    ("error", _never_started),
    ("inconclusive", _test_does_not_apply),
    ("invalid", _is_wrong_in_the_long_run),
    ("differs", _model_is_wrong),
    ("differs", _driver_fails),
    ("differs", _is_biased_at_first),
    ("differs", _is_another_kernel),
    ("error", _ended_early),
    ("error", _a_check_broke),
    ("inconclusive", _too_few_saved_draws),
    ("inconclusive", _has_not_converged),
    ("inconclusive", _drivers_trace_is_lost),
    ("inconclusive", _too_few_transitions),
    ("inconclusive", _something_is_untested),
    ("inconclusive", _too_few_audited),
    ("inconclusive", _chains_did_not_mix),
    ("conforms", _driver_is_unrefuted),
    ("conforms", _is_unrefuted),
]


def decide(run: RunResults, results: list[ObligationResult]) -> tuple[Verdict, str]:
    case = _Case(run, results)
    sentences = ((verdict, condition(case)) for verdict, condition in VERDICTS)
    return next((verdict, sentence) for verdict, sentence in sentences if sentence)
