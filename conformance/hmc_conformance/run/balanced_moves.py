"""Where the balance of single moves is measured, and what the measurements add up to."""

from hmc_conformance.balance.comparison import Gap
from hmc_conformance.balance.imbalance import Imbalance
from hmc_conformance.balance.measure import Attempt, Measurement
from hmc_conformance.problems.plan import Plan
from hmc_conformance.run.step_search import scale_of
from hmc_conformance.settings import Dtype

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


class Moves:
    """Those of one sampler. `unscriptable` says what it would have to change, if anything."""

    def __init__(self) -> None:
        self.calls = 0
        self.closed: list[Gap] = []
        self.unscriptable: str | None = None
        self._attempts = 0
        self._unread = 0
        self._plain = False
        self._suspects: list[Imbalance] = []

    @property
    def imbalances(self) -> list[Imbalance]:
        """One that rests on a float counts once that float is seen to be used as a threshold."""
        seen = {line for each in self._suspects for line, is_seen in each.floats.items() if is_seen}
        return [each for each in self._suspects if seen >= each.floats.keys()]

    @property
    def gaps(self) -> list[Gap]:
        return self.closed + [each.gap for each in self.imbalances]

    @property
    def unsettled(self) -> int:
        """The moves that were not shown to balance."""
        return self._unread + len(self._suspects)

    @property
    def is_hopeless(self) -> bool:
        return bool(self.unscriptable) or (self._unread >= PATIENCE and not self.gaps)

    def next_attempt(self, problems: list[int], dtype: Dtype, calls_left: int) -> Attempt:
        number = self._attempts
        self._attempts += 1
        return Attempt(
            problem=problems[number % len(problems)],
            scale=scale_of(STEPS[(number + number // len(problems)) % len(STEPS)]),
            number=number,
            in_tails=number % TAIL_PERIOD == TAIL_PERIOD - 1,
            plain=self._plain,
            dtype=dtype,
            most_calls=min(CALLS_FOR_A_MOVE, calls_left),
        )

    def add(self, measurement: Measurement) -> None:
        # An attempt that made no call must still use some of the allowance.
        self.calls += max(measurement.calls, 1)
        self.unscriptable = measurement.unscriptable
        self._unread += measurement.moved and not (measurement.gap or measurement.imbalance)
        self.closed += filter(None, [measurement.gap])
        self._suspects += filter(None, [measurement.imbalance])
        # The sampler may need its uniforms to be floats.
        self._plain |= measurement.raised and not self.gaps


def chosen_problems(plans: list[Plan]) -> list[int]:
    """Of the standard problems the last come first, since a Gaussian can hide a fault."""
    usable = [index for index, plan in enumerate(plans) if plan.dimension <= LARGEST_DIMENSION]
    small = [
        index
        for index in usable
        if (plan := plans[index]).dimension in SMALL_DIMENSIONS and plan.num_steps <= FEW_STEPS
        if plan.fits_float32 and not (plan.extreme or plan.wall)
    ]
    return small[::-1] if small and not plans[0].own else usable
