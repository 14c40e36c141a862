"""Whether a sampler that is not its claimed kernel is a relative of it.

The records that were kept are judged again, under the weaker claim. They are only the first of a
run, so a pass is not enough: what was read must also be the reason why the claim failed.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hmc_conformance.checks.chains.acceptance import BY_PAST
from hmc_conformance.checks.chains.splitting import Read, departures, kernel_read
from hmc_conformance.checks.registry import History, Need
from hmc_conformance.diagnosis import by_problem, relatives
from hmc_conformance.evidence.of_run import RunEvidence, Source
from hmc_conformance.evidence.results import run_checks
from hmc_conformance.experiments.record import Record
from hmc_conformance.experiments.session import Session
from hmc_conformance.findings import Finding
from hmc_conformance.schema import Cause
from hmc_conformance.trace.estimate import KernelEstimate
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.transitions import Unreadable
from hmc_spec.claims import ENDINGS, Claim

_MARGIN = 10  # times the transitions in which a bet was lost, for the same fault to lose again
_COMMON = 0.2  # of the first problem's paths. A setting that is seldom unusual may have a reason.


class Reread(NamedTuple):
    """`kernel` says what the sampler is, if it meets the weaker claim."""

    kernel: str | None = None
    refuted: bool = False
    causes: tuple[Cause, ...] = ()  # why its settings vary, if they follow the chain


@np.errstate(all="ignore")
def reread(session: Session, task: tuple[Claim, list[Record], dict[str, Finding]]) -> Reread:
    claim, records, failures = task
    evidence, rounds = _judged(session, claim, records)
    read = [it for it in rounds if it.readable]
    causes = tuple(relatives.tuning(by_problem([it for it in read if not it.problem.wall])))
    if causes or evidence.failures():
        return Reread(None, True, causes)
    passed = {finding.obligation for finding in evidence.findings() if finding.status == "pass"}
    lost = any(isinstance(it.trace, Unreadable) and it.trace.for_good for it in rounds)
    bets = [it for it in failures.values() if it.is_statistical and it.method == "trace"]
    needed = _MARGIN * max((it.witness["transitions"] for it in bets), default=0)
    if lost or not claim.is_audited_by(passed) or sum(len(it.moved) for it in read) < needed:
        return Reread()
    first = sum((it.transitions.estimate for it in by_problem(read)[0]), KernelEstimate())
    if evidence.shared().of(Read).unusual and first.unusual < _COMMON * first.transitions:
        return Reread()
    return Reread(_explanation(evidence.shared(), session.settings.claimed, failures.values()))


def _judged(
    session: Session, claim: Claim, records: list[Record]
) -> tuple[RunEvidence, list[Observation]]:
    settings = session.settings.model_copy(update={"claim": claim.name, "only": ()})
    evidence = RunEvidence(session.plans, settings, batched=False)
    rounds: list[Observation] = []
    for record in (it for it in records if it.kind == "single" and it.calls and len(it.states)):
        source, rng = Source(session.plans[record.problem].name), session.rng("reread", len(rounds))
        history = evidence.history(source)
        seen = Observation.of(record, session, rng, estimate=history.of(Read))
        rounds.append(seen := replace(seen, trajectory=claim.trajectory))
        offers: list[Need] = ["trace", "paths"] if seen.readable else ["trace"]
        evidence.add(source, run_checks(seen, history, offers, evidence.open_checks()), len(rounds))
    return evidence, rounds


def _explanation(history: History, claimed: Claim, failures: Iterable[Finding]) -> str | None:
    seen, kernel = history.of(Read), kernel_read(history)
    if any(finding.summary == BY_PAST for finding in failures):
        return f"{kernel}; decisions that depend on each other, as those of a drifting uniform do"
    same_ending = any(ENDINGS[it] <= {*claimed.audit} for it in ENDINGS if it == seen.shapes.ending)
    return None if same_ending and not departures(history) else kernel
