"""One problem through one of the adapter's functions: what it has shown, and its next rounds."""

import math
from dataclasses import dataclass, field

from hmc_conformance.checks.chains.progress import LONG_CHAIN, SUSPECT_MOVES
from hmc_conformance.evidence.of_run import Source
from hmc_conformance.experiments.chains import MOST_NUMBERS, RunChains
from hmc_conformance.experiments.record import Kind
from hmc_conformance.problems.plan import Plan
from hmc_conformance.run.rounds import Outcome, Round
from hmc_conformance.run.step_search import GRID_LIMIT, StepSearch, index_of, scale_of
from hmc_conformance.schema import Exercised
from hmc_conformance.trace.chain_stats import AMPLE_PAIRS, ChainStats

# The checks are quickest when a round's states fit in the processor's cache.
CACHED_NUMBERS = 100_000
# A run can stop, and can report its progress, only between rounds.
LARGEST_ROUND = 4096
# The first transitions on each problem are kept to find causes in, up to so many numbers.
KEPT_TRANSITIONS = 3000
KEPT_NUMBERS = 600_000
# After this many autocorrelation times, a chain keeps under 1% of its start.
BURN_IN = 5
# Multiplying by a matrix of this dimension takes about as long as the rest of a step.
MATRIX_DIMENSION = 100
# A chain counts as frozen once it has stayed put so often, at every step or where the reference
# would have moved.
FROZEN_TRANSITIONS = 400


@dataclass(eq=False)
class Arm:
    """`batch_size` is the number of chains in a call of `sample_batch`, or 0 for `sample`."""

    index: int
    plan: Plan
    batch_size: int
    traceable: bool
    free_step: bool
    is_open: bool = True
    spent: int = 0
    log_evidence: float = 0
    why_unreadable: str | None = None
    search: StepSearch = field(default_factory=StepSearch)
    stats: ChainStats = field(default_factory=ChainStats)
    # The most numbers that a round's record has held for each transition.
    _numbers: float = 0
    _longest_chain: int = 0

    @property
    def source(self) -> Source:
        return Source(self.plan.name, bool(self.batch_size))

    @property
    def name(self) -> str:
        return self.plan.name + (", in batches" if self.batch_size else "")

    @property
    def is_audited(self) -> bool:
        return self.traceable and not self.why_unreadable

    @property
    def cost(self) -> float:
        """The work of one transition. It is not timed, since a seed must fix the report."""
        evaluations = self.stats.evaluations / max(self.stats.transitions, 1)
        steps = max(evaluations, self.plan.num_steps)
        return steps * (1 + (self.plan.dimension / MATRIX_DIMENSION) ** 2)

    @property
    def autocorrelation_time(self) -> int | None:
        """At the best of the steps that were tried."""
        times = (stats.autocorrelation_time() for stats in self.search.by_step.values())
        return min(filter(None, times), default=None)

    @property
    def smallest_round(self) -> int:
        return 2 * max(self.batch_size, 1)

    @property
    def largest_round(self) -> int:
        by_cache = min(LARGEST_ROUND, CACHED_NUMBERS / self.plan.dimension)
        longest = self.chain_length(self.spent) if not self.batch_size else 0
        return max(int(min(max(by_cache, longest), MOST_NUMBERS / self._numbers_each())), 1)

    def chain_length(self, spent: int) -> int:
        """A bias of δ shows soonest in about 1/δ chains of length 1/δ, so both grow as √n.

        `spent` is n, the transitions so far at this choice of step. A coordinate that has never
        moved gets one long chain to move in.
        """
        moves = self.stats.moves_by_coordinate
        is_suspect = self.stats.moves >= SUSPECT_MOVES and not moves.all()
        if is_suspect and self._longest_chain < LONG_CHAIN and not self.batch_size:
            return LONG_CHAIN
        return self.plan.chain_length or 2 + math.isqrt(spent) // 2

    def rounds(self, step: int, size: int, length: int) -> list[Round]:
        """Rounds at that step that take `size` transitions, or as near below it as chains allow."""
        if self.batch_size:
            chains = 2 * self.batch_size
            length = min(length, size // chains)
            length = max(1, min(length, int(MOST_NUMBERS / self._numbers_each() / chains)))
            return [self.round(step, chains, length) for _ in range(size // (chains * length))]
        count = math.ceil(size / self.largest_round)
        length = min(length, size // count)
        return [self.round(step, size // count // length, length) for _ in range(count)]

    def round(self, step: int, chains: int, draws: int) -> Round:
        keep = self.spent < min(KEPT_TRANSITIONS, KEPT_NUMBERS / self._numbers_each())
        self.spent += chains * draws
        self._longest_chain = max(self._longest_chain, draws)
        kind: Kind = "batch" if self.batch_size else "single"
        traced = self.is_audited or (keep and self.traceable)
        at_step = self.search.by_step.get(step, ChainStats())
        autocorrelation_time = at_step.autocorrelation_time(AMPLE_PAIRS)
        return Round(
            self.source,
            RunChains(kind, self.index, scale_of(step), chains, draws, traced),
            audit=self.is_audited,
            traceable=self.traceable,
            given_step=self.free_step and step == 0,
            keep=keep,
            burn_in=autocorrelation_time and BURN_IN * autocorrelation_time,
            frozen=self._is_frozen(),
        )

    def update(self, experiment: RunChains, outcome: Outcome) -> None:
        if outcome.stats:
            self.stats += outcome.stats
            self.search.add(index_of(experiment.scale), outcome.stats)
            self._numbers = max(self._numbers, outcome.numbers / outcome.stats.transitions)
        self.why_unreadable = self.why_unreadable or outcome.unreadable
        if outcome.left_support:
            self.is_open = False

    def exercised(self, trees: bool) -> Exercised:
        stats = self.stats
        return Exercised(
            problem=self.name,
            transitions=stats.transitions,
            step_size_factor=round(scale_of(self.search.tuned()), 9) if self.free_step else 1,
            rejections=stats.stays,
            forgets_start_in=self.autocorrelation_time if self.plan.exact else None,
            divergences=stats.divergences if stats.traced else None,
            walls=stats.walls if stats.traced else None,
            depth_limits=stats.depth_limits if stats.traced and trees else None,
        )

    def _is_frozen(self) -> bool:
        if self.stats.moves or self.plan.extreme or self.plan.wall:
            return False
        if self.free_step:
            is_lowest = -GRID_LIMIT in self.search.by_step
            return is_lowest and self.stats.transitions >= FROZEN_TRANSITIONS
        return self.stats.expected_moves >= FROZEN_TRANSITIONS

    def _numbers_each(self) -> float:
        """In a record, for each transition: as seen, or at first as the problem's L implies."""
        steps = self.plan.num_steps if self.is_audited else 0
        return max(self._numbers, self.plan.dimension * (1 + 2 * steps))
