"""The one run loop: a schedule proposes rounds, an executor plays them, and evidence adds up."""

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hmc_conformance.balance.measure import measure
from hmc_conformance.balance.memory import find_memory
from hmc_conformance.checks.registry import POINTWISE
from hmc_conformance.errors import InputError, SamplerError
from hmc_conformance.evidence.of_run import RunEvidence
from hmc_conformance.experiments.record import Record
from hmc_conformance.experiments.session import Profile, Session
from hmc_conformance.findings import Finding
from hmc_conformance.report import Report
from hmc_conformance.run import rereading, tasks
from hmc_conformance.run.adapted import DriverSchedule
from hmc_conformance.run.bias_profile import Trend
from hmc_conformance.run.exact_balance import BalanceSchedule
from hmc_conformance.run.figures import figures, plots
from hmc_conformance.run.kernel_facts import kernel_facts
from hmc_conformance.run.kernel_text import describe_kernel
from hmc_conformance.run.reporting import build_report
from hmc_conformance.run.rerun import rerun_command
from hmc_conformance.run.results import RunResults
from hmc_conformance.run.rounds import Outcome, Round, Schedule
from hmc_conformance.run.schedule import ChainSchedule
from hmc_conformance.samplers.executor import Executor
from hmc_conformance.schema import Warmed
from hmc_conformance.settings import Dtype, Settings
from hmc_conformance.trace.estimate import KernelEstimate
from hmc_spec.obligations import COMPARISONS, UNIVERSAL_PREMISE

Progress = Callable[[int, int], None]

# Once all that `--only` asked for has failed, its premises get this many transitions to fail in.
PREMISE_TRANSITIONS = 5000
_WIDENED = "The sampler returns float32 values as float64, so it was judged at float32's precision."
INTERRUPTIONS = (InputError, SamplerError, KeyboardInterrupt)


def run(
    executor: Executor[Session],
    name: str,
    settings: Settings,
    words: Sequence[str] | None,
    progress: Progress | None = None,
) -> Report:
    """`words` name the sampler and its problems as the command would, if it can."""
    if asked := {*settings.only} & {*COMPARISONS}:
        raise InputError(f"only: {min(asked)} is checked only by `compare`")
    results = gather(executor, name, settings, progress)
    rerun = None if words is None else rerun_command(words, results.settings)
    return build_report(replace(results, rerun=rerun))


@np.errstate(all="ignore")
def gather(
    executor: Executor[Session],
    name: str,
    settings: Settings,
    progress: Progress | None = None,
    schedule: Schedule | None = None,
) -> RunResults:
    """Whatever stops the sampler, the results keep the findings made before it."""
    started = time.perf_counter()
    try:
        density = next(executor.map(tasks.density, [None]))
        profile = executor.everywhere(tasks.profile_with_priors, density.sound)
    except INTERRUPTIONS as error:
        return RunResults(name, settings, started=False, error=error)
    usual = DriverSchedule if profile.settings.adapted else ChainSchedule
    this = Run(executor, profile, schedule or usual(profile), progress)
    this.add_density(density.finding)
    try:
        this.sample()
        results = this.explained(this.results(name))
    except INTERRUPTIONS as error:
        results = replace(this.results(name), error=error)
    return replace(results, seconds=time.perf_counter() - started)


class Run:
    def __init__(
        self,
        executor: Executor[Session],
        profile: Profile,
        schedule: Schedule,
        progress: Progress | None = None,
    ) -> None:
        self._executor = executor
        self._profile = profile
        self._schedule = schedule
        self._progress = progress
        self._settings = profile.settings
        self._asked = set(self._settings.only or self._settings.claimed.obligations)
        batched = "sample_batch" in (profile.functions or ())
        self._evidence = RunEvidence(profile.plans, self._settings, batched)
        self._balance = BalanceSchedule(profile)
        self._estimate = KernelEstimate()
        self.dtype: Dtype = self._settings.dtype or "float64"
        self._widened = False
        self._spent = 0
        self._traceable = 0
        self._audited = 0
        self._refuted_after: int | None = None
        self._sampler_seconds = 0.0
        self._records: list[Record] = []
        self._warmed: list[Warmed] = []
        self._numbers = itertools.count()

    def add_density(self, finding: Finding) -> None:
        if "density" in self._evidence.needed and self._profile.functions is not None:
            self._evidence.add_pointwise(finding)

    def sample(self) -> None:
        self.play(self._schedule.next_rounds(self._evidence, self._spent))
        self._check_pointwise()
        while not self._is_finished():
            if self._measure_balance():
                continue
            if not (rounds := self._schedule.next_rounds(self._evidence, self._spent)):
                break
            self.play(rounds)
        self._evidence.close()
        if not self._stopped_at_proof():
            self.play(self._schedule.closing_rounds(self._evidence, self._spent))

    def results(self, name: str) -> RunResults:
        schedule = self._schedule.summary()
        audited = self._audited + sum(chain.audited for chain in self._warmed)
        refuted_after = None if schedule.lost_traces else self._refuted_after
        return RunResults(
            name,
            self._settings,
            versions=self._profile.versions,
            functions=self._profile.functions,
            findings=[*self._balance.passes(), *schedule.findings, *self._evidence.findings()],
            transitions=self._spent,
            traceable=self._traceable,
            audited=self._audited,
            sampler_seconds=self._sampler_seconds,
            schedule=schedule,
            is_balanced=self._balance.shows_stationarity,
            bounds=self._evidence.bounds(),
            warmed=self._warmed,
            notes=[*schedule.notes, *self._balance.notes(), *[_WIDENED] * self._widened],
            plots=plots(self._evidence, self._balance.moves.gaps),
            kernel=describe_kernel(self._estimate, self._evidence.shared()),
            facts=kernel_facts(self._estimate, self._evidence, audited, refuted_after),
        )

    def with_causes(self, results: RunResults) -> RunResults:
        if not (refutations := self._evidence.refutations()):
            return results
        fades = results.schedule.bias.trend is Trend.FADES
        failed = tasks.Failed(self._records, refutations, self._estimate, fades, self.dtype)
        return replace(results, causes=next(self._executor.map(tasks.diagnose, [failed])))

    def explained(self, results: RunResults) -> RunResults:
        """With the causes of any failure, the claim that it might meet, and the figures."""
        results = self.with_causes(results)
        if claim := rereading.wider_claim(results):
            settings = self._settings.model_copy(update={"claim": claim.name})
            profile = self._profile._replace(settings=settings, functions=None)
            stored = rereading.StoredSchedule(self._records, profile.plans)
            again = Run(self._executor, profile, stored)
            again.sample()
            task = (stored.records, claim.trajectory, again._estimate)
            causes = next(self._executor.map(tasks.diagnose_settings, [task]))
            wider = replace(again.results(results.sampler), causes=causes)
            results = rereading.with_second_reading(results, wider, again._evidence, stored)
        first = [record for record in self._records if record.problem == 0]
        shown = first, self._evidence.failures().get("leapfrog"), self._estimate
        drawn = next(self._executor.map(figures, [shown]))
        return replace(results, plots=results.plots.model_copy(update=drawn))

    def _is_finished(self) -> bool:
        failed = self._evidence.failures().keys()
        claim = self._settings.claimed
        if self._settings.fail_fast and (
            failed & {*self._asked, UNIVERSAL_PREMISE}
            or any(claim.refuted_by(name, failed) for name in self._asked)
        ):
            return True
        sought = self._evidence.open_obligations() - ({UNIVERSAL_PREMISE} - self._asked)
        has_answer = self._asked <= failed - sought
        return not sought or (has_answer and self._spent > PREMISE_TRANSITIONS)

    def _stopped_at_proof(self) -> bool:
        """Whether `--fail-fast` met an exact failure, which shared seeds could not explain."""
        is_exact = any(not finding.is_statistical for finding in self._evidence.refutations())
        return self._settings.fail_fast and is_exact

    def _check_pointwise(self) -> None:
        functions = self._profile.functions
        chosen = [
            (index, self.dtype)
            for index, check in enumerate(POINTWISE)
            if check.obligation in self._evidence.needed
            if functions is not None and functions >= set(check.needs)
        ]
        for finding, seconds in self._executor.map(tasks.pointwise, chosen):
            self._evidence.add_pointwise(finding)
            self._sampler_seconds += seconds
            if finding.status == "fail" and self._settings.fail_fast and self._is_finished():
                break

    def _measure_balance(self) -> bool:
        """Of one move, if it is time to."""
        attempt = self._balance.next_attempt(self._spent, self.dtype, self._has_audit())
        if attempt is None:
            return False
        measurement = next(self._executor.map(measure, [attempt]))
        self._balance.moves.add(measurement)
        self._spent += measurement.calls
        self._sampler_seconds += measurement.seconds
        if self._balance.needs_memory:
            memory = next(self._executor.map(find_memory, [attempt]))
            self._spent += memory.calls
            if failure := self._balance.confirm(memory):
                self._evidence.add_pointwise(failure)
        return True

    def _has_audit(self) -> bool:
        """Whether the gradient calls are being read, and show the claimed kernel so far."""
        is_read = self._settings.claimed.audit and 2 * self._audited >= self._traceable
        return bool(is_read and not self._evidence.failures())

    def play(self, rounds: list[Round]) -> list[Outcome]:
        open_checks = {batch: self._evidence.open_checks(batch) for batch in (False, True)}
        rounds = [
            task._replace(
                number=next(self._numbers),
                checks=frozenset(open_checks[task.source.batch]),
                history=self._evidence.history(task.source),
                trajectory=self._settings.claimed.trajectory,
                estimate=self._estimate,
            )
            for task in rounds
        ]
        outcomes = []
        for task, outcome in zip(rounds, self._executor.map(tasks.play, rounds), strict=True):
            self._enter(task, outcome)
            outcomes.append(outcome)
            if self._is_finished():
                break
        return outcomes

    def _enter(self, task: Round, outcome: Outcome) -> None:
        self._spent += outcome.transitions
        self._traceable += outcome.transitions * task.traceable
        self._audited += outcome.transitions * outcome.audited
        self._sampler_seconds += outcome.sampler_seconds
        self._estimate += outcome.estimate
        self._records += filter(None, [outcome.record])
        self._warmed += outcome.warmed
        self._widened |= outcome.widened
        if outcome.coarse:
            self.dtype = "float32"
        if outcome.unreadable:
            self._evidence.lose_trace(task.source)
        if outcome.stateless:
            self._evidence.rule_out_hidden_state(task.source.batch)
        if outcome.refusal:
            self._evidence.forfeit(task.source, outcome.refusal, task.given_step)
        self._evidence.add(task.source, outcome.results, self._spent, task.given_step)
        if not self._refuted_after and self._evidence.failures():
            self._refuted_after = self._audited
        if self._progress:
            self._progress(self._spent, self._settings.budget or self._spent)
        self._schedule.update(task, outcome, self._estimate)
