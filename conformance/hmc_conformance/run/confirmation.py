"""Long chains, to see whether an error that whole chains showed is still there at their end."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from hmc_conformance.checks.chains.start_up import EIGHTHS, SHORTEST_LATE, BiasProfile
from hmc_conformance.checks.registry import CHAINWISE
from hmc_conformance.evidence.of_run import RunEvidence, Source
from hmc_conformance.run.arm import Arm
from hmc_conformance.run.shares import SINGLE_SHARE
from hmc_conformance.run.tasks import Round

_LONGEST = 512  # draws
# An arm's budget is to pay for a chain for each so many transitions that the error took to show,
# within these limits. If those would be too short to mix, it pays for fewer.
_TRANSITIONS_FOR_A_CHAIN, _FEWEST_CHAINS, _MOST_CHAINS, _MIXING_CHAINS = 16, 20, 128, 32
_ROUND_CHAINS, _LARGEST_ROUND = 6, 4000
_FAIR_TRIAL = 0.4  # of the budget, spent in vain where the error showed, before others are tried
_HOPELESS = 6  # times as much, count chains that are stuck or whose error fades
_TELLING_LEAD, _TELLING_CHAINS = 5, 24  # log evidence on whole chains, and long ones, to judge by
_AMPLE = 3  # times the evidence for a failure, since the first win may have been a lucky one


@dataclass
class Trial:
    """An arm's long chains. Before them it had `earlier` transitions."""

    length: int
    earlier: int
    spent: int = 0
    eased: bool = False


class Confirmation:
    def __init__(
        self, evidence: RunEvidence, fatal: Collection[str], spent: int, budget: int
    ) -> None:
        self._evidence, self._fatal, self._budget = evidence, fatal, budget
        self._chains = min(max(spent / _TRANSITIONS_FOR_A_CHAIN, _FEWEST_CHAINS), _MOST_CHAINS)
        self._trials: dict[Source, Trial] = {}
        self._resumed = False

    def wave(self, arms: list[Arm], spent: int, left: int) -> list[Round]:
        """On the most promising arm that can afford them."""
        arms = [arm for arm in arms if arm.plan.exact]
        if not self._resumed:  # first the quick way, which needs no long chains
            self._resumed = True
            arm = max((it for it in arms if not it.batch_size), key=self._promise, default=None)
            if arm and (rounds := list(arm.resumed_round(left))):
                return rounds
        for arm in arms:
            if self._course(arm.source).is_stuck and arm.search.eases():
                self._evidence.forget(arm.source, BiasProfile)
                self._trials[arm.source].eased = True
        single = self._budget * (SINGLE_SHARE if any(arm.batch_size for arm in arms) else 1)
        unspent = single - sum(it.spent for source, it in self._trials.items() if not source.batch)
        for arm in sorted(arms, key=self._promise, reverse=True):
            budget, room = (self._budget, left) if arm.batch_size else (single, min(left, unspent))
            trial = self._trials.get(arm.source) or Trial(self._length(arm, budget), arm.spent)
            # No bet is made until the first few have been seen to settle.
            size = min(spent // 8, _LARGEST_ROUND) if self._course(arm.source).long_chains else 0
            before, chains = arm.spent, max(size // trial.length, _ROUND_CHAINS)
            if rounds := list(arm.late_round(int(room), trial.length, chains)):
                trial.spent += arm.spent - before
                self._trials[arm.source] = trial
                return rounds
        return []

    def fades(self) -> bool:
        """Whether the error was seen to fade on some problem, and to last on none."""
        lasts = any(self._course(source).lasts for source in self._trials)
        return any(map(self._has_faded, self._trials)) and not lasts

    def _has_faded(self, source: Source) -> bool:
        """It is surely smaller. Or bets that won early are losing, and should have won by now."""
        course, trial = self._course(source), self._trials[source]
        early, late = self._lead(source, late=False), self._lead(source, late=True)
        expected = early * trial.spent / 2 / max(trial.earlier, 1)
        telling = early > _TELLING_LEAD and course.long_chains >= _TELLING_CHAINS
        lost = expected > _AMPLE * self._evidence.threshold and late < 0 and not trial.eased
        return course.fades or (telling and lost and not course.is_stuck)

    def _length(self, arm: Arm, budget: float) -> int:
        """A power of two."""
        mixing = 2 * EIGHTHS * (arm.search.autocorrelation_time or _LONGEST)
        length = max(budget / self._chains, min(mixing, budget / _MIXING_CHAINS))
        return int(2 ** int(math.log2(min(max(length, SHORTEST_LATE), _LONGEST))))

    def _promise(self, arm: Arm) -> float:
        """Up to 1 for what whole chains showed there and 1 for long ones, less what was wasted."""
        source, threshold = arm.source, self._evidence.threshold
        promise = min(self._lead(source, late=False) / threshold, 1)
        if source not in self._trials:
            return promise
        course, late = self._course(source), self._lead(source, late=True)
        wasted = self._trials[source].spent / self._budget / _FAIR_TRIAL
        if course.is_stuck or self._has_faded(source):
            wasted *= _HOPELESS
        elif course.ends_wrong or late > 1 / 2:
            wasted = 0
        return promise + late / threshold - wasted

    def _course(self, source: Source) -> BiasProfile:
        return self._evidence.history(source).of(BiasProfile)

    def _lead(self, source: Source, late: bool) -> float:
        fatal = (name for name, it in CHAINWISE.items() if it.obligation in self._fatal)
        return 0 if late else self._evidence.lead(source, list(fatal))
