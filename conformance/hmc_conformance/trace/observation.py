"""A record, as the checks see it: its chains, and its trace as the claim's reader makes it out."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from hmc_conformance.experiments.record import Record
from hmc_conformance.experiments.session import Session
from hmc_conformance.numerics import Flags, total
from hmc_conformance.problems.problem import Problem
from hmc_conformance.trace.chains import STATE_ROUNDING, Chains
from hmc_conformance.trace.estimate import KernelEstimate
from hmc_conformance.trace.model import MODELS
from hmc_conformance.trace.reader import read
from hmc_conformance.trace.transitions import Transitions, Unreadable
from hmc_conformance.trace.trees import Trees, forest
from hmc_reference.arithmetic import Floats
from hmc_spec.claims import Trajectory


@dataclass(eq=False)
class Observation(Chains):
    trajectory: Trajectory | None = None
    # After so many draws, chains have been seen to forget their start.
    burn_in: int | None = None
    # This is what earlier rounds showed of the kernel.
    estimate: KernelEstimate = field(default_factory=KernelEstimate)

    @classmethod
    def of(
        cls,
        record: Record,
        session: Session,
        rng: np.random.Generator,
        burn_in: int | None = None,
        estimate: KernelEstimate | None = None,
        trajectory: Trajectory | None = None,
    ) -> Self:
        """The trace is read as the claim's `trajectory`, unless another is given."""
        problem = session.problem(record.problem, record.scale)
        tuning = record.tuning
        problem = tuning.applied_to(problem) if tuning else problem
        observation = cls(
            problem,
            record.states,
            record.precision,
            rng,
            lambda q: session.scorer(record.problem)(q),
            record.kind,
            record.calls,
            tuning.trajectory if tuning else trajectory or session.settings.claimed.trajectory,
            burn_in,
            estimate or KernelEstimate(),
        )
        if observation.outside.any():
            return replace(observation, states=_nudged_inside(problem, record, observation.outside))
        return observation

    @cached_property
    def outside(self) -> Flags:
        """Which states are not in the support."""
        return np.asarray(~np.isfinite(self.points.potential + total(self.states)))

    @cached_property
    def changed(self) -> Flags:
        """Which coordinates each transition moved, with shape (chains, draws, d)."""
        states = self.states
        roundoff, resolution, _ = self.precision
        rounding = STATE_ROUNDING * roundoff * np.abs(states[:, 1:]) + resolution
        return np.asarray(np.abs(np.diff(states, axis=1)) > rounding)

    @cached_property
    def trace(self) -> Transitions | Unreadable:
        if self.calls is None or self.trajectory is None:
            return Unreadable("they were not recorded")
        if not self.traced:
            return Unreadable("its rounding errors are too large beside one step")
        return read(self, MODELS[self.trajectory], self.estimate)

    @property
    def readable(self) -> bool:
        return isinstance(self.trace, Transitions)

    @property
    def transitions(self) -> Transitions:
        """For the checks that need a readable trace."""
        if isinstance(self.trace, Unreadable):
            raise LookupError(f"there are no transitions to check: {self.trace.reason}")
        return self.trace

    @property
    def paths(self) -> Transitions | None:
        """One path for each draw, even if they are not the claimed ones."""
        return self.trace.paths if isinstance(self.trace, Unreadable) else self.trace

    @property
    def new_estimate(self) -> KernelEstimate:
        """What this trace adds to the estimate of the kernel."""
        if self.paths:
            return self.paths.estimate
        return KernelEstimate(len(self.moved) if self.traced and self.trajectory == "any" else 0)

    @cached_property
    def forest(self) -> list[Trees]:
        return forest(self, self.transitions) if self.transitions.ending == "tree" else []


def _nudged_inside(problem: Problem, record: Record, outside: Flags) -> Floats:
    """Rounding alone can carry a draw over a wall."""
    states = record.states.copy()
    q = record.states[outside]
    roundoff, resolution, _ = record.precision
    rounding = STATE_ROUNDING * roundoff * (np.abs(q) + problem.step_size) + resolution
    lower, upper = problem.bounds
    for nudged in (
        q - rounding,
        q + rounding,
        q + (q.clip(lower, upper) - q).clip(-rounding, rounding),
    ):
        inside = np.isfinite(problem.potential(nudged) + nudged.sum(axis=-1))
        q = np.where(inside[:, None], nudged, q)
    states[outside] = q
    return states
