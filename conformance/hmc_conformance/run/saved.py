"""The schedule for chains that were run elsewhere: their rows in order, through the twin test."""

from collections.abc import Iterator

import numpy as np

from hmc_conformance.checks.chains.transition import dither, least_spread
from hmc_conformance.evidence.of_run import RunEvidence, Source
from hmc_conformance.experiments.record import Precision
from hmc_conformance.experiments.saved import SavedRows, in_rounds
from hmc_conformance.experiments.session import Session
from hmc_conformance.numerics import UNIT_ROUNDOFF, norm
from hmc_conformance.problems.problem import Problem
from hmc_conformance.report import Report
from hmc_conformance.run.implications import FEWEST_TRANSITIONS
from hmc_conformance.run.runner import run
from hmc_conformance.run.schedule import Schedule
from hmc_conformance.run.tasks import Outcome, Round
from hmc_conformance.samplers.executor import InlineExecutor
from hmc_conformance.schema import Exercised
from hmc_conformance.settings import Settings
from hmc_conformance.trace.chain_stats import ChainStats
from hmc_reference.arithmetic import Floats
from hmc_spec.claims import DEFAULT_CLAIM

_OBLIGATIONS = ("transition", "progress")
_KEPT = 5000  # transitions in which causes are sought
_FOR_A_CAUSE = 1000  # transitions that are read even after a failure
_FROZEN = 100  # moves that the reference would have made


def judge_chains(
    problem: Problem,
    chains: list[Floats],
    rounding: tuple[float, Floats | float],
    name: str,
    settings: Settings,
) -> Report:
    """Each chain is (n, d). Each entry x is off by at most rounding[0] × |x| + rounding[1]."""
    settings = settings.model_copy(update={"claim": DEFAULT_CLAIM})
    precision = Precision(max(rounding[0], UNIT_ROUNDOFF[settings.dtype or "float64"]), rounding[1])
    schedule = SavedSchedule(problem, chains, precision, settings.budget)
    with InlineExecutor(lambda _: Session(settings, [problem], None)) as executor:
        report = run(executor, name, settings, None, schedule=schedule)
    if isinstance(executor.error, KeyboardInterrupt):
        raise executor.error
    report.checks = [c for c in report.checks if c.status != "skip" or c.obligation in _OBLIGATIONS]
    total = schedule.total
    if report.exit_code != 1 and report.transitions < max(total / 2, FEWEST_TRANSITIONS):
        few = f"Too few draws: {total:,} transitions, and a verdict needs {FEWEST_TRANSITIONS}."
        coarse = "The draws have too few digits for the size of their moves. Save more digits."
        report.verdict, report.summary = "inconclusive", coarse if schedule.left_out else few
    return report


class SavedSchedule(Schedule):
    def __init__(
        self, problem: Problem, chains: list[Floats], precision: Precision, budget: int | None
    ) -> None:
        self._problem, self._motion, self.left_out = problem, ChainStats(), 0
        self.total = sum(max(len(chain) - 1, 0) for chain in chains)
        self.total = min(self.total, budget or self.total)
        self._rows = self._legible(chains, precision)

    def wave(self, evidence: RunEvidence, spent: int) -> list[Round]:
        if (evidence.failures() and spent >= _FOR_A_CAUSE) or (
            rows := next(self._rows, None)
        ) is None:
            return []
        frozen = not self._motion.moves and self._motion.expected_moves >= _FROZEN
        return [
            Round(Source(self._problem.name), rows, keep=spent < _KEPT, every_step_tried=frozen)
        ]

    def update(self, task: Round, outcome: Outcome) -> None:
        self._motion += outcome.motion or ChainStats()

    def exercised(self) -> list[Exercised]:
        count, stays = self._motion.transitions, self._motion.stays
        return [Exercised(problem=self._problem.name, transitions=count, rejections=stays)]

    def notes(self) -> list[str]:
        return (
            [f"{self.left_out:,} draws were left out: they have too few digits."]
            if self.left_out
            else []
        )

    def _legible(self, chains: list[Floats], precision: Precision) -> Iterator[SavedRows]:
        left = self.total
        for states in in_rounds(chains):
            states = states[:left, : left // min(len(states), left) + 1]
            left -= (count := len(states) * (states.shape[1] - 1))
            if dithered := self._dithered(states, precision):
                yield SavedRows(states, dithered)
            else:
                self.left_out += count
            if not left:
                return

    @np.errstate(all="ignore")
    def _dithered(self, states: Floats, precision: Precision) -> Precision | None:
        """With enough noise to hide the rounding, or None if the moves would not show through it.

        Rounding errors that vary at random change a variance by 1/dither², which `total` draws
        cannot detect. At a resonance the same error recurs, and shifts a mean by 1/dither.
        """
        problem, typical = self._problem, np.sqrt(np.mean(states[:, 0] ** 2, axis=0))
        error = norm(dither(problem, precision._replace(dither=1), typical) @ np.abs(problem.root))
        resonant = least_spread(problem) < 5 * error
        size = 3 * self.total**0.5 if resonant else 4 * self.total**0.25
        step = problem.step_size * min(problem.num_steps, 2) * np.sqrt(problem.dimension)
        return precision._replace(dither=size) if size * error < step / 2 else None
