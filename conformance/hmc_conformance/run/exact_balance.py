"""Which moves have their balance computed exactly, and what they add up to."""

import itertools

from hmc_conformance.balance import memory
from hmc_conformance.balance.comparison import Gap
from hmc_conformance.balance.imbalance import Imbalance, cause
from hmc_conformance.balance.measure import HIDDEN_RANDOMNESS, Attempt, Measurement
from hmc_conformance.experiments.session import Profile
from hmc_conformance.findings import Finding
from hmc_conformance.problems.plan import Plan
from hmc_conformance.run.step_search import scale_of
from hmc_conformance.settings import Dtype

# The check has this fraction of a run's calls, until it has had so many or so much of the budget.
FRACTION = 3 / 4
MOST_CALLS = 2000
BUDGET_FRACTION = 1 / 3
# An audit finds most faults sooner, so it has so many transitions first and then most of the calls.
AUDIT_HEAD_START = 300
FRACTION_BESIDE_AN_AUDIT = 1 / 4
MOST_CALLS_BESIDE_AN_AUDIT = 1000
# With no exact draws a pass rests on this check. It then has this many calls, and so many moves
# must balance.
MOST_CALLS_ALONE = 20_000
FEWEST_MOVES = 50
# One move may take this many calls.
CALLS_FOR_A_MOVE = 2000
# Each call is cheapest in few dimensions and steps, so those problems are used if there are any.
SMALL_DIMENSIONS = (2, 3)
FEW_STEPS = 3
LARGEST_DIMENSION = 50
# The steps take turns, as indices on the grid of `step_search`. Large ones reach rare branches.
STEPS = (0, 6, -7, 12, 0)
# Every so many moves, one starts in the tails.
TAIL_PERIOD = 3
# It gives up if so many moves are unread before any is read.
PATIENCE = 8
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
        self._problems = _chosen(profile.plans)
        self._is_open = bool(
            is_asked and profile.functions is not None and settings.trace and self._problems
        )
        self._budget = settings.budget or claim.budget
        self._has_exact_draws = any(plan.exact for plan in profile.plans)
        self._may_keep_state = "detailed-balance" in claim.if_stateless
        self._is_stateless: bool | None = None
        self._numbers = itertools.count()
        self._calls = 0
        self._unread = 0
        self._plain = False
        self._has_failed = False
        self._unscriptable: str | None = None
        self._suspects: list[Imbalance] = []
        self._closed: list[Gap] = []

    @property
    def gaps(self) -> list[Gap]:
        return self._closed + [each.gap for each in self._imbalances]

    @property
    def _imbalances(self) -> list[Imbalance]:
        """One that rests on a float counts once that float is seen to be used as a threshold."""
        seen = {line for each in self._suspects for line, is_seen in each.floats.items() if is_seen}
        return [each for each in self._suspects if seen >= each.floats.keys()]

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
        allowed = min(most, BUDGET_FRACTION * self._budget) * (1 + bool(self._imbalances))
        left = self._budget - spent - memory.MOST_CALLS
        is_due = self._calls <= share or self._imbalances
        if not (self._is_open and is_due and self._calls < allowed and left > 0):
            return None
        number = next(self._numbers)
        return Attempt(
            problem=problems[number % len(problems)],
            scale=scale_of(STEPS[(number + number // len(problems)) % len(STEPS)]),
            number=number,
            in_tails=number % TAIL_PERIOD == TAIL_PERIOD - 1,
            plain=self._plain,
            dtype=dtype,
            most_calls=min(CALLS_FOR_A_MOVE, left),
        )

    def add(self, attempt: Attempt, measurement: Measurement) -> None:
        # An attempt that made no call must still use some of the allowance.
        self._calls += max(measurement.calls, 1)
        self._unscriptable = measurement.unscriptable
        self._unread += measurement.moved and not (measurement.gap or measurement.imbalance)
        self._closed += filter(None, [measurement.gap])
        self._suspects += filter(None, [measurement.imbalance])
        # The sampler may need its uniforms to be floats.
        self._plain |= measurement.raised and not self.gaps
        self._is_open = not self._unscriptable and bool(self.gaps or self._unread < PATIENCE)

    @property
    def needs_memory(self) -> bool:
        """Whether a result waits on the test for hidden state."""
        pass_waits = self._closed and (self._may_keep_state or not self._has_exact_draws)
        return self._is_open and bool(
            self._is_refuted or (pass_waits and self._is_stateless is None)
        )

    @property
    def _is_refuted(self) -> bool:
        is_frequent = len(self._imbalances) >= max(
            COARSE_IMBALANCES, COARSE_FRACTION * len(self.gaps)
        )
        return len(self._precise) >= IMBALANCES or is_frequent

    @property
    def _precise(self) -> list[Imbalance]:
        return [each for each in self._imbalances if each.gap.relative_tolerance < COARSE_TOLERANCE]

    def confirm(self, found: memory.Memory) -> Finding | None:
        """Only first transitions were seen, so with hidden state the failure may not last."""
        self._is_stateless = found.is_stateless
        if not found.is_repeatable:
            self._unscriptable = HIDDEN_RANDOMNESS
        is_void = not found.is_repeatable or self._is_exempt
        self._has_failed = self._is_refuted and not is_void
        self._is_open = not (is_void or self._has_failed)
        if not self._has_failed:
            return None
        worst = max(self._imbalances, key=lambda each: abs(each.gap.relative))
        return Finding(
            worst.sentence(),
            worst.witness(),
            abs(worst.gap.relative),
            worst.gap.relative_tolerance,
            "relative difference of the two fluxes",
            hint=cause(self._imbalances),
            obligation="detailed-balance",
            method="scripted",
            problem=worst.problem,
            transient=not found.is_stateless,
        )

    @property
    def _is_exempt(self) -> bool:
        """A kernel that keeps its momentum need not be in balance, where the claim allows one."""
        return self._may_keep_state and not self._is_stateless

    @property
    def shows_stationarity(self) -> bool:
        """The moves that could not be read may be the faulty ones, so they must be the fewer."""
        is_ample = len(self._closed) >= max(FEWEST_MOVES, self._unread + len(self._suspects))
        return bool(self.passes() and self._is_stateless and is_ample)

    def passes(self) -> list[Finding]:
        is_in_doubt = self._precise or self._has_failed or self._unscriptable or self._is_exempt
        if is_in_doubt or not self._closed:
            return []
        largest = max(abs(gap.relative) for gap in self._closed)
        summary = (
            f"{len(self._closed)} single moves balance their reverses, to within {largest:.0e}. "
            f"{self._unread + len(self._suspects)} could not be read."
        )
        return [Finding(summary, status="pass", obligation="detailed-balance", method="scripted")]

    def notes(self) -> list[str]:
        if self._is_exempt:
            return []
        skipped = "The balance of single moves was not computed."
        if self._unscriptable:
            return [f"{skipped} {self._unscriptable}"]
        if self._unread and not self.gaps:
            return [f"{skipped} None of {self._unread} could be followed there and back."]
        if self._precise and not self._has_failed:
            return ["One move looked out of balance, and no second one confirmed it."]
        return []


def _chosen(plans: list[Plan]) -> list[int]:
    """Of the standard problems the last come first, since a Gaussian can hide a fault."""
    usable = [index for index, plan in enumerate(plans) if plan.dimension <= LARGEST_DIMENSION]
    small = [
        index
        for index in usable
        if (plan := plans[index]).dimension in SMALL_DIMENSIONS and plan.num_steps <= FEW_STEPS
        if plan.fits_float32 and not (plan.extreme or plan.wall)
    ]
    is_standard = any(plan.rank > 1 for plan in plans)
    return small[::-1] if small and is_standard else usable
