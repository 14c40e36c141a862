"""Experiments that a verdict needs beside the ordinary rounds.

After a bias is found, does the sampler keep hidden state, and if so does the error fade? Before a
pass on the draws alone, did any chains mix? How efficient is it? And last, do different calls get
different seeds?
"""

import math

from hmc_conformance.evidence.of_run import RunEvidence
from hmc_conformance.experiments.chains import RunChains
from hmc_conformance.experiments.resumed import Resume
from hmc_conformance.run import efficiency
from hmc_conformance.run.arm import Arm
from hmc_conformance.run.bias_profile import BiasProfile, BiasTrend, Trend
from hmc_conformance.run.rounds import Outcome, Round
from hmc_conformance.run.step_search import STEPS_PER_DOUBLING, index_of, scale_of
from hmc_conformance.schema import Efficiency
from hmc_conformance.settings import Settings

# Long chains have from so few to so many draws.
SHORTEST_LONG_CHAIN = 32
LONGEST_CHAIN = 512
# The test for hidden state runs this many chains twice, on at most this part of what is left.
RESUMED_CHAINS = 2
RESUMED_FRACTION = 1 / 4
# A profile of the bias has at least this many chains, for its standard errors to hold.
PROFILED_CHAINS = 24
# Its step is halved at most this often.
MOST_HALVINGS = 3
# A pass on the draws alone needs this fraction of its transitions on problems where chains mixed.
LEAST_MIXED = 0.1
# The test of seeds makes at least this many calls from one start. Each has from so few to so many
# draws, as far as this fraction of the run allows.
SEED_CALLS = 3
SEED_DRAWS = (3, 6)
SEED_FRACTION = 0.1


class FollowUps:
    def __init__(self, arms: list[Arm], budget: int, settings: Settings) -> None:
        self._arms = arms
        self._budget = budget
        self._fatal = settings.claimed.fatal
        self.efficiency: list[Efficiency] = []
        singles = [arm for arm in arms if not arm.batch_size]
        self._efficiency_arm: Arm | None = singles[
            efficiency.chosen_problem([arm.plan for arm in singles])
        ]
        # With no audit there is no trace, unless one is taken just to count the gradients.
        self._counts_gradients = settings.trace and not settings.claimed.trajectory
        self._resumed: set[bool] = set()
        self._profile_length = SHORTEST_LONG_CHAIN // 2
        self._profile = BiasProfile()
        self._halvings = 0

    @property
    def bias(self) -> BiasTrend:
        return BiasTrend(self._profile.trend(), self._profile_length)

    def next_rounds(
        self, evidence: RunEvidence, arms: list[Arm], spent: int, left: int
    ) -> list[Round]:
        if rounds := self._efficiency_round(arms, spent, left):
            return rounds
        if not evidence.failures():
            return self._mixing(arms, spent, left)
        for source, step_size in evidence.transient_failures(self._fatal):
            arm = next(arm for arm in self._arms if arm.source == source)
            step = index_of(step_size / arm.plan.step_size)
            if rounds := self._hidden_state(arm, step, left) or self._long_chains(arm, step, left):
                return rounds
        return []

    def update(self, task: Round, outcome: Outcome) -> None:
        if outcome.profile:
            self._profile += outcome.profile
        if outcome.summary:
            found = efficiency.efficiency(task.source.problem, outcome.summary)
            self.efficiency += filter(None, [found])

    def _efficiency_round(self, arms: list[Arm], spent: int, left: int) -> list[Round]:
        """Once, half way through the run. Its chains are evidence like any others."""
        arm = self._efficiency_arm
        if not (arm and arm in arms and spent > self._budget / 2):
            return []
        self._efficiency_arm = None
        size = min(efficiency.BUDGET_FRACTION * self._budget, arm.largest_round, left)
        if not (chains := efficiency.affordable_chains(size)):
            return []
        task = arm.round(0, chains, efficiency.DRAWS)
        assert isinstance(task.experiment, RunChains)
        counted = task.experiment._replace(trace=task.experiment.trace or self._counts_gradients)
        return [task._replace(experiment=counted, summarise=efficiency.chain_summaries)]

    def _hidden_state(self, arm: Arm, step: int, left: int) -> list[Round]:
        """The chains are long, since a sampler may count its draws and change after a burn-in."""
        if arm.source.batch in self._resumed:
            return []
        self._resumed.add(arm.source.batch)
        longest = max(LONGEST_CHAIN, arm.chain_length(arm.spent))
        affordable = min(RESUMED_FRACTION * left / (2 * RESUMED_CHAINS), arm.largest_round)
        draws = int(min(longest, affordable))
        if draws < SHORTEST_LONG_CHAIN:
            return []
        experiment = Resume(arm.index, scale_of(step), RESUMED_CHAINS, draws, arm.source.batch)
        return [Round(arm.source, experiment)]

    def _long_chains(self, arm: Arm, step: int, left: int) -> list[Round]:
        """Chains of twice the length each time, until the error is seen to fade.

        Chains that were stuck are run again at half the step.
        """
        is_stuck = self._profile.is_stuck
        if is_stuck and not (arm.free_step and self._halvings < MOST_HALVINGS):
            return []
        length = self._profile_length if is_stuck else 2 * self._profile_length
        smallest = max(PROFILED_CHAINS, arm.smallest_round) * length
        is_known = self._profile.trend() is Trend.FADES
        if is_known or length > min(LONGEST_CHAIN, arm.largest_round) or smallest > left:
            return []
        self._halvings += is_stuck
        step -= self._halvings * STEPS_PER_DOUBLING
        self._profile_length = length
        self._profile = BiasProfile()
        # An error that took so many transitions to find takes as many again to measure.
        size = min(max(smallest, arm.spent), left // 2 if smallest < left // 2 else left)
        chains = arm.smallest_round if arm.batch_size else min(size, arm.largest_round) // length
        rounds = [arm.round(step, chains, length) for _ in range(size // (chains * length))]
        return [task._replace(profile=True) for task in rounds]

    def _mixing(self, arms: list[Arm], spent: int, left: int) -> list[Round]:
        """In the second half of a run that has no audit, long chains where mixing is easiest."""
        mixed = sum(arm.spent for arm in self._arms if arm.autocorrelation_time)
        needed = int(LEAST_MIXED * self._budget)
        if self._arms[0].is_audited or mixed > needed or not needed < left < self._budget / 2:
            return []
        plain = [arm for arm in arms if arm.plan.exact and not (arm.batch_size or arm.plan.wall)]
        untried = [arm for arm in plain if arm.stats.longest_lag < min(needed, LONGEST_CHAIN) / 4]
        if not untried:
            return []
        arm = min(untried, key=lambda arm: arm.plan.dimension)
        size = min(needed + 1, arm.largest_round)
        chains = 2 + size // LONGEST_CHAIN
        step = arm.search.tuned() if arm.free_step else 0
        return [arm.round(step, chains, size // chains)] if size >= 4 * chains else []

    def reserve(self, evidence: RunEvidence, spent: int) -> int:
        """What is left for `seed_test`. Most of it is released if no statistical test fails."""
        least = math.prod(seed_test_shape(self._budget, thorough=False))
        most = math.prod(seed_test_shape(self._budget, thorough=True))
        if self._budget < 2 * most:
            return 0
        is_released = spent >= self._budget - most - 1 and not _has_statistical_failure(evidence)
        return least if is_released else most

    def seed_test(self, evidence: RunEvidence, spent: int) -> list[Round]:
        """With few distinct seeds a correct sampler can fail a test, so then it is thorough."""
        calls, draws = seed_test_shape(spent, _has_statistical_failure(evidence))
        calls = min(calls, (self._budget - spent) // draws)
        arm = self._arms[0]
        scale = scale_of(arm.search.tuned()) if arm.free_step else 1
        experiment = RunChains("one start", arm.index, scale, calls, draws)
        return [Round(arm.source, experiment)] if calls > 1 else []


def seed_test_shape(spent: int, thorough: bool) -> tuple[int, int]:
    """The calls and their draws. In a thorough test several pairs share a seed, if seeds are fewer
    than the calls so far.
    """
    affordable = int(SEED_FRACTION * spent)
    draws = min(max(affordable // SEED_CALLS, SEED_DRAWS[0]), SEED_DRAWS[1])
    calls = min(math.isqrt(3 * spent), affordable // draws) if thorough else 0
    return max(calls, SEED_CALLS), draws


def _has_statistical_failure(evidence: RunEvidence) -> bool:
    return any(finding.is_statistical for finding in evidence.refutations())
