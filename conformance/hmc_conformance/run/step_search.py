"""The step sizes at which a problem is run, where the claim leaves the step free.

Faults show in rejections, so the search is for a step with a moderate acceptance rate. It doubles
or halves until that rate is bracketed, as in Hoffman and Gelman (2014, algorithm 4), and then
bisects. The rates are noisy, so the bracket is read from their isotonic regression.

Each step is chosen from earlier rounds alone, so the search's own transitions are evidence too.
A step is given by its index k on a grid, and is the problem's times 2^(k/STEPS_PER_DOUBLING).
"""

import math
from collections import defaultdict

import numpy as np

from hmc_conformance.trace.chain_stats import ChainStats

# An adapter may compile again for each step. A coarser grid would miss the narrow range in which
# an accurate integrator goes from accepting everything to accepting nothing.
STEPS_PER_DOUBLING = 12
# The grid runs from about a millionth of the problem's step to a million times it.
GRID_LIMIT = 20 * STEPS_PER_DOUBLING
# The aim, as a fraction of the acceptance rate at the smallest steps. Barker's rule, for one,
# accepts no more than half of even the shortest moves.
TARGET_ACCEPTANCE = 0.55
# Until this many transitions say otherwise, the smallest steps are taken to be always accepted.
PRIOR_ACCEPTANCES = 8
# The first stride is short, because a sampler that retries its rejections hangs at a large step.
FIRST_STRIDE = 4
# A move is as large as the target when it covers half the squared distance between two draws.
FULL_JUMP = 0.5
# A sampler that never rejects is taken this far beyond the first step with such moves.
OVERSHOOT = 3 * STEPS_PER_DOUBLING
# Steps are spread this far down, where the acceptance rate is near its highest.
SPREAD_BELOW = 2 * STEPS_PER_DOUBLING
# After so many exceptions, each at half the step of the last, the step is not the reason.
MOST_REFUSALS = 6

_GOLDEN_RATIO = (5**0.5 - 1) / 2


def scale_of(index: int) -> float:
    return float(2 ** (index / STEPS_PER_DOUBLING))


def index_of(scale: float) -> int:
    return round(math.log2(scale) * STEPS_PER_DOUBLING)


class StepSearch:
    """Every round on the problem informs it, whichever step that round had."""

    def __init__(self) -> None:
        self.by_step: dict[int, ChainStats] = defaultdict(ChainStats)
        self._ceiling = GRID_LIMIT
        self._refusals = 0

    def add(self, index: int, stats: ChainStats) -> None:
        self.by_step[index] += stats

    def back_off(self, index: int) -> bool:
        """After an exception at that step, stay below it. False if that has been no help."""
        if index <= self._ceiling:
            self._ceiling = index - max(FIRST_STRIDE, STEPS_PER_DOUBLING * self._refusals)
            self._refusals += 1
        return self._refusals <= MOST_REFUSALS

    def given(self) -> int:
        return min(0, self._ceiling)

    def tuned(self) -> int:
        """The best guess so far at the step with the target acceptance rate."""
        steps = sorted(self.by_step)
        if not steps:
            return self.given()
        counts = np.array([self.by_step[step].transitions for step in steps])
        accepted = np.array([self._accepted(step, steps[0]) for step in steps])
        # The highest rate is that of the run of smallest steps which most surely has a high one.
        tried = np.cumsum(counts)
        moves = np.cumsum(accepted)
        best = np.argmax(moves / tried - 1 / np.sqrt(tried))
        highest_rate = (moves[best] + PRIOR_ACCEPTANCES) / (tried[best] + PRIOR_ACCEPTANCES)
        # A decreasing fit to the rates crosses a level where the running excess over it peaks.
        excess = accepted - TARGET_ACCEPTANCE * highest_rate * counts
        too_small = int(np.argmax(np.cumsum([0, *excess])))
        if too_small == 0:
            index = steps[0] - max(FIRST_STRIDE, -steps[0])
        elif too_small == len(steps):
            index = min(steps[-1] + max(FIRST_STRIDE, steps[-1]), self._largest_useful())
        elif steps[too_small] - steps[too_small - 1] > 1:
            index = (steps[too_small - 1] + steps[too_small]) // 2
        else:
            index = steps[min(too_small - 1, too_small, key=lambda place: abs(excess[place]))]
        return max(-GRID_LIMIT, min(index, self._ceiling))

    def spread(self, turn: int) -> int:
        """Steps that fill in the range round the given and the tuned one, on both sides."""
        tuned = self.tuned()
        low = min(tuned, 0) - SPREAD_BELOW
        high = max(tuned, 0) + FIRST_STRIDE
        index = round(high - (high - low) * (turn * _GOLDEN_RATIO % 1))
        return max(-GRID_LIMIT, min(index, self._ceiling))

    def _accepted(self, step: int, smallest: int) -> float:
        """A sampler that never stays put may be retrying, so its extra work counts against it."""
        stats = self.by_step[step]
        if stats.stays or not stats.evaluations:
            return stats.moves
        usual = self.by_step[smallest].evaluations / self.by_step[smallest].transitions
        return stats.moves * min(1, usual * stats.transitions / stats.evaluations)

    def _largest_useful(self) -> int:
        full = [
            step for step, stats in self.by_step.items() if stats.jumps > FULL_JUMP * stats.moves
        ]
        return min(full, default=GRID_LIMIT) + OVERSHOOT
