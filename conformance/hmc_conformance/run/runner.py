"""The one run loop: a schedule proposes rounds, an executor plays them, and evidence adds up."""

import itertools
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from hmc_conformance.checks.chains.splitting import Read, kernel_read
from hmc_conformance.checks.registry import POINTWISE
from hmc_conformance.errors import InputError, SamplerError
from hmc_conformance.evidence.of_run import RunEvidence
from hmc_conformance.experiments.record import Record
from hmc_conformance.experiments.session import Profile, Session
from hmc_conformance.report import Report
from hmc_conformance.run import tasks
from hmc_conformance.run.adapted import DriverSchedule
from hmc_conformance.run.figures import figures, plots
from hmc_conformance.run.implications import Findings
from hmc_conformance.run.rereading import Reread, reread
from hmc_conformance.run.schedule import ChainSchedule, Schedule
from hmc_conformance.run.tasks import Failed, Outcome, Round
from hmc_conformance.run.verdicts import build_report, error_report
from hmc_conformance.samplers.executor import Executor
from hmc_conformance.schema import Cause, Warmed
from hmc_conformance.settings import Dtype, Settings
from hmc_spec.claims import CLAIMS, Claim
from hmc_spec.obligations import UNIVERSAL_PREMISE

Progress = Callable[[int, int], None]

_PREMISE_TRIAL = 5000  # transitions that a premise gets to fail in, once all that was asked has
_WIDENED = "The sampler returns float32 values as float64, so it was judged at float32's precision."


def run(
    executor: Executor[Session],
    name: str,
    settings: Settings,
    rerun: Sequence[str] | None,
    progress: Progress | None = None,
    schedule: Schedule | None = None,
) -> Report:
    """Whatever stops the sampler, the report keeps the findings made before it."""
    started = time.perf_counter()
    error: BaseException | None = None
    try:
        profile = next(executor.map(Session.profile, [None]))
    except (InputError, SamplerError, KeyboardInterrupt) as caught:
        return error_report(name, settings, caught)
    with np.errstate(all="ignore"):
        usual = DriverSchedule if profile.settings.adapted else ChainSchedule
        this = _Run(executor, profile, schedule or usual(profile), progress)
        try:
            this.sample()
            this.explain()
        except (InputError, SamplerError, KeyboardInterrupt) as caught:
            error = caught
        report = build_report(name, profile.settings, this.findings(), rerun, error)
    report.versions |= profile.versions
    report.seconds, report.sampler_seconds = time.perf_counter() - started, this.seconds
    return report


class _Run:
    def __init__(
        self,
        executor: Executor[Session],
        profile: Profile,
        schedule: Schedule,
        progress: Progress | None,
    ) -> None:
        self.executor, self.profile, self.schedule = executor, profile, schedule
        self.settings, self.progress = profile.settings, progress
        self.asked = set(self.settings.only or self.settings.claimed.obligations)
        batched = "sample_batch" in (profile.functions or ())
        self.evidence = RunEvidence(profile.plans, self.settings, batched)
        self.dtype: Dtype = self.settings.dtype or "float64"
        self.spent, self.seconds, self.widened = 0, 0.0, False
        self.traceable = 0
        self.audited = 0
        self.records: list[Record] = []
        self.causes: list[Cause] = []
        self.reread = Reread()
        self.warmed: list[Warmed] = []
        self.figures: dict[str, Any] = {}
        self._numbers = itertools.count()

    def sample(self) -> None:
        self._play(self.schedule.wave(self.evidence, self.spent))
        self._check_pointwise()
        while not self._finished() and (wave := self.schedule.wave(self.evidence, self.spent)):
            self._play(wave)
        self.evidence.over = True
        self._play(self.schedule.closing(self.evidence, self.spent))

    def explain(self) -> None:
        read = self.evidence.shared().of(Read)
        if failures := self.evidence.failures():
            refutations, fades = self.evidence.refutations(), self.schedule.fades()
            failed = Failed(self.records, refutations, read, fades, self.dtype)
            self.causes = next(self.executor.map(tasks.diagnose, [failed]))
        if failures and (wider := self._wider_claim(failures)):
            self.reread = next(self.executor.map(reread, [(wider, self.records, failures)]))
            self.causes = [*self.reread.causes, *self.causes]
        first = [record for record in self.records if record.problem == 0]
        shown = first, failures.get("leapfrog"), read
        self.figures = next(self.executor.map(figures, [shown]))

    def _wider_claim(self, failures: Collection[str]) -> Claim | None:
        """One whose audit the sampler may pass, or that may read a trace which this one cannot."""
        claim, settings = self.settings.claimed, self.settings
        biased = {*claim.fatal} & {*failures} and not self.schedule.lost_traces()
        if settings.fail_fast or settings.only or biased or UNIVERSAL_PREMISE in failures:
            return None
        return next((CLAIMS[name] for name in claim.weaker if CLAIMS[name].audit), None)

    def findings(self) -> Findings:
        return Findings(
            self.evidence.findings(),
            self.spent,
            self.profile.functions,
            self.causes,
            self.evidence.bounds(),
            self.schedule.exercised(),
            self.schedule.lost_traces(),
            self.schedule.notes() + ([_WIDENED] if self.widened else []),
            plots(self.evidence).model_copy(update=self.figures),
            self.warmed,
            self.reread.kernel or kernel_read(self.evidence.shared()),
            self.reread.refuted,
            (self.audited, self.traceable),
        )

    def _finished(self) -> bool:
        failed = self.evidence.failures().keys()
        if self.settings.fail_fast and (
            failed & {*self.asked, UNIVERSAL_PREMISE}
            or any(self.settings.claimed.refuted_by(name, failed) for name in self.asked)
        ):
            return True
        sought = self.evidence.open_obligations()
        sought -= {UNIVERSAL_PREMISE} - self.asked
        return not sought or (self.spent > _PREMISE_TRIAL and self.asked <= failed - sought)

    def _check_pointwise(self) -> None:
        functions = self.profile.functions
        chosen = [
            (index, self.dtype)
            for index, check in enumerate(POINTWISE)
            if check.obligation in self.evidence.needed
            and functions is not None
            and functions >= set(check.needs)
        ]
        for finding, seconds in self.executor.map(tasks.pointwise, chosen):
            self.evidence.pointwise.append(finding)
            self.seconds += seconds
            if finding.status == "fail" and self.settings.fail_fast and self._finished():
                break

    def _play(self, wave: list[Round]) -> None:
        doubts = self._doubts()
        open_checks = {batch: self.evidence.open_checks(batch) for batch in (False, True)}
        wave = [
            task._replace(
                number=next(self._numbers),
                checks=frozenset(open_checks[task.source.batch]),
                history=self.evidence.history(task.source),
            )
            for task in wave
        ]
        for task, outcome in zip(wave, self.executor.map(tasks.play, wave), strict=True):
            self._enter(task, outcome)
            if self._finished() or self._doubts() > doubts:  # then the schedule must think again
                break

    def _doubts(self) -> int:
        return sum(finding.transient for finding in self.evidence.refutations())

    def _enter(self, task: Round, outcome: Outcome) -> None:
        self.spent, self.seconds = self.spent + outcome.transitions, self.seconds + outcome.seconds
        self.traceable += outcome.transitions * task.traceable
        self.audited += outcome.transitions * outcome.read
        if outcome.unreadable:
            self.evidence.lose_trace(task.source)
        if outcome.memoryless:
            self.evidence.rule_out_start_up()
        self.evidence.add(task.source, outcome.results, self.spent, outcome.refusal)
        self.records += filter(None, [outcome.record])
        self.warmed += outcome.warmed
        self.dtype = "float32" if outcome.coarse else self.dtype
        self.widened |= outcome.widened
        if self.progress:
            self.progress(self.spent, self.settings.budget or self.spent)
        self.schedule.update(task, outcome)
