"""The work that two kernels are both given: short chains, single moves, and longer chains."""

import itertools
import math
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from hmc_conformance.comparison.features import features
from hmc_conformance.comparison.pairs import PairedChains, PairedMoves
from hmc_conformance.comparison.sides import Side
from hmc_conformance.experiments.chains import RunChains
from hmc_conformance.findings import Finding
from hmc_conformance.run import efficiency
from hmc_conformance.run.arm import CACHED_NUMBERS, LARGEST_ROUND
from hmc_conformance.run.balanced_moves import chosen_problems
from hmc_conformance.run.follow_ups import seed_test_shape
from hmc_conformance.run.rounds import Outcome
from hmc_conformance.run.runner import Progress
from hmc_conformance.run.step_search import scale_of
from hmc_conformance.schema import Efficiency
from hmc_conformance.trace.observation import Observation

# Unless the user sets a budget, each sampler makes at most this many transitions.
DEFAULT_BUDGET = 80_000
# The work is limited too, to this many evaluations of the target for each transition of the budget.
_EVALUATIONS = 8
# The steps take turns, as indices on the grid of `step_search`.
_STEPS = (0, 6, 0, -7)
# So do the lengths of the chains. Short ones have more power, and long ones reach hidden state.
_LENGTHS = (4, 4, 2, 24, 4)
# A problem's first round has this many transitions, and each doubles its work so far at most.
_FIRST_ROUND = 16
# No round takes more than this fraction of its problem's share of the work.
_LARGEST_SHARE = 1 / 8
# Paths are audited for this many transitions on each problem, and trees always.
_AUDITED = 1000
# Single moves get so many calls, or the larger number if just one side is out of balance.
_CALLS_FOR_MOVES = (800, 12_000)
# Single moves take at most this fraction of the budget.
_MOVES_FRACTION = 1 / 3


class Compared(NamedTuple):
    findings: list[Finding]
    efficiencies: list[tuple[Efficiency, Efficiency]]


class KernelComparison:
    def __init__(
        self, sides: tuple[Side, Side], budget: int, false_alarm: float, progress: Progress
    ) -> None:
        self.spent = 0
        self._sides = sides
        self._budget = budget
        self._progress = progress
        self._plans = sides[0].profile.plans
        self._trace = sides[0].profile.settings.trace
        names = [plan.name for plan in self._plans]
        self._chains = PairedChains(names, false_alarm / 2)
        self._moves = PairedMoves(names, false_alarm / 2)
        self._efficiencies: list[tuple[Efficiency, Efficiency]] = []
        self._transitions: Counter[int] = Counter()
        self._evaluations: Counter[int] = Counter()
        self._largest_scale = math.inf

    def compared(self) -> Compared:
        return Compared([*self._chains.findings(), *self._moves.findings()], self._efficiencies)

    def run(self, fail_fast: bool) -> None:
        calls, draws = seed_test_shape(self._budget, thorough=True)
        chains = efficiency.affordable_chains(efficiency.BUDGET_FRACTION * self._budget)
        limit = self._budget - calls * draws - chains * efficiency.DRAWS
        for turn in itertools.count():
            before = self.spent
            for problem in self._open_problems():
                self._play(problem, turn, limit - self.spent)
            if self.spent == before or (fail_fast and self._has_failed):
                break
            if turn == len(_STEPS) and not self._has_failed:
                self._pair_moves(min(_MOVES_FRACTION * self._budget, limit - self.spent))
        calls, draws = seed_test_shape(self._budget, thorough=bool(self._chains.failure))
        if calls * draws <= self._budget - self.spent:
            self._both(0, RunChains("one start", 0, 1, calls, draws), None, audit=False)
        if chains and not (fail_fast and self._has_failed):
            self._measure_efficiency(chains)

    @property
    def _has_failed(self) -> bool:
        return bool(self._chains.failure or self._moves.failure)

    @property
    def _has_trees(self) -> bool:
        return any(side.builds_trees for side in self._sides)

    def _open_problems(self) -> list[int]:
        plans = enumerate(self._plans)
        return [index for index, plan in plans if self._has_trees or not plan.reserve]

    def _play(self, problem: int, turn: int, left: int) -> None:
        """Each problem gets an equal share of the work, as counted in the past."""
        plan = self._plans[problem]
        done = self._transitions[problem]
        share = _EVALUATIONS * self._budget / len(self._open_problems())
        cost = max(self._evaluations[problem] / done if done else 2 * plan.num_steps, 1)
        affordable = min(share - self._evaluations[problem], _LARGEST_SHARE * share) / cost
        largest = min(LARGEST_ROUND, CACHED_NUMBERS / plan.dimension)
        size = min(math.ceil(affordable), int(largest), max(done, _FIRST_ROUND), left)
        audit = self._trace and (self._has_trees or done < _AUDITED) and not plan.periodic
        # Once a difference is shown, only the audit can add to what is known.
        if size < 1 or (self._has_failed and not audit):
            return
        # A tree's cost depends on the step, and an audit of trees needs no rejections.
        scale = 1 if self._has_trees else scale_of(_STEPS[turn % len(_STEPS)])
        scale = min(scale, self._largest_scale)
        draws = min(size, _LENGTHS[turn % len(_LENGTHS)])
        experiment = RunChains("single", problem, scale, size // draws, draws, audit)
        old, new = self._both(problem, experiment, features, audit=audit)
        self._transitions[problem] += max(old.transitions, new.transitions)
        self._evaluations[problem] += max(old.evaluations, new.evaluations)
        refusal = old.refusal or new.refusal
        # As under `check`, a sampler may raise where the step is too large.
        if refusal and scale <= 1:
            raise refusal.error
        if refusal:
            self._largest_scale = 1
        if old.summary and new.summary:
            self._chains.add((plan.name, scale), old.summary, new.summary, lost=bool(refusal))

    def _pair_moves(self, allowed: float) -> None:
        old, new = self._sides
        problems = [
            index for index in chosen_problems(self._plans) if not self._plans[index].reserve
        ][:1]
        before = self.spent
        while self._trace and problems and not self._moves.failure:
            is_one_sided = bool(old.moves.imbalances) != bool(new.moves.imbalances)
            calls = self.spent - before
            is_hopeless = old.moves.is_hopeless or new.moves.is_hopeless
            if is_hopeless or calls >= min(allowed, _CALLS_FOR_MOVES[is_one_sided]):
                return
            (problem, one), (_, other) = (
                side.measure_move(problems, math.ceil(allowed - calls)) for side in self._sides
            )
            self._moves.add(self._plans[problem].name, one, other)
            self.spent = before + max(old.moves.calls, new.moves.calls)

    def _measure_efficiency(self, chains: int) -> None:
        """The two sides get different seeds, since the rank test needs independent chains."""
        problem = efficiency.chosen_problem([self._plans[i] for i in self._open_problems()])
        plan = self._plans[problem]
        experiment = RunChains("single", problem, 1, chains, efficiency.DRAWS, self._trace)
        outcomes = self._both(
            problem, experiment, efficiency.chain_summaries, self._trace, apart=True
        )
        old, new = (efficiency.efficiency(plan.name, each.summary or []) for each in outcomes)
        self._efficiencies = [(old, new)] if old and new else []

    def _both(
        self,
        problem: int,
        experiment: RunChains,
        summarise: Callable[[Observation], Any] | None,
        audit: bool,
        apart: bool = False,
    ) -> list[Outcome]:
        outcomes = [
            side.play(problem, experiment, summarise, audit=audit, stream=number * apart)
            for number, side in enumerate(self._sides)
        ]
        self.spent += max(outcome.transitions for outcome in outcomes)
        self._progress(self.spent, self._budget)
        return outcomes
