"""The work that runs beside the sampler. Each function is a task for `Executor.map`."""

from typing import NamedTuple

import numpy as np

from hmc_conformance.checks import pointwise as _registers_its_checks  # noqa: F401
from hmc_conformance.checks.pointwise.probe import probe_of
from hmc_conformance.checks.registry import POINTWISE, History, Need
from hmc_conformance.density.judge import Judgement, judge
from hmc_conformance.diagnosis import causes, causes_of_driver, causes_of_varying_settings
from hmc_conformance.evidence.results import run_checks
from hmc_conformance.experiments.record import Record
from hmc_conformance.experiments.session import Profile, Session
from hmc_conformance.findings import Finding
from hmc_conformance.run.bias_profile import BiasProfile
from hmc_conformance.run.rounds import Outcome, Round
from hmc_conformance.run.warmed import warmed
from hmc_conformance.schema import Cause
from hmc_conformance.settings import Dtype
from hmc_conformance.trace.chain_stats import ChainStats
from hmc_conformance.trace.driver import DriverRun
from hmc_conformance.trace.estimate import KernelEstimate
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.transitions import Unreadable
from hmc_reference.targets import ExactTarget
from hmc_spec.claims import Trajectory


@np.errstate(all="ignore")  # Paths may overflow.
def play(session: Session, task: Round) -> Outcome:
    """Run a round, and judge it."""
    rng = session.rng("round", task.number, *[task.stream] * bool(task.stream))
    started = session.seconds
    record = task.experiment.run(session, rng)
    outcome = Outcome(
        record.transitions,
        session.seconds - started,
        record.refusal,
        coarse=record.precision.coarse,
        widened=session.widens,
        stateless=record.stateless,
        evaluations=record.evaluations,
    )
    if not len(record.states):
        return outcome
    if record.driven:
        return _of_driver(DriverRun(session, record, rng, task.estimate), task, outcome)

    observation = Observation.of(record, session, rng, task.burn_in, task.estimate, task.trajectory)
    offers = _offers(task, observation)
    trace = observation.trace if task.audit and offers & {"draws", "trace"} else None
    return outcome._replace(
        results=run_checks(observation, task.history or History(), offers, task.checks),
        stats=ChainStats.of(observation, record.evaluations) if "draws" in offers else None,
        record=record._replace(refusal=None) if task.keep else None,
        estimate=observation.new_estimate
        if trace and record.kind == "single"
        else KernelEstimate(),
        audited="paths" in offers,
        unreadable=trace.reason if isinstance(trace, Unreadable) and trace.for_good else None,
        left_support="strays" in offers,
        read_bounds=record.read_bounds,
        numbers=record.states.size + (2 * record.calls.q.size if record.calls else 0),
        profile=BiasProfile.of(observation) if task.profile else None,
        summary=task.summarise and task.summarise(observation),
    )


def _of_driver(run: DriverRun, task: Round, outcome: Outcome) -> Outcome:
    """The call as a whole, and then each chain's transitions after warm-up."""
    history = task.history or History()
    results = run_checks(run, history, {"driver"}, task.checks)
    estimate = KernelEstimate()
    for audit in run.audits.values():
        results += run_checks(audit.observation, history, {"draws", "trace", "paths"}, task.checks)
        estimate += audit.observation.new_estimate
    return outcome._replace(
        results=results,
        record=next((audit.record for audit in run.audits.values() if task.keep), None),
        estimate=estimate,
        unreadable=next(iter(run.unread), None),
        warmed=warmed(run),
        summary=task.summarise and task.summarise(run),
    )


def _offers(task: Round, observation: Observation) -> set[Need]:
    """The test by replicates waits for the round after an unreadable trace, which may be odd."""
    if observation.outside[:, 1:].any():
        return {"strays"}
    if observation.kind == "one start":
        return {"one start"}
    offered: dict[Need, bool] = {
        "trace": observation.traced,
        "paths": task.audit and observation.readable,
    }
    if not task.audit_only:
        exact = observation.problem.draw is not None and observation.kind != "saved"
        normal = isinstance(observation.problem.target, ExactTarget)
        offered |= {
            "draws": True,
            "every step tried": task.frozen,
            "batch": observation.kind == "batch",
            "exact starts": exact,
            "normal scores": exact and normal,
            "no normal scores": exact and not normal,
            "no paths": not task.audit,
        }
    return {need for need, is_met in offered.items() if is_met}


def density(session: Session, _: None) -> Judgement:
    """Stationarity on a model's prior rests on this too."""
    is_asked = {"density", "stationarity"} & {*(session.settings.only or ["density"])}
    return judge(session.own_problems if is_asked else [], session.settings)


def profile_with_priors(session: Session, sound: set[str]) -> Profile:
    if sound and not session.settings.adapted:
        session.add_priors(sound)
    return session.profile()


def pointwise(session: Session, task: tuple[int, Dtype]) -> tuple[Finding, float]:
    """Run one registered pointwise check, given the precision that `sample` showed."""
    index, session.sampler.dtypes["sample"] = task
    started = session.seconds
    return POINTWISE[index].run(session.sampler), session.seconds - started


class Failed(NamedTuple):
    """What a diagnosis goes on. `dtype` is the precision that `sample` showed."""

    records: list[Record]
    refutations: list[Finding]
    estimate: KernelEstimate
    fades: bool
    dtype: Dtype


@np.errstate(all="ignore")
def diagnose(session: Session, task: Failed) -> list[Cause]:
    rounds = _observations(session, task.records, None, task.estimate)
    if session.settings.adapted:
        return causes_of_driver(rounds, task.refutations)
    probe = None
    if any(finding.method == "oracle" for finding in task.refutations):
        session.sampler.dtypes["sample"] = task.dtype
        probe = probe_of(session.sampler)
    return causes(rounds, task.refutations, task.fades, probe)


@np.errstate(all="ignore")
def diagnose_settings(
    session: Session, task: tuple[list[Record], Trajectory | None, KernelEstimate]
) -> list[Cause]:
    """Why the step size or the length varies, in records that are read as that trajectory."""
    return causes_of_varying_settings(_observations(session, *task))


def _observations(
    session: Session, records: list[Record], trajectory: Trajectory | None, estimate: KernelEstimate
) -> list[Observation]:
    return [
        Observation.of(record, session, session.rng("diagnosis"), None, estimate, trajectory)
        for record in records
    ]
