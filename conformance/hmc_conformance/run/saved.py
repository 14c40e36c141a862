"""The schedule for chains that were run elsewhere: their rows, in order."""

from collections.abc import Iterator

import numpy as np

from hmc_conformance.checks.chains.transition import dither, least_spread
from hmc_conformance.evidence.of_run import RunEvidence, Source
from hmc_conformance.experiments.record import Precision
from hmc_conformance.experiments.saved import SavedRows, in_rounds
from hmc_conformance.experiments.session import Session
from hmc_conformance.numerics import UNIT_ROUNDOFF, norm
from hmc_conformance.problems.problem import Problem
from hmc_conformance.run.results import RunResults
from hmc_conformance.run.rounds import Outcome, Round, Schedule, ScheduleSummary
from hmc_conformance.run.runner import gather
from hmc_conformance.samplers.executor import InlineExecutor
from hmc_conformance.schema import Exercised
from hmc_conformance.settings import Settings
from hmc_conformance.trace.chain_stats import ChainStats
from hmc_conformance.trace.estimate import KernelEstimate
from hmc_reference.arithmetic import Floats
from hmc_spec.claims import DEFAULT_CLAIM

# Causes are sought in this many transitions, and so many are read even after a failure.
_KEPT_TRANSITIONS = 5000
_TRANSITIONS_FOR_A_CAUSE = 1000
# A chain is frozen if it stays put where the reference would have made this many moves.
_FROZEN_MOVES = 100


def judge_chains(
    problem: Problem,
    chains: list[Floats],
    rounding: tuple[float, Floats | float],
    name: str,
    settings: Settings,
) -> RunResults:
    """Each chain is (n, d). Each entry x is off by at most rounding[0] × |x| + rounding[1]."""
    settings = settings.model_copy(update={"claim": DEFAULT_CLAIM})
    precision = Precision(max(rounding[0], UNIT_ROUNDOFF[settings.dtype or "float64"]), rounding[1])
    schedule = SavedSchedule(problem, chains, precision, settings.budget)
    with InlineExecutor(lambda _: Session(settings, [problem], None)) as executor:
        results = gather(executor, name, settings, schedule=schedule)
    if isinstance(executor.error, KeyboardInterrupt):
        raise executor.error
    return results


class SavedSchedule(Schedule):
    def __init__(
        self, problem: Problem, chains: list[Floats], precision: Precision, budget: int | None
    ) -> None:
        self._problem = problem
        self._stats = ChainStats()
        self._illegible = 0
        in_all = sum(max(len(chain) - 1, 0) for chain in chains)
        self._total = min(in_all, budget or in_all)
        self._rows = self._legible(chains, precision)

    def next_rounds(self, evidence: RunEvidence, spent: int) -> list[Round]:
        if evidence.failures() and spent >= _TRANSITIONS_FOR_A_CAUSE:
            return []
        if (rows := next(self._rows, None)) is None:
            return []
        frozen = not self._stats.moves and self._stats.expected_moves >= _FROZEN_MOVES
        keep = spent < _KEPT_TRANSITIONS
        return [Round(Source(self._problem.name), rows, keep=keep, frozen=frozen)]

    def update(self, task: Round, outcome: Outcome, estimate: KernelEstimate) -> None:
        self._stats += outcome.stats or ChainStats()

    def summary(self) -> ScheduleSummary:
        exercised = Exercised(
            problem=self._problem.name,
            transitions=self._stats.transitions,
            rejections=self._stats.stays,
        )
        note = f"{self._illegible:,} draws were left out: they have too few digits."
        notes = [note] if self._illegible else []
        return ScheduleSummary([exercised], {}, notes, saved=self._total, illegible=self._illegible)

    def _legible(self, chains: list[Floats], precision: Precision) -> Iterator[SavedRows]:
        left = self._total
        for states in in_rounds(chains):
            states = states[:left, : left // min(len(states), left) + 1]
            count = len(states) * (states.shape[1] - 1)
            left -= count
            if dithered := self._dithered(states, precision):
                yield SavedRows(states, dithered)
            else:
                self._illegible += count
            if not left:
                return

    @np.errstate(all="ignore")
    def _dithered(self, states: Floats, precision: Precision) -> Precision | None:
        """With enough noise to hide the rounding, or None if the moves would not show through it.

        Rounding errors that vary at random change a variance by 1/dither², which `total` draws
        cannot detect. At a resonance the same error recurs, and shifts a mean by 1/dither.
        """
        problem = self._problem
        typical = np.sqrt(np.mean(states[:, 0] ** 2, axis=0))
        error = norm(dither(problem, precision._replace(dither=1), typical) @ np.abs(problem.root))
        resonant = least_spread(problem) < 5 * error
        size = 3 * self._total**0.5 if resonant else 4 * self._total**0.25
        step = problem.step_size * min(problem.num_steps, 2) * np.sqrt(problem.dimension)
        return precision._replace(dither=size) if size * error < step / 2 else None
