"""When a check computes the balance of a move, and when those moves pass or fail the sampler."""

from hmc_conformance.balance import memory
from hmc_conformance.balance.imbalance import Imbalance, cause
from hmc_conformance.balance.measure import HIDDEN_RANDOMNESS, Attempt
from hmc_conformance.experiments.session import Profile
from hmc_conformance.findings import Finding
from hmc_conformance.run.balanced_moves import Moves, chosen_problems
from hmc_conformance.settings import Dtype

# The check has this fraction of a run's calls, until it has had so many or so much of the budget.
FRACTION = 3 / 4
MOST_CALLS = 2000
BUDGET_FRACTION = 1 / 3
# An audit finds most faults sooner, so it has so many transitions first and then most of the calls.
AUDIT_HEAD_START = 300
FRACTION_BESIDE_AN_AUDIT = 1 / 4
MOST_CALLS_BESIDE_AN_AUDIT = 1000
BUDGET_FRACTION_BESIDE_AN_AUDIT = 1 / 10
# With no exact draws a pass rests on this check. It then has this many calls, and so many moves
# must balance.
MOST_CALLS_ALONE = 20_000
FEWEST_MOVES = 50
# A failure needs this many moves, from independent starts, that are out of balance.
IMBALANCES = 2
# Beyond this relative tolerance, as in float32, rounding can now and then put the way back on the
# other side of one of the sampler's own thresholds. Such moves must be so many, and so frequent.
COARSE_TOLERANCE = 1e-3
COARSE_IMBALANCES = 6
COARSE_FRACTION = 1 / 4


class BalanceSchedule:
    def __init__(self, profile: Profile) -> None:
        settings = profile.settings
        claim = settings.claimed
        is_asked = "detailed-balance" in claim.closure(settings.only or claim.obligations)
        self.moves = Moves()
        self._problems = chosen_problems(profile.plans)
        self._applies = bool(
            is_asked and profile.functions is not None and settings.trace and self._problems
        )
        self._budget = settings.budget or claim.budget
        self._fraction = BUDGET_FRACTION_BESIDE_AN_AUDIT if claim.audit else BUDGET_FRACTION
        self._has_exact_draws = all(plan.exact for plan in profile.plans)
        self._may_keep_state = "detailed-balance" in claim.if_stateless
        self._memory: memory.Memory | None = None
        self._has_failed = False

    def next_attempt(self, spent: int, dtype: Dtype, has_audit: bool) -> Attempt | None:
        """After one imbalance it goes on for twice as long, to find another."""
        most = MOST_CALLS if self._has_exact_draws else MOST_CALLS_ALONE
        share = FRACTION * spent
        problems = self._problems
        if has_audit:
            most = MOST_CALLS_BESIDE_AN_AUDIT
            share = FRACTION_BESIDE_AN_AUDIT * (spent - AUDIT_HEAD_START)
            # The audit covers the others, and a compiled sampler compiles again for each.
            problems = problems[:1]
        is_suspect = bool(self.moves.imbalances)
        allowed = min(most, self._fraction * self._budget) * (1 + is_suspect)
        left = self._budget - spent - memory.MOST_CALLS
        is_due = self.moves.calls <= share or is_suspect
        if not (self._is_open and is_due and self.moves.calls < allowed and left > 0):
            return None
        return self.moves.next_attempt(problems, dtype, left)

    @property
    def needs_memory(self) -> bool:
        """Whether a result waits on the test for hidden state."""
        pass_needs_it = self._may_keep_state or not self._has_exact_draws
        pass_waits = pass_needs_it and self.moves.closed and not self._memory
        return self._is_open and bool(self._is_refuted or pass_waits)

    def confirm(self, found: memory.Memory) -> Finding | None:
        """Only first transitions were seen, so with hidden state the failure may not last."""
        self._memory = found
        if not found.is_repeatable:
            self.moves.unscriptable = HIDDEN_RANDOMNESS
        self._has_failed = self._is_refuted and self._is_open
        if not self._has_failed:
            return None
        worst = max(self.moves.imbalances, key=lambda each: abs(each.gap.relative))
        return Finding(
            worst.sentence(),
            worst.witness(),
            abs(worst.gap.relative),
            worst.gap.relative_tolerance,
            "relative difference of the two fluxes",
            hint=cause(self.moves.imbalances),
            obligation="detailed-balance",
            method="scripted",
            problem=worst.problem,
            transient=not found.is_stateless,
        )

    @property
    def shows_stationarity(self) -> bool:
        """The moves that could not be read may be the faulty ones, so they must be the fewer."""
        is_ample = len(self.moves.closed) >= max(FEWEST_MOVES, self.moves.unsettled)
        return bool(self.passes() and self._memory and self._memory.is_stateless and is_ample)

    def passes(self) -> list[Finding]:
        closed = self.moves.closed
        if self._precise or not (closed and self._is_open):
            return []
        largest = max(abs(gap.relative) for gap in closed)
        summary = (
            f"{len(closed)} single moves balance their reverses, to within {largest:.0e}. "
            f"{self.moves.unsettled} could not be read."
        )
        return [Finding(summary, status="pass", obligation="detailed-balance", method="scripted")]

    def notes(self) -> list[str]:
        if self._may_keep_state or self._has_failed:
            return []
        skipped = "The balance of single moves was not computed."
        if self.moves.unscriptable:
            return [f"{skipped} {self.moves.unscriptable}"]
        if self.moves.unsettled and not self.moves.gaps:
            return [f"{skipped} None of {self.moves.unsettled} could be followed there and back."]
        if self._precise:
            return ["One move looked out of balance, and no second one confirmed it."]
        return []

    @property
    def _is_open(self) -> bool:
        """A kernel that keeps its momentum need not be in balance, where the claim allows one."""
        is_exempt = self._may_keep_state and self._memory and not self._memory.is_stateless
        return self._applies and not (self.moves.is_hopeless or self._has_failed or is_exempt)

    @property
    def _is_refuted(self) -> bool:
        least = max(COARSE_IMBALANCES, COARSE_FRACTION * len(self.moves.gaps))
        return len(self._precise) >= IMBALANCES or len(self.moves.imbalances) >= least

    @property
    def _precise(self) -> list[Imbalance]:
        imbalances = self.moves.imbalances
        return [each for each in imbalances if each.gap.relative_tolerance < COARSE_TOLERANCE]
