"""The work that runs beside the sampler. Each function is a task for `Executor.map`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hmc_conformance.checks import pointwise as _registers_its_checks  # noqa: F401
from hmc_conformance.checks.chains.splitting import Read
from hmc_conformance.checks.pointwise.probe import probe_of
from hmc_conformance.checks.registry import POINTWISE, History, Need
from hmc_conformance.diagnosis import causes, causes_of_driver
from hmc_conformance.evidence.of_run import Source
from hmc_conformance.evidence.results import Result, run_checks
from hmc_conformance.experiments.record import Experiment, Record, Refusal
from hmc_conformance.experiments.session import Session
from hmc_conformance.findings import Finding
from hmc_conformance.run.warmed import warmed
from hmc_conformance.schema import Cause, Warmed
from hmc_conformance.settings import Dtype
from hmc_conformance.trace.chain_stats import ChainStats, motion
from hmc_conformance.trace.driver import DriverRun
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.transitions import Unreadable
from hmc_reference.targets import ExactTarget


class Round(NamedTuple):
    """An experiment, and what is known before it. The runner fills in the last three."""

    source: Source
    experiment: Experiment
    audit: bool = False  # every trace from this source so far could be read
    traceable: bool = False  # its trace is meant to be read, even if it has been lost
    keep: bool = False  # the record is wanted, to find causes in
    settled: int | None = None  # the draws after which these chains have forgotten their start
    every_step_tried: bool = False
    number: int = 0
    checks: frozenset[str] = frozenset()
    history: History | None = None


class Outcome(NamedTuple):
    transitions: int
    seconds: float  # inside the sampler
    refusal: Refusal | None
    results: Sequence[Result] = ()
    motion: ChainStats | None = None
    record: Record | None = None
    unreadable: str | None = None  # why an audited trace could not be read
    read: bool = False  # the trace was audited
    strayed: bool = False  # a draw left the support, so more rounds would show nothing new
    coarse: bool = False
    widened: bool = False  # float32 values came back as float64
    read_bounds: bool = False
    numbers: int = 0  # in the record
    warmed: Sequence[Warmed] = ()
    memoryless: bool = False  # `sample` was seen to keep no hidden state


@np.errstate(all="ignore")  # paths may overflow
def play(session: Session, task: Round) -> Outcome:
    """Run a round, and judge it."""
    rng, started = session.rng("round", task.number), session.seconds
    record = task.experiment.run(session, rng)
    outcome = Outcome(record.transitions, session.seconds - started, record.refusal)
    if not len(record.states):
        return outcome._replace(memoryless=record.memoryless)
    history = task.history or History()
    if record.driven:
        return _of_driver(DriverRun(session, record, rng, history.of(Read)), task, outcome)
    observation = Observation.of(record, session, rng, task.settled, history.of(Read))
    offers = _offers(task, observation)
    trace = observation.trace if task.audit and "draws" in offers else None
    return outcome._replace(
        results=run_checks(observation, history, offers, task.checks),
        motion=motion(observation, record.evaluations) if "draws" in offers else None,
        record=record._replace(refusal=None) if task.keep else None,
        unreadable=trace.reason if isinstance(trace, Unreadable) and trace.for_good else None,
        read="paths" in offers,
        strayed="strays" in offers,
        coarse=record.precision.coarse,
        widened=session.widens,
        read_bounds=record.read_bounds,
        numbers=record.states.size + (2 * record.calls.q.size if record.calls else 0),
    )


def _of_driver(run: DriverRun, task: Round, outcome: Outcome) -> Outcome:
    """The call as a whole, and then each chain's transitions after warm-up."""
    history, audits = task.history or History(), run.audits.values()
    results = run_checks(run, history, {"driver"}, task.checks)
    for audit in audits:
        results += run_checks(audit.observation, history, {"draws", "trace", "paths"}, task.checks)
    return outcome._replace(
        results=results,
        record=next((audit.record for audit in audits if task.keep), None),
        unreadable=next(iter(run.unread), None),
        coarse=run.record.precision.coarse,
        widened=run.session.widens,
        warmed=warmed(run),
    )


def _offers(task: Round, observation: Observation) -> set[Need]:
    """The twins wait for the round after an unreadable trace, which may have been an odd one."""
    if observation.outside[:, 1:].any():
        return {"strays"}
    if observation.kind == "one start":
        return {"one start"}
    exact = observation.problem.draw is not None and observation.kind != "saved"
    normal = isinstance(observation.problem.target, ExactTarget)
    offered: dict[Need, bool] = {
        "draws": True,
        "every step tried": task.every_step_tried,
        "batch": observation.kind == "batch",
        "exact starts": exact,
        "normal scores": exact and normal,
        "no normal scores": exact and not normal,
        "trace": observation.traced,
        "paths": task.audit and observation.readable,
        "no paths": not task.audit,
    }
    return {need for need, met in offered.items() if met}


def pointwise(session: Session, task: tuple[int, Dtype]) -> tuple[Finding, float]:
    """Run one registered pointwise check, given the precision that `sample` showed."""
    index, session.sampler.dtypes["sample"] = task
    started = session.seconds
    return POINTWISE[index].run(session.sampler), session.seconds - started


class Failed(NamedTuple):
    """What a diagnosis goes on."""

    records: list[Record]
    refutations: list[Finding]
    read: Read
    fades: bool
    dtype: Dtype  # that `sample` showed


@np.errstate(all="ignore")
def diagnose(session: Session, task: Failed) -> list[Cause]:
    rounds = [
        Observation.of(it, session, session.rng("diagnosis"), estimate=task.read)
        for it in task.records
    ]
    if session.settings.adapted:
        return causes_of_driver(rounds, task.refutations)
    probe = None
    if any(finding.method == "oracle" for finding in task.refutations):
        session.sampler.dtypes["sample"] = task.dtype
        probe = probe_of(session.sampler)
    return causes(rounds, task.refutations, task.fades, probe)
