"""Who gets the next transitions. Every choice uses only the past, so the evidence stays fair.

Rounds start small and grow, so that a gross fault ends a run early. They come in waves, and the
rounds of a wave do not depend on each other, so any number of workers gives the same result.
"""

import math
import statistics
from typing import Protocol

import numpy as np

from hmc_conformance.checks.chains.acceptance import BARKER, DRIFTING, METROPOLIS
from hmc_conformance.checks.chains.innovations import Kept
from hmc_conformance.checks.chains.splitting import Read
from hmc_conformance.evidence.of_run import RunEvidence
from hmc_conformance.experiments.chains import RunChains
from hmc_conformance.experiments.session import Profile
from hmc_conformance.problems.plan import Plan, Trait
from hmc_conformance.run.arm import MOST_NUMBERS, Arm
from hmc_conformance.run.confirmation import Confirmation
from hmc_conformance.run.shares import shares
from hmc_conformance.run.step_search import Habits, StepSearch
from hmc_conformance.run.tasks import Outcome, Round
from hmc_conformance.schema import Exercised
from hmc_reference.arithmetic import Floats

_EARLY = 3000  # transitions in which the plans' early shares hold, and the waves grow slowly
_SMALLEST_WAVE, _FIRST_FULL_WAVE, _LARGEST_WAVE = 6, 300, 120_000
_MOST_SAVING = 100  # waves in a row that no arm has saved enough for
_WORTHWHILE_ROUND = 1000  # transitions, beside which a round's fixed cost is small
# Shares of the budget: for chains that forget their start, and when that is seen to.
_MIXED, _MIXING_TIME, _MIXING_ROUNDS = 0.15, (0.5, 0.8), 20
_FIXED_SEED_TEST = (4, 8)  # chains and draws
_SEED_DRAWS = 3


class Schedule(Protocol):
    def wave(self, evidence: RunEvidence, spent: int) -> list[Round]:
        """The next rounds, or none if the experiment is over."""

    def update(self, task: Round, outcome: Outcome) -> None: ...

    def closing(self, evidence: RunEvidence, spent: int) -> list[Round]:
        """What must still be run before a verdict, however the waves ended."""
        return []

    def exercised(self) -> list[Exercised]:
        return []

    def lost_traces(self) -> dict[str, str]:
        """The problems whose trace could not be read to the end, and why."""
        return {}

    def notes(self) -> list[str]: ...

    def fades(self) -> bool:
        """Whether an error in the draws was seen to fade along chains."""
        return False


class ChainSchedule(Schedule):
    def __init__(self, profile: Profile) -> None:
        settings, claim = profile.settings, profile.settings.claimed
        self._budget, self._fail_fast = settings.budget or claim.budget, settings.fail_fast
        self._audits = bool(claim.audit and settings.trace)
        self._claim, self._trees, self._fatal = claim, claim.trajectory == "tree", claim.fatal
        self._unsupported: list[str] = []
        self._confirmation: Confirmation | None = None
        self._turns, self._all_dealt = 0, False
        self._traits: set[Trait] = set()
        self._habits, self._arms = Habits(), []
        for batch in (False, True) if "sample_batch" in (profile.functions or ()) else (False,):
            # If lengths differ, a batch still asks for gradients for the chains that stopped.
            traced = settings.trace and (claim.trajectory == "fixed" if batch else claim.trajectory)
            self._arms += [
                Arm(
                    index,
                    plan,
                    self._budget,
                    self._batch_size(plan) if batch else 0,
                    self._trees,
                    "detailed-balance" in claim.fatal,
                    bool(traced) and _is_traceable(plan),
                    StepSearch(self._aim(plan), plan.dimension, self._habits),
                )
                for index, plan in enumerate(profile.plans)
                if not batch or self._is_batched(plan, profile.plans)
            ]

    def wave(self, evidence: RunEvidence, spent: int) -> list[Round]:
        """Each arm saves up its share until it can afford a round."""
        failures, left = evidence.failures(), self._budget - spent - self._reserve(evidence, spent)
        sought = {batch: evidence.open_checks(batch) for batch in (False, True)}
        self._learn_traits(evidence)
        for arm in self._arms:
            lead = evidence.lead(arm.source, sought[arm.source.batch])
            arm.follow(lead, is_first=arm is self._arms[0])
            arm.faulty |= any(finding.problem == arm.plan.name for finding in failures.values())
            # A faulty sampler has nothing more to show there, and may hang.
            arm.open &= arm.faulty or not (failures and arm.plan.extreme)
            arm.open &= not (arm.batch_size and "independence" in failures)
        arms = [arm for arm in self._arms if arm.open and arm.allowance > 0]
        arms = [arm for arm in arms if not arm.plan.lengths or self._probes(arm, evidence)]
        # An audit is far sharper than the draws, but it cannot show that a difference is a bias.
        by_draws = failures or not (self._claim.fixed_step or self._arms[0].audit)
        arms = [arm for arm in arms if by_draws or not arm.plan.reserve]
        if not arms or left <= 0:
            return []
        if not spent:  # one tiny round, which shows the sampler's precision
            return [arms[0].round(1, min(2, left))]
        doubted = {name for name in self._fatal if name in failures and failures[name].transient}
        if doubted and not any(name in failures for name in {*self._fatal} - doubted):
            self._confirmation = self._confirmation or Confirmation(
                evidence, self._fatal, spent, left
            )
            self._turns += 1
            # Ordinary chains may yet show a better place to look, above all if only balance failed.
            is_its_turn = self._turns % (12 if "stationarity" in doubted else 2)
            if is_its_turn and (rounds := self._confirmation.wave(arms, spent, left)):
                return rounds
        if not failures and (rounds := self._mixing(arms, spent, left)):
            return rounds
        early = spent < min(_EARLY if self._fail_fast else _FIRST_FULL_WAVE, self._budget / 4)
        return self._shared_out(arms, shares(arms, early, self._traits, spent), spent, left)

    def _learn_traits(self, evidence: RunEvidence) -> None:
        seen = evidence.shared().of(Read)
        rules = {METROPOLIS, BARKER, DRIFTING} - evidence.refuted_variants()
        traits: dict[Trait, bool] = {
            "kept momentum": evidence.shared().of(Kept).persists,
            "varying length": seen.lengths.high > seen.lengths.low,
            # An audit does not see how a uniform drifts.
            "dependent decisions": rules == {DRIFTING},
        }
        self._traits.update(trait for trait, shown in traits.items() if shown)
        for arm in self._arms if seen.shapes.ending == "tree" else ():
            arm.expect_trees()

    def _probes(self, arm: Arm, evidence: RunEvidence) -> bool:
        """Whether short chains are of use there. They serve only an audit of proposals.

        A sampler that never stays put may be trying again, and from a cold start would never stop.
        """
        proposes = evidence.shared().of(Read).shapes.ending in ("proposal", "undecided")
        is_done = evidence.failures() and arm.spent > _EARLY
        return proposes and arm.audit and self._arms[0].audit and self._habits.stays and not is_done

    def _mixing(self, arms: list[Arm], spent: int, left: int) -> list[Round]:
        """While a pass would rest on chains too short to mix: longer ones, where that is easy."""
        mixed = sum(arm.spent for arm in self._arms if arm.search.autocorrelation_time)
        is_time = _MIXING_TIME[0] < spent / self._budget < _MIXING_TIME[1]
        if not is_time or mixed > _MIXED * self._budget or self._arms[0].audit:
            return []
        plain = [arm for arm in arms if arm.is_plain and arm.plan.exact and not arm.plan.wall]
        plain = [arm for arm in plain if arm.plan.moves > 1 / 2]
        arm = min(plain, key=lambda it: (it.is_slow, it.plan.dimension, -it.spent), default=None)
        size = min(left, self._budget // _MIXING_ROUNDS)
        return list(arm.few_long_chains(size)) if arm else []

    def _wave_size(self, spent: int) -> int:
        """Small waves save transitions and let a step size be found, and they cost our own time."""
        if self._fail_fast:
            return max(_SMALLEST_WAVE, spent // 8)
        if self._claim.fixed_step:
            return max(_FIRST_FULL_WAVE, 3 * spent)
        if self._audits:  # whose rounds cost the most
            return max(_FIRST_FULL_WAVE, 6 * spent)
        return max(_SMALLEST_WAVE, spent // 5 if spent < _EARLY else spent // 2)

    def _shared_out(self, arms: list[Arm], parts: Floats, spent: int, left: int) -> list[Round]:
        size = min(left, _LARGEST_WAVE, self._wave_size(spent))
        least = 1 if size == left else min(max(2, size // 12), _WORTHWHILE_ROUND)
        rounds: list[Round] = []
        all_dealt, is_full = self._all_dealt, self._claim.fixed_step and not self._fail_fast
        self._all_dealt |= size == left and left < max(_FIRST_FULL_WAVE, self._budget // 10)
        for _ in range(0 if all_dealt else _MOST_SAVING):
            credits = np.array([arm.credit for arm in arms]) + size * parts
            for arm, credit in zip(arms, credits * min(1, left / credits.sum()), strict=True):
                # Every problem is met early in a full run.
                unmet = is_full and not (arm.spent or arm.batch_size)
                arm.credit, before = max(credit, 2 * unmet), arm.spent
                rounds += arm.afforded(left, least, self._fail_fast)
                left -= arm.spent - before
            if rounds:
                return rounds
        # What is left over goes to the first arm that can spend it, and not to ever smaller waves.
        for arm in (arms[index] for index in np.argsort(-parts, kind="stable")):
            arm.credit = left
            if rounds := list(arm.afforded(left, min(left, 2), self._fail_fast)):
                break
        return rounds

    def update(self, task: Round, outcome: Outcome) -> None:
        arm = next(arm for arm in self._arms if arm.source == task.source)
        if not isinstance(task.experiment, RunChains):
            return
        if outcome.motion:
            arm.search.update(task.experiment.scale, outcome.motion)
            if "blocks" in arm.plan.suits and outcome.motion.has_partial_moves:
                self._traits.add("blocks")
            arm.numbers = max(arm.numbers, outcome.numbers / outcome.motion.transitions)
        arm.unreadable = arm.unreadable or outcome.unreadable
        arm.open &= not outcome.strayed
        if outcome.read_bounds:
            self._traits.add("bounds")
        if (refusal := outcome.refusal) and refusal.at_wall:
            self._unsupported.append(f"On {arm.plan.name}, {refusal.error}")
        elif refusal and task.experiment.scale <= arm.search.scale and not arm.search.backs_off():
            raise refusal.error
        for other in self._arms:
            walled = refusal and refusal.at_wall and other.plan == arm.plan
            other.open &= not (walled or (outcome.coarse and not other.plan.float32))

    def closing(self, evidence: RunEvidence, spent: int) -> list[Round]:
        """Calls from one start. With few distinct seeds, a correct sampler could lose a bet."""
        doubts = [finding for finding in evidence.refutations() if finding.is_statistical]
        grave = any(it.obligation in self._fatal and not it.transient for it in doubts)
        if self._fail_fast and evidence.failures() and not (grave or (doubts and spent > _EARLY)):
            return []
        chains, draws = (self._seed_calls(spent), _SEED_DRAWS) if doubts else _FIXED_SEED_TEST
        chains, arm = min(chains, (self._budget - spent) // draws), self._arms[0]
        experiment = RunChains("one start", arm.index, arm.search.scale, chains, draws)
        return [Round(arm.source, experiment)] if chains > 1 else []

    def _seed_calls(self, spent: int) -> int:
        """Enough for a dozen pairs to share a seed, if seeds are no more than the calls so far."""
        return max(_FIXED_SEED_TEST[0], math.isqrt(3 * spent))

    def _reserve(self, evidence: RunEvidence, spent: int) -> int:
        """What the waves leave for `closing`. Most of it is released if no bet has been lost."""
        least, most = math.prod(_FIXED_SEED_TEST), _SEED_DRAWS * self._seed_calls(self._budget)
        if self._budget < 4 * least:
            return 0
        released = spent >= self._budget - most and not any(
            finding.is_statistical for finding in evidence.refutations()
        )
        return least if released else max(least, most)

    def exercised(self) -> list[Exercised]:
        return [arm.exercised() for arm in self._arms if arm.search.whole.transitions]

    def lost_traces(self) -> dict[str, str]:
        return {arm.exercised().problem: arm.unreadable for arm in self._arms if arm.unreadable}

    def fades(self) -> bool:
        return bool(self._confirmation and self._confirmation.fades())

    def notes(self) -> list[str]:
        walls = "The sampler does not support walls: it raises where the density is 0."
        return [f"{walls} {first}" for first in self._unsupported[:1]]

    def _batch_size(self, plan: Plan) -> int:
        """One size for the whole run, because a compiled sampler compiles again for each."""
        wide = plan.dimension > 50
        wanted = self._budget / 512 / (16 if wide else 1)
        return int(2 ** np.clip(int(math.log2(wanted)), 3, 6 if wide else 9))

    def _aim(self, plan: Plan) -> float | None:
        """The share of moves to search the step for, or None to keep the problem's."""
        is_fixed = self._claim.fixed_step and (self._trees or not plan.reserve)
        return None if is_fixed else plan.moves

    def _is_batched(self, plan: Plan, plans: list[Plan]) -> bool:
        """Batches of trees are slow to compile, so they get the first and commonest dimensions."""
        dimensions = [each.dimension for each in plans]
        is_rare = plan.dimension not in (dimensions[0], statistics.mode(dimensions))
        return not (plan.most or plan.draws or plan.lengths or (self._trees and is_rare))


def _is_traceable(plan: Plan) -> bool:
    return (
        not (plan.periodic or plan.reserve) and 2 * plan.dimension * plan.num_steps <= MOST_NUMBERS
    )
