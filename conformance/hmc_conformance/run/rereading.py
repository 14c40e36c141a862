"""Whether a sampler that is not its claimed kernel is a relative of it.

The records that were kept are run through the checks again, under the weaker claim. They are only
the first of a run, so a pass is not enough: what was read must also be why the claim failed.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hmc_conformance.checks.chains.acceptance import METROPOLIS
from hmc_conformance.evidence.of_run import RunEvidence, Source
from hmc_conformance.experiments.record import Record
from hmc_conformance.experiments.session import Session
from hmc_conformance.problems.plan import Plan
from hmc_conformance.run.kernel_text import departures
from hmc_conformance.run.results import RunResults
from hmc_conformance.run.rounds import Outcome, Round, Schedule, ScheduleSummary
from hmc_conformance.trace.estimate import KernelEstimate
from hmc_spec.claims import CLAIMS, ENDINGS, Claim
from hmc_spec.obligations import UNIVERSAL_PREMISE

# The same fault would surely fail again in this many times the transitions that it first took.
MARGIN = 10
# A setting that is unusual on fewer of the first problem's paths than this may follow the chain.
COMMON = 0.2


class _Stored(NamedTuple):
    record: Record

    def run(self, session: Session, rng: np.random.Generator) -> Record:
        return self.record


class StoredSchedule(Schedule):
    """The records in their order, one at a time, so that each is read knowing the earlier ones."""

    def __init__(self, records: list[Record], plans: list[Plan]) -> None:
        self.records = [record for record in records if record.kind == "single" and record.calls]
        self.estimate = KernelEstimate()
        self.estimate_on_first = KernelEstimate()
        self._plans = plans
        self._waiting = iter(self.records)
        self._lost_traces: dict[str, str] = {}

    def next_rounds(self, evidence: RunEvidence, spent: int) -> list[Round]:
        if evidence.failures() or not (record := next(self._waiting, None)):
            return []
        source = Source(self._plans[record.problem].name)
        return [Round(source, _Stored(record), audit=True, audit_only=True)]

    def update(self, task: Round, outcome: Outcome, estimate: KernelEstimate) -> None:
        self.estimate = estimate
        if task.source.problem == self._plans[0].name:
            self.estimate_on_first += outcome.estimate
        if outcome.unreadable:
            self._lost_traces[task.source.problem] = outcome.unreadable

    def summary(self) -> ScheduleSummary:
        return ScheduleSummary(lost_traces=self._lost_traces)


def wider_claim(run: RunResults) -> Claim | None:
    """One whose audit the sampler may pass, or that may read a trace which this one cannot."""
    claim = run.settings.claimed
    is_biased = run.failed & {*claim.fatal} and not run.schedule.lost_traces
    is_whole_run = not (run.settings.fail_fast or run.settings.only or run.functions is None)
    if not (run.failed and is_whole_run) or is_biased or UNIVERSAL_PREMISE in run.failed:
        return None
    return next((CLAIMS[name] for name in claim.weaker if CLAIMS[name].audit), None)


def with_second_reading(
    run: RunResults, wider: RunResults, evidence: RunEvidence, stored: StoredSchedule
) -> RunResults:
    """`wider` and `evidence` are from the stored records, under the weaker claim."""
    if wider.causes or wider.failed:
        return replace(run, causes=[*wider.causes, *run.causes], is_no_relative=True)
    passed = {finding.obligation for finding in wider.findings if finding.status == "pass"}
    took = [finding.transitions for finding in run.findings if finding.method == "trace"]
    is_ample = wider.audited >= MARGIN * max(took, default=0)
    if wider.schedule.lost_traces or not (
        is_ample and wider.settings.claimed.is_audited_by(passed)
    ):
        return run
    first = stored.estimate_on_first
    if stored.estimate.unusual and first.unusual < COMMON * first.transitions:
        return run

    ending = stored.estimate.shapes.ending
    claimed_endings = [name for name in ENDINGS if ENDINGS[name] <= {*run.settings.claimed.audit}]
    if ending not in claimed_endings or departures(stored.estimate, evidence.shared()):
        return replace(run, kernel=wider.kernel)
    if METROPOLIS in evidence.refuted_variants():
        dependent = (
            "decisions that depend on each other, as under Neal's non-reversible accept rule"
        )
        return replace(run, kernel=f"{wider.kernel}; {dependent}")
    return run
