"""One problem through one of the adapter's functions, and the shape of its rounds."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from hmc_conformance.checks.chains.start_up import SHORTEST_LATE
from hmc_conformance.evidence.of_run import Source
from hmc_conformance.experiments.chains import RunChains
from hmc_conformance.experiments.resumed import Resume
from hmc_conformance.problems.plan import Plan
from hmc_conformance.run.step_search import StepSearch
from hmc_conformance.run.tasks import Round
from hmc_conformance.schema import Exercised
from hmc_conformance.trace.chain_stats import TELLING_PAIRS

_LARGEST_ROUND = 4096  # transitions
_CACHED_NUMBERS = (
    100_000  # in a round's states, for the checks to work within the processor's cache
)
MOST_NUMBERS = 6_000_000  # in a round's record, of which the checks make some ten copies
_KEPT, _KEPT_STATES, _KEPT_NUMBERS = 3000, 100_000, 2_000_000  # in which causes are sought
_AUDITED_LENGTH = 24  # of a chain, where each of its transitions is judged by itself
_FREELY_AUDITED_LENGTH = 36  # where there are brief ones too
_VARIETY = (1, 1 / 2, 4 / 3, 5 / 6, 1 / 3, 1, 2)  # so that no period in a sampler goes unmet
# Where the settings are free, some bets of an audit win once a chain. So early chains are brief.
_BRIEF, _BRIEF_UNTIL = (2, 3, 2, 12, 2, 4, 16), 80  # transitions, for each early share of a plan
_EFFORT = 50  # a bias of δ standard deviations shows in about this many over δ² independent draws
_LONGEST_ORDINARY = 512
_LONG_PLAN = 120  # the shortest chain that serves a plan for long ones
_TREE_LENGTH, _BATCH_LENGTH, _DEAR_LENGTH = 12, 16, 4
_SETTLING = 5  # times the draws in which a chain forgets: under 1% of its start is then left
_HUNT = 10_000  # transitions
_SETBACK = 2  # in log evidence, which a bet that goes on to win may well suffer
_SMALL_ROUND = 64
_WIDE = 16  # dimensions, beyond which the first trees could fill the memory
_FIRST_TRY = 4  # transitions at a step size that is new
_RESUMED, _RESUMED_CHAINS = 1 / 4, 2  # of what is left, for chains that are each run twice
_FOLLOW_UP = 1 / 50  # of the budget, which a dear problem may have once it has shown a fault


@dataclass
class Arm:
    index: int
    plan: Plan
    budget: int  # of the whole run
    batch_size: int  # chains in one call of `sample_batch`, or 0 for `sample`
    trees: bool
    balanced: bool  # whether a failure of balance is what the claim is most at risk of
    traceable: bool
    search: StepSearch
    open: bool = True
    faulty: bool = False
    confirming: bool = False  # it has had long chains, to see whether an error lasts
    unreadable: str | None = None  # why its trace was lost
    spent: int = 0
    rounds: int = 0
    credit: float = 0
    lead: float = 0  # its log evidence on what is still open
    best_lead: float = 0
    numbers: float = 0  # the most that a round's record has held for each transition

    @property
    def source(self) -> Source:
        return Source(self.plan.name, bool(self.batch_size))

    @property
    def audit(self) -> bool:
        return self.traceable and not self.unreadable

    @property
    def is_plain(self) -> bool:
        """Whether its rounds can have any size and shape."""
        return not (self.batch_size or self.plan.most or self.plan.draws or self.plan.lengths)

    @property
    def is_slow(self) -> bool:
        """Whether chains of a fair length have been run, and kept their start."""
        return (
            not self.search.autocorrelation_time
            and self.search.motion.longest_lag >= _AUDITED_LENGTH
        )

    @property
    def allowance(self) -> float:
        most = self.plan.most or math.inf
        return (max(most, self.budget * _FOLLOW_UP) if self.faulty else most) - self.spent

    def follow(self, lead: float, is_first: bool) -> None:
        """Go on searching the step size, unless this one is winning or long chains have it."""
        self.lead, self.best_lead = lead, max(self.best_lead, lead)
        self.search.choose(self.confirming or lead > max(1, self.best_lead - _SETBACK), is_first)

    def expect_trees(self) -> None:
        """In many dimensions trees never turn at some steps, and would then fill the memory."""
        if self.plan.dimension > _WIDE and not self.trees:
            self.trees = True
            self.search.stop()

    def afforded(self, room: int, least: int, fail_fast: bool) -> Iterator[Round]:
        """The rounds that its credit pays for, none of under `least` transitions."""
        if self.plan.draws:
            least = max(least, min(_LONG_PLAN, room))
        elif self.plan.most:
            least = int(min(least, max(2, self.spent), self.allowance))
        elif not self.spent:
            least = min(least, 2)
        largest, tried = self._largest(), self._trial_size(fail_fast)
        if fail_fast and not self.plan.draws:  # a run ends only between rounds
            largest = min(largest, max(_SMALL_ROUND, self.spent // 8))
        while (
            (size := int(min(self.credit, room, self.allowance, tried)))
            >= min(least, largest, tried)
            > 0
        ):
            chains, draws = self._shape(size if self.batch_size else min(size, largest))
            if draws < min(2, least) and self.batch_size:
                return
            yield self.round(chains, draws)
            room, tried = room - chains * draws, tried - chains * draws
            least = max(least, chains * draws // 2, 2)
            if tried < least:
                return

    def few_long_chains(self, size: int) -> Iterator[Round]:
        size = min(size, self._largest())
        if (chains := 2 + size // _LONGEST_ORDINARY) <= size:
            yield self.round(chains, size // chains)

    def late_round(self, room: int, length: int, chains: int) -> Iterator[Round]:
        """Some chains of that length, or as near to it as fits. It is a power of two."""
        chains = 2 * self.batch_size or chains
        most = min(room, self.allowance, MOST_NUMBERS / self._numbers())
        if self.batch_size or self.plan.most:
            length = min(length, SHORTEST_LATE * (1 if self.plan.most else 4))
        chains = chains if self.batch_size else int(min(chains, most // length))
        if 0 < chains * length <= (room if self.batch_size else most):
            self.confirming = True
            yield self.round(chains, length, late=True)

    def resumed_round(self, room: int) -> Iterator[Round]:
        """Long, since a sampler may count its draws, and change its ways after a burn-in."""
        longest = SHORTEST_LATE if self.plan.most else max(_LONGEST_ORDINARY, self.plan.draws or 0)
        if (draws := min(longest, int(room * _RESUMED / (2 * _RESUMED_CHAINS)))) >= SHORTEST_LATE:
            yield Round(self.source, Resume(self.index, self.search.scale, _RESUMED_CHAINS, draws))

    def round(self, chains: int, draws: int, late: bool = False) -> Round:
        keep = self.spent < min(
            _KEPT, _KEPT_STATES / self.plan.dimension, _KEPT_NUMBERS / self._numbers()
        )
        self.credit = max(self.credit - chains * draws, 0)
        self.spent, self.rounds = self.spent + chains * draws, self.rounds + 1
        experiment = RunChains(
            "batch" if self.batch_size else "single",
            self.index,
            self.search.scale,
            chains,
            draws,
            trace=self.audit or (keep and self.traceable),
            late=late,
        )
        autocorrelation_time = self.search.motion.autocorrelation_time(TELLING_PAIRS)
        return Round(
            self.source,
            experiment,
            self.audit,
            self.traceable,
            keep,
            settled=autocorrelation_time and _SETTLING * autocorrelation_time,
            every_step_tried=self.search.frozen and not (self.plan.extreme or self.plan.wall),
        )

    def exercised(self) -> Exercised:
        whole = self.search.whole
        return Exercised(
            problem=self.plan.name + (", in batches" if self.batch_size else ""),
            transitions=whole.transitions,
            step_size_factor=round(self.search.scale, 9),
            rejections=whole.stays,
            forgets_start_in=self.search.autocorrelation_time if self.plan.exact else None,
            divergences=whole.divergences if whole.traced else None,
            walls=whole.walls if whole.traced else None,
            depth_limits=whole.depth_limits if whole.traced and self.trees else None,
        )

    def _numbers(self) -> float:
        """For each transition: as seen, or at first as the problem's L implies."""
        steps = self.plan.num_steps if self.audit else 0
        return max(self.numbers, self.plan.dimension * (1 + 2 * steps))

    def _largest(self) -> int:
        largest = min(_LARGEST_ROUND, _CACHED_NUMBERS / self.plan.dimension)
        largest = min(largest * (4 if self.plan.draws else 1), MOST_NUMBERS / self._numbers())
        return max(int(largest), 1)

    def _trial_size(self, fail_fast: bool) -> float:
        """The most for one wave, until a step size has been tried, or a tree's size is known."""
        if self.batch_size or not (
            self.search.searching or (self.trees and self.plan.dimension > _WIDE)
        ):
            return math.inf
        size = max(_FIRST_TRY, 4 * self.search.motion.transitions)
        is_dear = self._audits_freely and not fail_fast  # such rounds cost us the most
        return max(8 * size, self.spent) if is_dear else size

    def _shape(self, size: int) -> tuple[int, int]:
        """(chains, draws), with at most that many transitions."""
        length = self._length(size)
        if self.batch_size:
            chains = 2 * self.batch_size
            return chains, min(length, size // chains, 2 * _LARGEST_ROUND // chains)
        if self.plan.draws or self.plan.most:
            return size // min(size, length), min(size, length)
        # A small round is a few short chains, in which a gross fault shows soonest.
        if self.audit or not self.plan.exact:
            length = min(length, max(_FIRST_TRY, math.isqrt(4 * size)))
        if not self.audit and self._is_hunting and length > _AUDITED_LENGTH + math.sqrt(self.spent):
            size = min(size, max(length, self.spent // 16))  # such long ones only measure mixing
        # In an audit, a chain that is cut short shows less of what the sampler keeps.
        chains = max(size // length, 1) if self._audits_freely else math.ceil(size / length)
        return chains, size // chains

    @property
    def _audits_freely(self) -> bool:
        return self.audit and self.search.is_free

    @property
    def _is_hunting(self) -> bool:
        """Whether a fault may show soon. After that, chains are long enough to give bounds."""
        return self.spent < _HUNT * (4 if self.lead > 1 else 1)

    def _length(self, size: int) -> int:
        if lengths := self.plan.lengths:
            return lengths[self.rounds % len(lengths)]
        if self.plan.most:  # the points of one chain are read one after another
            return 1 if self.trees else _DEAR_LENGTH
        if self.plan.draws:
            return self.plan.draws // (5 if self.trees else 1)
        turn = (self.rounds + self.index) % len(_VARIETY)
        length: float = _AUDITED_LENGTH
        if self._audits_freely and self.spent + size < _BRIEF_UNTIL * max(self.plan.early, 4):
            return _BRIEF[turn]
        if self._audits_freely:
            length = _FREELY_AUDITED_LENGTH
        if self.plan.exact and not self.audit:
            length = self._mixing_length()
            if turn != len(_VARIETY) - 1 and self._is_hunting:
                # Most chains are short, since a bet against a chain's own start needs no mixing.
                # One on its direction in time needs no second draw either.
                shortest = 1.5 if self.balanced else 4
                repeats = 2 / self.plan.moves - 1  # draws for one, by rejections alone
                length = min(length, shortest + math.sqrt(self.spent * repeats / (2 * _EFFORT)))
        length = max(round(length * _VARIETY[turn]), 1 if self.balanced and not self.audit else 2)
        if self.audit and (self.trees or self.batch_size):
            return min(length, _TREE_LENGTH if self.trees else _BATCH_LENGTH)
        return min(length, _LONGEST_ORDINARY)

    def _mixing_length(self) -> float:
        """Where each chain is one observation, and a bet on it can win only so much.

        A bias of δ takes some 1/δ chains of 1/δ independent draws each. So the longer that nothing
        has shown, the smaller δ must be, and the longer chains should be.
        """
        motion = self.search.motion
        autocorrelation_time = motion.autocorrelation_time() or max(1.5 * motion.longest_lag, 2)
        return min(autocorrelation_time, math.sqrt(self.spent / 8) + 2) * (
            1 + math.sqrt(self.spent / (_EFFORT * autocorrelation_time))
        )
