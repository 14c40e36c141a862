"""What passes between a schedule and the sampler: a round, and its outcome."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from hmc_conformance.checks.registry import History
from hmc_conformance.evidence.of_run import RunEvidence, Source
from hmc_conformance.evidence.results import Result
from hmc_conformance.experiments.record import Experiment, Record, Refusal
from hmc_conformance.findings import Finding
from hmc_conformance.run.bias_profile import BiasProfile, BiasTrend
from hmc_conformance.schema import Convergence, Efficiency, Exercised, Warmed
from hmc_conformance.trace.chain_stats import ChainStats
from hmc_conformance.trace.estimate import KernelEstimate
from hmc_spec.claims import Trajectory


class Round(NamedTuple):
    """An experiment, and what is known before it."""

    source: Source
    experiment: Experiment
    # Every trace from this source so far could be read.
    audit: bool = False
    # Its trace is meant to be read, even if it has been lost.
    traceable: bool = False
    # Only the trace is to be judged, since the draws have been.
    audit_only: bool = False
    # It is at the problem's own step size, where others are tried too.
    given_step: bool = False
    # The record is wanted, to find causes in.
    keep: bool = False
    # The chains are long ones, along which a bias is to be measured.
    profile: bool = False
    # After so many draws, these chains have forgotten their start.
    burn_in: int | None = None
    # No chain on this problem has moved, in enough transitions for that to be a failure.
    frozen: bool = False
    # This gives the outcome's `summary`, from the round's observation or its driver's run.
    summarise: Callable[[Any], Any] | None = None
    # Rounds with the same number have other random numbers if this differs.
    stream: int = 0
    # The runner fills in the rest.
    number: int = 0
    checks: frozenset[str] = frozenset()
    history: History | None = None
    trajectory: Trajectory | None = None
    estimate: KernelEstimate = KernelEstimate()


class Outcome(NamedTuple):
    transitions: int
    sampler_seconds: float
    refusal: Refusal | None
    results: Sequence[Result] = ()
    stats: ChainStats | None = None
    record: Record | None = None
    # What the round's trace adds to the estimate of the kernel.
    estimate: KernelEstimate = KernelEstimate()
    audited: bool = False
    # Why a trace that was to be audited could not be read.
    unreadable: str | None = None
    # A draw left the support, so more rounds on this problem would show nothing new.
    left_support: bool = False
    # The draws have float32's precision, and perhaps came back as float64.
    coarse: bool = False
    widened: bool = False
    read_bounds: bool = False
    # The size of the record.
    numbers: int = 0
    warmed: Sequence[Warmed] = ()
    # The function was shown to keep no hidden state.
    stateless: bool = False
    profile: BiasProfile | None = None
    # This counts the calls of the potential and of the gradient.
    evaluations: int = 0
    summary: Any = None


@dataclass(frozen=True)
class ScheduleSummary:
    """`lost_traces` has the problems whose trace could not be read to the end, and why."""

    exercised: list[Exercised] = field(default_factory=list)
    lost_traces: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    efficiency: list[Efficiency] = field(default_factory=list)
    convergence: list[Convergence] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    bias: BiasTrend = field(default_factory=BiasTrend)
    # Of saved draws, the transitions in all, and those with too few digits to judge.
    saved: int | None = None
    illegible: int = 0


class Schedule(Protocol):
    def next_rounds(self, evidence: RunEvidence, spent: int) -> list[Round]:
        """Rounds that do not depend on each other, or none if the run is over."""

    def closing_rounds(self, evidence: RunEvidence, spent: int) -> list[Round]:
        """What must still be run before a verdict."""
        return []

    def update(self, task: Round, outcome: Outcome, estimate: KernelEstimate) -> None:
        """`estimate` is that of the whole run so far."""

    def summary(self) -> ScheduleSummary:
        return ScheduleSummary()
