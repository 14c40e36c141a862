"""The step size at which a sampler is under strain, where its claim leaves that free.

There is no separate pilot. Each round's step is chosen from earlier rounds, so all are evidence.
Steps lie on a ladder, since an adapter may compile again for each.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

from hmc_conformance.trace.chain_stats import ChainStats

_RUNGS_PER_OCTAVE = 12  # an accurate integrator goes from all moves to none within a few
_STRIDE = 4  # rungs, the least that the step changes by until the aim is bracketed
_LOWEST, _HIGHEST = -21 * _RUNGS_PER_OCTAVE, 21 * _RUNGS_PER_OCTAVE
_NEAR = 0.1  # a share of moves that is this near the aim will do
_FULL_JUMP = 0.5  # of the squared distance between independent draws: a move as large as the target
_OVERSHOOT = 3 * _RUNGS_PER_OCTAVE  # past full jumps, for a sampler that still never stays put
_TOKEN_JUMP = 0.02  # in squared standard deviations: too short for any accept step to refuse it
_PLATEAU = (
    2 * _RUNGS_PER_OCTAVE
)  # over which the share of moves rises, if the step is why it is low
_NO_HELP = 0.75
_TELLING_MOVES = 16
_EXHAUSTED = 4000  # transitions at one step
_SCANT, _AMPLE = 0.3, 0.7  # shares of moves
_MOST_REFUSALS = 6
_TOIL = 20  # times the work at the smallest step, which is more than an implicit solver needs
_FROZEN = 400  # transitions without a move, which a sampler that moves 1 time in 20 does not reach


@dataclass
class Habits:
    """What one problem shows of the sampler, and the others start from."""

    rung: int = 0
    eagerness: float = 1  # the share of moves that it makes, however short they are
    stays: bool = False


class StepSearch:
    """`aim` is the share of moves to reach. With None the step is the problem's, unless no chain
    moves at it although the reference would.
    """

    def __init__(self, aim: float | None, dimension: int, habits: Habits) -> None:
        self._aim, self._dimension, self._habits = aim, dimension, habits
        self._seen: dict[int, ChainStats] = defaultdict(ChainStats)
        self._rung: int | None = None if aim else 0
        self._ceiling, self._refusals, self._news = _HIGHEST + 1, 0, False

    @property
    def rung(self) -> int:
        if self._rung is None:
            # Too small a step costs more: in fewer dimensions it need not be so small.
            self._rung = max(self._habits.rung, self._habits.rung // 2)
        return self._rung

    @property
    def scale(self) -> float:
        return float(2 ** (self.rung / _RUNGS_PER_OCTAVE))

    @property
    def motion(self) -> ChainStats:
        """At the present step."""
        return self._seen.get(self.rung, ChainStats())

    @property
    def whole(self) -> ChainStats:
        return sum(self._seen.values(), ChainStats())

    @property
    def autocorrelation_time(self) -> int | None:
        """At the best of the steps that were tried."""
        return min(
            filter(None, (it.autocorrelation_time() for it in self._seen.values())), default=None
        )

    @property
    def is_free(self) -> bool:
        return bool(self._aim)

    @property
    def cost(self) -> float:
        """Evaluations for a transition at the present step, or 0 if that is fixed or untried."""
        return self.motion.evaluations / max(self.motion.transitions, 1) if self._aim else 0

    @property
    def searching(self) -> bool:
        return bool(self._aim) or self.rung != 0

    @property
    def frozen(self) -> bool:
        return _LOWEST in self._seen and not self.whole.moves and self.whole.transitions >= _FROZEN

    def update(self, scale: float, motion: ChainStats) -> None:
        self._seen[round(math.log2(scale) * _RUNGS_PER_OCTAVE)] += motion
        self._habits.stays |= motion.stays > 0
        self._news = True

    def choose(self, winning: bool, leads: bool) -> None:
        """A step that is `winning` bets is kept. The problem that `leads` starts the others off."""
        news, self._news = self._news, False
        if not news or winning:
            return
        if not self.whole.moves and (self._aim or self.whole.expected_moves >= _TELLING_MOVES):
            self._rung = min(self._unfreezing(), self._ceiling - 1)
        elif self._aim:
            self._rung = min(self._varied(self._straining(self._aim)), self._ceiling - 1)
        if leads and self._aim and self.whole.moves:
            # Each problem's own step suits a leapfrog, so only a large change carries over.
            self._habits.rung = self.rung if abs(self.rung) >= _RUNGS_PER_OCTAVE else 0

    def stop(self) -> None:
        """Go back to the problem's step."""
        self._aim, self._rung = None, 0

    def eases(self) -> bool:
        """Long chains are stuck at this step. If rejections are why, stay below it."""
        share = self.motion.moves / max(self.motion.transitions, 1)
        if share < _AMPLE:
            self._ceiling = self.rung + 1 - (_STRIDE if share > _SCANT else 2 * _STRIDE)
            self._rung = self._ceiling - 1
        return share < _AMPLE

    def backs_off(self) -> bool:
        """After an exception, halve the step for good, unless that has been no help."""
        self._refusals += 1
        self._ceiling = self.rung - _STRIDE + 1 - (self._refusals - 1) * _RUNGS_PER_OCTAVE
        self._rung = self._ceiling - 1
        return bool(self._aim) and self._refusals <= _MOST_REFUSALS

    def _unfreezing(self) -> int:
        """Ever faster down to the lowest step, and then round all of those again."""
        if _LOWEST in self._seen:
            return min(self._seen, key=lambda rung: self._seen[rung].transitions)
        return max(_LOWEST, self.rung - max(max(self._seen) - self.rung, 2 * _STRIDE))

    def _varied(self, rung: int) -> int:
        """A fault can all but vanish at one step size, so in time its neighbours take turns."""

        def tried(rung: int) -> int:
            return self._seen.get(rung, ChainStats()).transitions

        if tried(rung) < _EXHAUSTED or not self._habits.stays:
            return rung
        return min(rung, rung - _STRIDE // 2, rung + _STRIDE // 2, key=tried)

    def _straining(self, aim: float) -> int:
        """Bracket the aim in growing strides, and bisect."""
        here = self.motion
        if here.moves and self._lean(self.rung, aim) <= 0 and self._is_small_enough():
            if here.moves < _TELLING_MOVES:
                return self.rung
            self._habits.eagerness = here.moves / here.transitions
            return max(rung for rung in self._seen if self._lean(rung, aim) >= 0)
        if not here.transitions or not (lean := self._lean(self.rung, aim)):
            return self.rung
        beyond = [
            r for r in self._seen if (r - self.rung) * lean > 0 and self._lean(r, aim) != lean
        ]
        if not beyond:
            return self._outward(lean)
        other = min(beyond, key=lambda rung: abs(rung - self.rung))
        if abs(other - self.rung) > 1 and self._lean(other, aim):
            return (other + self.rung) // 2
        return min(other, self.rung, key=lambda rung: self._least_miss(rung, aim))

    def _is_small_enough(self) -> bool:
        """Whether a smaller step would bring no more moves: they are tiny, or that was no help."""
        here = self.motion
        larger = [
            it for rung, it in self._seen.items() if rung >= self.rung + _PLATEAU and it.moves >= 4
        ]
        share = sum(it.moves for it in larger) / max(sum(it.transitions for it in larger), 1)
        is_tiny = here.jumps * 2 * self._dimension < _TOKEN_JUMP * here.moves
        return is_tiny or share * here.transitions > _NO_HELP * here.moves

    def _outward(self, lean: int) -> int:
        stride = max(_STRIDE, (max(self._seen) - min(self._seen)))
        if lean < 0:
            return max(_LOWEST, self.rung - min(stride, _PLATEAU))
        here = self.motion
        if (jump := here.jumps / here.moves) < _FULL_JUMP:
            # A short jump grows in proportion to the step, and its square is what is measured.
            gap = (
                math.log2(_FULL_JUMP / max(jump * self._dimension, 1e-300)) / 2 * _RUNGS_PER_OCTAVE
            )
            return min(
                _HIGHEST,
                self.rung + max(_STRIDE, min(int(gap), 4 * _RUNGS_PER_OCTAVE), stride // 2),
            )
        full = min(r for r, it in self._seen.items() if it.jumps >= _FULL_JUMP * it.moves > 0)
        return min(self.rung + _STRIDE, full + _OVERSHOOT)

    def _rate(self, rung: int) -> float:
        """The share of moves, of those that the sampler would make at a tiny step.

        One that never stays put may be trying again, and would hang at too large a step. So there
        the growth of its work counts as rejections do. One that gives up in the end does stay put,
        so a vast growth counts for any sampler.
        """
        seen, lowest = self._seen[rung], self._seen[min(self._seen)]
        rate = seen.moves / seen.transitions / self._habits.eagerness
        if seen.evaluations:
            usual = lowest.evaluations / lowest.transitions * (_TOIL if self._habits.stays else 1)
            rate *= min(1, usual * seen.transitions / seen.evaluations)
        return rate

    def _noise(self, rung: int, aim: float) -> float:
        return math.sqrt(aim * (1 - aim) / self._seen[rung].transitions)

    def _least_miss(self, rung: int, aim: float) -> float:
        """A step that has hardly been tried may be nearer to the aim than it looks."""
        return abs(self._rate(rung) - aim) - 3 * self._noise(rung, aim)

    def _lean(self, rung: int, aim: float) -> int:
        """1 if the step there is too small, -1 if too large, and 0 if it is near enough so far."""
        excess, noise = self._rate(rung) - aim, self._noise(rung, aim)
        return 0 if abs(excess) < max(_NEAR, noise) else 1 if excess > 0 else -1
