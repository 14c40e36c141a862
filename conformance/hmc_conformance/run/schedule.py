"""Which problem, at which step size, gets the next transitions of a live sampler.

Every choice uses only the past, so the evidence stays valid. Rounds start small and grow, so that
a gross fault shows early. The rounds of one turn do not depend on each other, so any number of
workers gives the same report.
"""

import math
import statistics
from dataclasses import dataclass
from enum import Enum

import numpy as np

from hmc_conformance.evidence.of_run import RunEvidence
from hmc_conformance.experiments.chains import MOST_NUMBERS, RunChains
from hmc_conformance.experiments.session import Profile
from hmc_conformance.problems.plan import Behaviour, Plan
from hmc_conformance.run.allocation import allocate
from hmc_conformance.run.arm import Arm
from hmc_conformance.run.follow_ups import FollowUps
from hmc_conformance.run.rounds import Outcome, Round, Schedule, ScheduleSummary
from hmc_conformance.run.step_search import index_of
from hmc_conformance.trace.estimate import KernelEstimate
from hmc_reference.arithmetic import Floats

# Each turn hands out this fraction of what has been spent, which bounds how far a run overshoots
# the transition at which it could have stopped.
TURN_GROWTH = 1 / 4
SMALLEST_TURN = 6
# A round is worthwhile if it is this many times all the earlier ones, or this fraction of a turn.
ROUND_GROWTH = 4
LARGE_ROUND = 1 / 3
# `sample_batch` is far quicker than `sample`, so it gets this many times the transitions.
BATCH_WEIGHT = 9
# A batch is about this fraction of the budget, within these limits on its chains.
BATCH_FRACTION = 1 / 512
BATCH_CHAINS = (8, 512)
# A problem whose transitions cost this many times the usual is limited to its share of the work,
# unless its log e-value passes PROMISING. Draws alone show less than an audit, so they get more.
EXPENSIVE = 2
PROMISING = 2
WORK_ON_DRAWS = 3
# However expensive a problem is, the limit leaves it this fraction of the budget.
LEAST_FRACTION = 1 / 2000


class Step(Enum):
    """Where the step size is free, the fraction of a problem's transitions at each choice of it."""

    TUNED = 0.6
    GIVEN = 0.25
    SPREAD = 0.15


@dataclass
class _Account:
    """The transitions that an arm has had and has saved up, at one choice of step."""

    arm: Arm
    step: Step
    credit: float = 0
    spent: int = 0
    turns: int = 0

    @property
    def fraction(self) -> float:
        return self.step.value if self.arm.free_step else float(self.step is Step.GIVEN)

    def worthwhile_round(self, turn: float) -> float:
        """Every round has a fixed cost, so an account saves up for a large one."""
        grown = max(ROUND_GROWTH * self.spent, math.sqrt(turn) / 2)
        if self.arm.chain_length(self.spent) > turn:
            return grown
        return min(grown, LARGE_ROUND * turn)

    def withdraw(self, size: int) -> list[Round]:
        search = self.arm.search
        if self.step is Step.SPREAD:
            step = search.spread(self.turns)
        else:
            step = search.tuned() if self.step is Step.TUNED else search.given()
        before = self.arm.spent
        rounds = self.arm.rounds(step, size, self.arm.chain_length(self.spent))
        self.credit -= self.arm.spent - before
        self.spent += self.arm.spent - before
        self.turns += 1
        return rounds


class ChainSchedule(Schedule):
    def __init__(self, profile: Profile) -> None:
        settings = profile.settings
        self._claim = settings.claimed
        self._budget = settings.budget or self._claim.budget
        self._trees = self._claim.trajectory == "tree"
        self._arms = [
            self._arm(index, plan, batch, settings.trace)
            for batch in (False, True)[: 1 + ("sample_batch" in (profile.functions or ()))]
            for index, plan in enumerate(profile.plans)
            if not batch or self._suits_batches(plan, profile.plans)
        ]
        self._accounts = [_Account(arm, step) for arm in self._arms for step in Step]
        self._follow_ups = FollowUps(self._arms, self._budget, settings)
        self._behaviours: set[Behaviour] = set()
        self._wall_error: str | None = None

    def next_rounds(self, evidence: RunEvidence, spent: int) -> list[Round]:
        left = self._budget - spent - self._follow_ups.reserve(evidence, spent)
        if not spent or left == 1:
            # One tiny round shows the sampler's precision, which the pointwise checks need.
            # Another uses up a budget that no pair of draws fits into.
            return [self._arms[0].round(0, 1, min(2, left))]
        arms = self._open_arms(evidence)
        if rounds := self._follow_ups.next_rounds(evidence, arms, spent, left):
            return rounds
        return self._turn(arms, evidence, spent, left)

    def closing_rounds(self, evidence: RunEvidence, spent: int) -> list[Round]:
        return self._follow_ups.seed_test(evidence, spent)

    def update(self, task: Round, outcome: Outcome, estimate: KernelEstimate) -> None:
        self._follow_ups.update(task, outcome)
        if not isinstance(task.experiment, RunChains):
            return
        arm = next(arm for arm in self._arms if arm.source == task.source)
        arm.update(task.experiment, outcome)
        if outcome.read_bounds:
            self._behaviours.add(Behaviour.READS_BOUNDS)
        if arm.stats.updates_in_blocks:
            self._behaviours.add(Behaviour.UPDATES_IN_BLOCKS)
        self._trees |= estimate.shapes.ending == "tree"

        refusal = outcome.refusal
        if refusal and refusal.at_wall:
            self._wall_error = self._wall_error or f"On {arm.plan.name}, {refusal.error}"
        elif refusal:
            step = index_of(task.experiment.scale)
            if not (arm.free_step and arm.search.back_off(step)):
                raise refusal.error
        for other in self._arms:
            if refusal and refusal.at_wall and other.plan == arm.plan:
                other.is_open = False
            if outcome.coarse and not other.plan.fits_float32:
                other.is_open = False
            # An audit of trees needs no rejections, and at some steps they never turn.
            other.free_step &= not (self._trees and other.traceable)

    def summary(self) -> ScheduleSummary:
        walls = "The sampler does not support walls: it raises where the density is 0."
        return ScheduleSummary(
            exercised=[arm.exercised(self._trees) for arm in self._arms if arm.stats.transitions],
            lost_traces={arm.name: arm.why_unreadable for arm in self._arms if arm.why_unreadable},
            notes=[f"{walls} {self._wall_error}"] if self._wall_error else [],
            efficiency=self._follow_ups.efficiency,
            bias=self._follow_ups.bias,
        )

    def _open_arms(self, evidence: RunEvidence) -> list[Arm]:
        failures = evidence.failures()
        faulty = {finding.problem for finding in failures.values()}
        # An audit is far sharper than the draws, but it cannot show that a difference is a bias.
        needs_draws = failures or not (self._claim.fixed_step or self._arms[0].is_audited)
        return [
            arm
            for arm in self._arms
            if arm.is_open and (needs_draws or not arm.plan.reserve)
            # A faulty sampler may hang on an extreme problem.
            if not (failures and arm.plan.extreme and arm.plan.name not in faulty)
            if not (arm.batch_size and "independence" in failures)
        ]

    def _turn(self, arms: list[Arm], evidence: RunEvidence, spent: int, left: int) -> list[Round]:
        arms = [arm for arm in arms if arm.smallest_round <= left]
        if not arms:
            return []
        open_checks = {batch: evidence.open_checks(batch) for batch in (False, True)}
        for arm in arms:
            arm.log_evidence = evidence.log_evidence(arm.source, open_checks[arm.source.batch])
        priors = self._priors(arms, evidence)
        allowances = self._allowances(arms, priors)
        # What `sample` shows of a problem is sought in its batches too, and the other way round.
        best = {arm.index: arm.log_evidence for arm in sorted(arms, key=lambda a: a.log_evidence)}
        log_evidence = np.array([best[arm.index] for arm in arms])
        priors = priors * [allowances[arm] >= arm.smallest_round for arm in arms]
        weights = dict(zip(arms, allocate(priors, log_evidence), strict=True))

        size = min(left, max(SMALLEST_TURN, spent * TURN_GROWTH))
        accounts = [each for each in self._accounts if weights.get(each.arm) and each.fraction]
        rounds: list[Round] = []
        while not rounds:
            for account in accounts:
                arm = account.arm
                account.credit += size * weights[arm] * account.fraction
                most = min(left, allowances[arm])
                least = max(arm.smallest_round, min(account.worthwhile_round(size), most))
                if min(account.credit, most) >= least:
                    before = arm.spent
                    rounds += account.withdraw(int(min(account.credit, most)))
                    left -= arm.spent - before
                    allowances[arm] -= arm.spent - before
        return rounds

    def _priors(self, arms: list[Arm], evidence: RunEvidence) -> Floats:
        """A problem that has shown a fault comes first, since the cause is to be found there."""
        faulty = {finding.problem for finding in evidence.refutations()}
        # Trees are audited through `sample` alone, so there it is not outweighed.
        batch_weight = 1 if self._trees else BATCH_WEIGHT
        priors = []
        for arm in arms:
            is_first = arm.plan.when in self._behaviours or arm.plan.name in faulty
            priors.append((batch_weight if arm.batch_size else 1) / (is_first or arm.plan.rank))
        return np.divide(priors, sum(priors), dtype=float)

    def _allowances(self, arms: list[Arm], priors: Floats) -> dict[Arm, float]:
        """The transitions that each may still have, so that no problem takes all the time."""
        usual_cost = statistics.median(arm.cost for arm in arms)
        allowances = {}
        for arm, prior in zip(arms, priors, strict=True):
            work = prior * self._budget * usual_cost * (1 if arm.is_audited else WORK_ON_DRAWS)
            limit = max(work / arm.cost, LEAST_FRACTION * self._budget)
            is_limited = arm.cost > EXPENSIVE * usual_cost and arm.log_evidence < PROMISING
            allowances[arm] = max(limit, arm.smallest_round) - arm.spent if is_limited else math.inf
        return allowances

    def _arm(self, index: int, plan: Plan, batch: bool, trace: bool) -> Arm:
        # If lengths differ, a batch still asks for gradients for the chains that have stopped.
        readable = self._claim.trajectory == "fixed" if batch else self._claim.trajectory
        fits_memory = 2 * plan.dimension * plan.num_steps <= MOST_NUMBERS
        traceable = bool(trace and readable and fits_memory and not (plan.periodic or plan.reserve))
        # A problem in reserve is there to stress the sampler, so it is searched under any claim.
        free_step = not self._claim.fixed_step or (plan.reserve and not self._trees)
        return Arm(index, plan, self._batch_size(plan) if batch else 0, traceable, free_step)

    def _batch_size(self, plan: Plan) -> int:
        """One power of two for the whole run, because a compiled sampler compiles for each."""
        by_memory = MOST_NUMBERS / (2 * plan.dimension * plan.num_steps) / BATCH_CHAINS[0] ** 2
        wanted = np.clip(min(BATCH_FRACTION * self._budget, by_memory), *BATCH_CHAINS)
        return int(2 ** int(math.log2(wanted)))

    def _suits_batches(self, plan: Plan, plans: list[Plan]) -> bool:
        """Batches of trees are slow to compile, so they get the first and commonest dimensions."""
        dimensions = [each.dimension for each in plans]
        is_rare = plan.dimension not in (dimensions[0], statistics.mode(dimensions))
        batch_numbers = 4 * BATCH_CHAINS[0] * plan.dimension * plan.num_steps
        is_large = batch_numbers * BATCH_CHAINS[0] * 4 > MOST_NUMBERS
        return not (plan.chain_length or is_large or (self._trees and is_rare))
