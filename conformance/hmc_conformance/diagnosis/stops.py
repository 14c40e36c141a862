"""What traced trees show of the directions that they grow in, and of the test that stops them."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from hmc_conformance.causes import named
from hmc_conformance.diagnosis.exact import FEWEST, Exact, fit_exactly, unless
from hmc_conformance.diagnosis.kernel import Kernel
from hmc_conformance.diagnosis.likelihood import DECISIVE, is_pattern
from hmc_conformance.numerics import Flags, Integers, norm, total
from hmc_conformance.schema import Cause
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.trees import DIVERGENT, MEASURES
from hmc_reference.arithmetic import Floats

_PROBLEMS, _NUMBERS = 5, 12_000  # that are fitted, and the numbers in the points of each
_FEWEST_TREES = 60  # with fewer, a false rule could fit them all by luck
_ALL_BUT_TIES = 0.998  # of the trees, that a rule must explain
_TWO_DOUBLINGS = 3  # points
_STRAIGHT = 0.9  # the cosine between a tree's end momenta, at which no test could see a U-turn


class Test(NamedTuple):
    """Each U-turn test that a sampler could have made. A merger of two halves has three: of both
    halves, and of each with the nearest point of the other. A hypothesis replaces some fields.
    """

    inner: Integers  # the older end's row among the points
    outer: Integers
    direction: Integers
    momentum_sum: Floats
    whole: Flags  # the halves are the old tree and its doubling
    applies: Flags
    start_momentum: Floats  # or 0, if the start is not in the sum
    new_half: Floats  # that half's sum, in the test of the old half and one point; or else 0
    with_mass: bool = False


class Growth:
    """The first trees of a round, with their points in order of time, and every test on them."""

    def __init__(self, observation: Observation, deepest: int) -> None:
        table, self.problem = observation.transitions, observation.problem
        count = int(np.searchsorted(table.first, _NUMBERS / self.problem.dimension))
        walk, first, length = table.trajectories, table.first[:count], table.length[:count]
        tree, step = walk.transition[: length.sum()], walk.step[: length.sum()]
        start = first + np.arange(count) - np.minimum.reduceat(step, first).clip(max=0)
        row, visit = start[tree] + step, np.arange(len(step)) - first[tree] + 1
        self.position, self.momentum = np.empty((2, len(step) + count, self.problem.dimension))
        self.position[row], self.momentum[row] = (
            walk.points.position[: len(row)],
            walk.momentum[: len(row)],
        )
        self.position[start] = observation.starts.position[:count]
        self.momentum[start] = table.start_momentum[:count]
        # The point that is visited kth completes a merger of each size that divides k + 1.
        last, level = np.nonzero((visit[:, None] + 1) % (2 << np.arange(deepest)) == 0)
        self.tree, size = np.tile(tree[last], 3), 2 << level
        self.final = np.tile(_below(visit[last]) == _below(length[tree[last]]), 3)
        whole = size == visit[last] + 1
        self.test = self._tests(row[last], np.sign(step[last]), size, whole, start[tree[last]])
        self.diverged = np.logical_or.reduceat(
            ~(abs(walk.energy_error[: len(row)]) < DIVERGENT), first
        )
        self.length, self.at_limit = length, length == 2**deepest - 1
        ends = self.momentum[[first + np.arange(count), first + np.arange(count) + length]]
        self.straight = total(ends[0] * ends[1]) > _STRAIGHT * norm(ends).prod(axis=0)

    def _tests(self, outer: Any, direction: Any, size: Any, whole: Any, start: Any) -> Test:
        inner, joint = outer - direction * (size - 1), outer - direction * (size // 2)
        running = np.cumsum(self.momentum, axis=0)

        def between(one: Integers, other: Integers) -> Floats:
            low, high = np.minimum(one, other), np.maximum(one, other)
            return np.asarray(running[high] - running[low] + self.momentum[low])

        inners, outers = np.r_[inner, inner, joint], np.r_[outer, joint + direction, outer]
        first, nothing = self.momentum[start] * whole[:, None], 0 * self.momentum[start]
        return Test(
            inners,
            outers,
            np.tile(direction, 3),
            between(inners, outers),
            np.tile(whole, 3),
            np.arange(len(inners)) < len(inner),
            np.vstack([first, first, nothing]),
            np.vstack([nothing, between(joint + direction, outer) * whole[:, None], nothing]),
        )

    def misfits(self, measure: int, crossed: bool, kernel: Kernel) -> tuple[Flags, Flags]:
        """The trees that went on after a U-turn, and those that stopped for no reason."""
        test = kernel.test(self.test._replace(applies=self.test.applies | crossed))
        ends = self.momentum[test.inner], self.momentum[test.outer]
        heading = test.momentum_sum - (measure == 1) * sum(ends) / 2
        if measure > 1:
            heading = (self.position[test.outer] - self.position[test.inner]) * test.direction[
                :, None
            ]
        if measure == 3:
            heading = heading @ self.problem.inverse_root @ self.problem.inverse_root.T
        if test.with_mass:
            heading = heading @ self.problem.root.T @ self.problem.root
        turned = test.applies & (kernel.stops_at(*(total(heading * end) for end in ends)) <= 0)
        early, late = (
            np.bincount(self.tree, turned & when, len(self.length)) > 0
            for when in (~self.final, self.final)
        )
        return early, ~(early | late | self.diverged | self.at_limit)

    def errors(self, measure: int, crossed: bool, kernel: Kernel) -> Floats:
        return unless(~np.logical_or(*self.misfits(measure, crossed, kernel)))


def _below(length: Integers) -> Integers:
    """The points of a complete tree as deep as one of that length."""
    return np.asarray(2 ** np.frexp(length)[1] - 1)


def directions(rounds: list[Observation]) -> Iterator[Cause]:
    if any(not it.forest for it in rounds):
        yield named("tree-direction", "The trajectory turns round within a doubling.")
        return
    each = [np.diff(group.directions) == 0 for it in rounds for group in it.forest]
    same = np.concatenate([[], *each], axis=None)
    if is_pattern(np.sum(2 * same - 1), np.size(same)):
        yield named(
            "tree-direction", f"{same.mean():.0%} of them go the same way as the one before."
        )


def stopping_rule(groups: list[list[Observation]]) -> Iterator[Cause]:
    """Each hypothesis is tried on each valid rule, the nearest first."""
    rounds = [max(group, key=lambda it: len(it.moved)) for group in groups]
    rounds = sorted(rounds, key=lambda it: -len(it.moved))[:_PROBLEMS]
    lengths = [it.transitions.length.max() for group in groups for it in group]
    growths = [Growth(it, int(max(lengths)).bit_length()) for it in rounds]
    if sum(len(it.length) for it in growths) < _FEWEST_TREES:
        return
    misfits = {
        rule: np.hstack([it.misfits(*rule, Kernel()) for it in growths])
        for rule in product(range(len(MEASURES)), (False, True))
    }
    nearest = sorted(misfits, key=lambda rule: misfits[rule].sum())
    if misfits[nearest[0]].sum() < FEWEST:
        return
    for rule in nearest:
        views = [
            Exact(("test", "stops_at"), it.problem, partial(it.errors, *rule), _ALL_BUT_TIES)
            for it in growths
        ]
        if causes := fit_exactly(views):
            yield from causes
            return
    went_on, stopped = misfits[nearest[0]]
    yield from _unlisted(growths, went_on, stopped, min(it[0].sum() for it in misfits.values()))


def _unlisted(growths: list[Growth], went_on: Flags, stopped: Flags, least: int) -> Iterator[Cause]:
    """A limit stops whole trees, a U-turn test subtrees too, and a threshold any point at all.

    `least` trees grow on after a U-turn, whichever known test is taken.
    """
    length, straight = np.hstack([(it.length, it.straight) for it in growths])
    within = stopped & (length != _below(length))
    at_tests = within.sum() >= DECISIVE and (length[stopped] % 2).all()
    # A test that stopped trees this often would have stopped some subtrees of the deeper ones.
    spares_subtrees = (
        not within.any() and stopped.mean() * (length > _TWO_DOUBLINGS).sum() > DECISIVE
    )
    if least >= FEWEST or at_tests:
        yield named(
            "u-turn-rule",
            f"By the nearest, {went_on.sum()} of {len(went_on)} trees grow on after a U-turn. "
            f"Without one, {within.sum()} stop at a subtree, and {(stopped & ~within).sum()} after "
            "a whole doubling.",
        )
    elif spares_subtrees and not went_on.any() and straight[stopped].sum() >= FEWEST:
        yield named("depth-limit", "Trees that have not begun to turn stop at different depths.")
