"""One of the two samplers: its problems, its rounds, and what its gradient calls show."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from hmc_conformance.balance.measure import Measurement, measure
from hmc_conformance.evidence.of_run import RunEvidence, Source
from hmc_conformance.experiments.record import Experiment
from hmc_conformance.experiments.session import Profile, Session
from hmc_conformance.problems.adapted_problems import driver_comparison_problems
from hmc_conformance.problems.standard_problems import KINDS, comparison_problems
from hmc_conformance.run.balanced_moves import Moves
from hmc_conformance.run.results import RunResults
from hmc_conformance.run.rounds import Outcome, Round, Schedule, ScheduleSummary
from hmc_conformance.run.runner import Run
from hmc_conformance.samplers.executor import Executor
from hmc_conformance.settings import Settings
from hmc_conformance.trace.estimate import KernelEstimate
from hmc_spec.claims import CLAIMS
from hmc_spec.obligations import UNIVERSAL_PREMISE

# Gradient calls are read under the widest claim, whatever the sampler declares.
_READING = CLAIMS["hmc-family"]
# The first rounds on each problem are kept, to find causes in, up to this many transitions.
_KEPT_TRANSITIONS = 1000


class Common(NamedTuple):
    """The settings and the least dimension that suit both samplers."""

    settings: Settings
    min_dimension: int

    @classmethod
    def of(cls, old: Profile, new: Profile, false_alarm: float) -> Common:
        changes = {
            "claim": _READING.name,
            "mass": min(old.settings.mass, new.settings.mass, key=KINDS.index),
            "only": (*_READING.audit, UNIVERSAL_PREMISE),
            "false_alarm": false_alarm,
            "fail_fast": False,
        }
        least = max(old.min_dimension, new.min_dimension)
        return cls(new.settings.model_copy(update=changes), least)


def _configured(session: Session, common: Common) -> Profile:
    standard = driver_comparison_problems if common.settings.adapted else comparison_problems
    session.configure(common.settings, common.min_dimension, standard)
    return session.profile()._replace(functions=frozenset())


class Side(Schedule):
    """It is its own run's schedule, and plays what the comparison asks for."""

    def __init__(self, name: str, executor: Executor[Session], common: Common) -> None:
        self.name = name
        self.profile = executor.everywhere(_configured, common)
        self.moves = Moves()
        self.builds_trees = False
        self._executor = executor
        self._run = Run(executor, self.profile, self)
        self._lost_traces: dict[str, str] = {}
        self._traced: Counter[int] = Counter()
        self._seconds = 0.0

    def play(
        self,
        problem: int,
        experiment: Experiment,
        summarise: Callable[[Any], Any] | None,
        *,
        audit: bool,
        stream: int = 0,
    ) -> Outcome:
        """Two sides get the same random numbers if they give the same `stream`."""
        name = self.profile.plans[problem].name
        audit = audit and name not in self._lost_traces
        task = Round(
            Source(name),
            experiment,
            audit=audit,
            traceable=audit,
            audit_only=True,
            keep=audit and self._traced[problem] < _KEPT_TRANSITIONS,
            summarise=summarise,
            stream=stream,
        )
        (outcome,) = self._run.play([task])
        self._traced[problem] += outcome.transitions * audit
        return outcome

    def measure_move(self, problems: list[int], calls_left: int) -> tuple[int, Measurement]:
        """The problem, and the move. One whose imbalance is not yet sure counts as unread."""
        attempt = self.moves.next_attempt(problems, self._run.dtype, calls_left)
        measurement = next(self._executor.map(measure, [attempt]))
        self.moves.add(measurement)
        self._seconds += measurement.seconds
        is_unsure = measurement.imbalance and measurement.imbalance not in self.moves.imbalances
        return attempt.problem, Measurement() if is_unsure else measurement

    def results(self, with_causes: bool = False) -> RunResults:
        results = self._run.results(self.name)
        results = self._run.with_causes(results) if with_causes else results
        return replace(results, sampler_seconds=results.sampler_seconds + self._seconds)

    def next_rounds(self, evidence: RunEvidence, spent: int) -> list[Round]:
        return []

    def update(self, task: Round, outcome: Outcome, estimate: KernelEstimate) -> None:
        self.builds_trees = estimate.shapes.ending == "tree"
        if outcome.unreadable:
            self._lost_traces[task.source.problem] = outcome.unreadable

    def summary(self) -> ScheduleSummary:
        return ScheduleSummary(lost_traces=self._lost_traces)
