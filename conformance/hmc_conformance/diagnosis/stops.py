"""What traced trees show of the directions that they grow in, and of the test that stops them."""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from hmc_conformance.checks.chains.tree import standing, stops
from hmc_conformance.diagnosis.exact import FEWEST_ROWS, Exact, fit_exactly, unless
from hmc_conformance.diagnosis.kernel import REFERENCE, HypotheticalKernel
from hmc_conformance.diagnosis.likelihood import Fit, coin_tosses, fit_likeliest
from hmc_conformance.numerics import Flags, Integers, total
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.trees import DIVERGENT, MEASURES
from hmc_reference.arithmetic import Floats

# This many rounds are fitted, the largest first.
_MOST_ROUNDS = 16
# Of each round, the first trees are fitted, up to this many coordinates of their points.
_MOST_NUMBERS = 6000
# With fewer trees than this, a false rule could fit them all by luck.
_FEWEST_TREES = 60
# A rule must explain this share of the trees. In the others, rounding may have broken a tie.
_ALL_BUT_TIES = 0.998


class UTurnTests(NamedTuple):
    """Each U-turn test that a sampler could have made. A hypothesis replaces some fields.

    A merger of two halves has three: of both halves, and of each with the nearest point of the
    other. `inner` and `outer` are the rows of the older and the newer end among the points.
    """

    inner: Integers
    outer: Integers
    direction: Integers
    momentum_sum: Floats
    whole: Flags  # the halves are the old tree and its doubling
    applies: Flags
    start_momentum: Floats  # or 0, if the start is not in the sum
    new_half: Floats  # that half's sum, in the test of the old half and one point; or else 0
    with_mass: bool = False
    forwards: int = 1  # the `direction` that is forwards in time, which a trace does not show


class GrownTrees:
    """The first trees of a round, with their points in order of time, and every test on them."""

    def __init__(self, observed: Observation, deepest: int) -> None:
        table = observed.transitions
        paths = table.trajectories
        self.problem = observed.problem
        count = int(np.searchsorted(table.first, _MOST_NUMBERS / self.problem.dimension))
        first = table.first[:count]
        length = table.length[:count]
        points = slice(length.sum())
        tree = paths.transition[points]
        step = paths.step[points]
        start = first + np.arange(count) - np.minimum.reduceat(step, first).clip(max=0)
        row = start[tree] + step
        in_time = np.argsort(np.r_[row, start])
        positions = [paths.points.position[points], observed.starts.position[:count]]
        self.position = np.vstack(positions)[in_time]
        self.momentum = np.vstack([paths.momentum[points], table.start_momentum[:count]])[in_time]
        # The point that is visited kth completes a merger of each size that divides k + 1.
        visit = np.arange(len(step)) - first[tree] + 1
        last, level = np.nonzero((visit[:, None] + 1) % (2 << np.arange(deepest)) == 0)
        size = 2 << level
        whole = size == visit[last] + 1
        self.tests = self._tests(row[last], np.sign(step[last]), size, whole, start[tree[last]])
        self.tree = np.tile(tree[last], 3)
        self.in_last_doubling = np.tile(_depth(visit[last]) == _depth(length[tree[last]]), 3)
        diverged = np.logical_or.reduceat(~(abs(paths.energy_error[points]) < DIVERGENT), first)
        self.may_stop = diverged | (length == 2**deepest - 1)

    def _tests(
        self, outer: Integers, direction: Integers, size: Integers, whole: Flags, start: Integers
    ) -> UTurnTests:
        inner = outer - direction * (size - 1)
        joint = outer - direction * (size // 2)
        running = np.nancumsum(self.momentum, axis=0)

        def between(one: Integers, other: Integers) -> Floats:
            low, high = np.sort([one, other], axis=0)
            return np.asarray(running[high] - running[low] + self.momentum[low])

        inners = np.r_[inner, inner, joint]
        outers = np.r_[outer, joint + direction, outer]
        start_momentum = self.momentum[start] * whole[:, None]
        nothing = np.zeros_like(start_momentum)
        return UTurnTests(
            inners,
            outers,
            np.tile(direction, 3),
            between(inners, outers),
            np.tile(whole, 3),
            np.arange(len(inners)) < len(inner),
            np.vstack([start_momentum, start_momentum, nothing]),
            np.vstack([nothing, between(joint + direction, outer) * whole[:, None], nothing]),
        )

    def fits(self, measure: int, crossed: bool, kernel: HypotheticalKernel) -> Flags:
        """Which trees did not go on after a U-turn, and had a reason to stop."""
        tests = self.tests._replace(applies=self.tests.applies | crossed)
        either_way = (kernel.test(tests._replace(forwards=sign)) for sign in (1, -1))
        return np.logical_or(*(self._fits(tests, measure, kernel) for tests in either_way))

    def _fits(self, tests: UTurnTests, measure: int, kernel: HypotheticalKernel) -> Flags:
        ends = self.momentum[tests.inner], self.momentum[tests.outer]
        heading = tests.momentum_sum - (measure == 1) * sum(ends) / 2
        if measure > 1:
            span = self.position[tests.outer] - self.position[tests.inner]
            heading = span * tests.direction[:, None]
        if measure == 3:
            heading = heading @ self.problem.inverse_root @ self.problem.inverse_root.T
        if tests.with_mass:
            heading = heading @ self.problem.root.T @ self.problem.root
        turned = tests.applies & (kernel.stops_at(*(total(heading * end) for end in ends)) <= 0)
        early, late = (
            np.bincount(self.tree, turned & when, len(self.may_stop)) > 0
            for when in (~self.in_last_doubling, self.in_last_doubling)
        )
        return np.asarray(~early & (late | self.may_stop))

    def errors(self, measure: int, crossed: bool, kernel: HypotheticalKernel) -> Floats:
        return unless(self.fits(measure, crossed, kernel))


def _depth(length: Integers) -> Integers:
    return np.asarray(np.frexp(length)[1])


def fit_directions(rounds: list[Observation]) -> Fit:
    """A trace does not show which way is forwards, but only whether two doublings agree."""
    turns = [np.diff(trees.directions) for observed in rounds for trees in observed.forest]
    same = np.concatenate([[], *turns], axis=None) == 0
    return fit_likeliest(coin_tosses("same_direction", same, lambda kernel: kernel.same_direction))


def fit_stopping_rule(rounds: list[Observation]) -> Fit:
    """Each hypothesis is tried on each valid rule, the nearest first."""
    if standing(stops([trees for observed in rounds for trees in observed.forest])).any():
        return Fit()
    deepest = int(max(observed.transitions.length.max() for observed in rounds)).bit_length()
    largest_first = sorted(rounds, key=lambda observed: -len(observed.moved))
    grown = [GrownTrees(observed, deepest) for observed in largest_first[:_MOST_ROUNDS]]
    misfits = {
        rule: sum((~trees.fits(*rule, REFERENCE)).sum() for trees in grown)
        for rule in product(range(len(MEASURES)), (False, True))
    }
    num_trees = sum(len(trees.may_stop) for trees in grown)
    if num_trees < _FEWEST_TREES or min(misfits.values()) < FEWEST_ROWS:
        return Fit(departs=True)
    for rule in sorted(misfits, key=misfits.__getitem__):
        shows = ["test", "stops_at"]
        views = [Exact(shows, partial(trees.errors, *rule), _ALL_BUT_TIES) for trees in grown]
        for cause in fit_exactly(views):
            return Fit(departs=True, cause=cause)
    return Fit(departs=True)
