"""Rebuild No-U-Turn trees from their paths, and ask each valid stopping rule about them.

In order of time, a tree of depth D is 2^D slots, and every subtree is an aligned block of them.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmc_conformance.numerics import norm
from hmc_conformance.trace.chains import Chains
from hmc_conformance.trace.transitions import ENERGY_ROUNDING, Transitions
from hmc_reference.arithmetic import Floats

MEASURES = (
    "the momentum sum",
    "the momentum sum less half of its ends",
    "the span against the momentum",
    "the span against the velocity",
)
RULES = (*MEASURES, *(f"{measure}, with cross checks" for measure in MEASURES))
# This is the smallest energy error that a sampler may call a divergence.
DIVERGENT = 9
# Beyond this energy error a point has so little weight that its rounding cannot change the odds.
_WEIGHTLESS_ENERGY = 30
# From this dimension on, a cheaper bound stands in for the spectral norm of M⁻¹.
_LARGE_DIMENSION = 50


class Trees(NamedTuple):
    """Trees of one depth. Arrays are (trees, slots), and a slot that was not visited holds NaN."""

    transition: NDArray[Any]
    # Each doubling's direction is relative to that of the first.
    directions: NDArray[Any]  # (trees, depth)
    step: NDArray[Any]
    # This numbers the doubling that made each slot, from 1. The state's slot has 0.
    doubling: NDArray[Any]
    visited: NDArray[Any]
    energy_error: Floats
    # This bounds the rounding in the energy errors.
    tolerance: Floats  # (trees,)
    # This says whether the tree doubled again after a U-turn.
    went_on: NDArray[Any]  # (trees, rules)
    # This says whether a U-turn may be why it stopped.
    turned: NDArray[Any]  # (trees, rules)
    # These say whether the last doubling may be discarded, and whether it must be.
    discarded: NDArray[Any]  # (2, trees, rules)

    @property
    def depth(self) -> int:
        return int(self.directions.shape[1])

    @property
    def whole(self) -> NDArray[Any]:
        return np.asarray(self.visited.all(axis=1))

    @property
    def diverged(self) -> NDArray[Any]:
        divergent = self.visited & ~(np.abs(self.energy_error) < DIVERGENT)
        return np.asarray((divergent & (self.doubling == self.depth)).any(axis=1))


def keeps_direction(table: Transitions) -> NDArray[Any]:
    """For each point, whether it goes the way of the doubling that it belongs to."""
    step = table.trajectories.step
    first = table.first[table.trajectories.transition]
    doubling = np.log2(np.arange(len(first)) - first + 1).astype(int)
    return np.asarray(np.sign(step) == np.sign(step[first + 2**doubling - 1]))


def forest(chains: Chains, table: Transitions) -> list[Trees]:
    """The trees, by depth. Those that do not show their step are left out.

    There are none if a path turns round within a doubling.
    """
    return list(_trees(chains, table)) if keeps_direction(table).all() else []


def _trees(chains: Chains, table: Transitions) -> Iterator[Trees]:
    trajectories = table.trajectories
    first = table.first
    depths = (np.log2(table.length).astype(int) + 1) * table.known
    for depth in np.unique(depths[table.known]):
        chosen = np.flatnonzero(depths == depth)
        sizes = 2 ** np.arange(depth)
        directions = np.sign(trajectories.step[first[chosen, None] + sizes - 1])
        origin = (directions < 0) @ sizes
        rows = np.flatnonzero(depths[trajectories.transition] == depth)
        tree = np.searchsorted(chosen, trajectories.transition[rows])
        slots = (tree, origin[tree] + trajectories.step[rows])
        centre = (np.arange(len(chosen)), origin)

        def laid_out(at_points: Any, at_start: Any) -> Floats:
            grid = np.full((len(chosen), 2**depth, *at_points.shape[1:]), np.nan)  # noqa: B023
            grid[slots] = at_points[rows]  # noqa: B023
            grid[centre] = at_start  # noqa: B023
            return grid

        step = np.arange(2**depth) - origin[:, None]
        # Two slots part ways at the highest bit in which their numbers differ.
        doubling = np.frexp(np.arange(2**depth) ^ origin[:, None])[1]
        error = laid_out(trajectories.points.error, chains.starts.error[chosen])
        energy_error = laid_out(trajectories.energy_error, 0)
        has_weight = np.abs(energy_error) < _WEIGHTLESS_ENERGY
        tolerance = np.where(has_weight, laid_out(trajectories.energy_tolerance, 0), 0).max(axis=1)
        position = laid_out(trajectories.points.position, chains.starts.position[chosen])
        momentum = laid_out(trajectories.momentum, trajectories.start_momentum[chosen])
        yield Trees(
            chosen,
            directions,
            step,
            doubling,
            ~np.isnan(error),
            energy_error,
            tolerance + ENERGY_ROUNDING * chains.precision.roundoff,
            *_ask_rules(chains, table.step_size[chosen, None], position, momentum, error, doubling),
        )


def _ask_rules(
    chains: Chains,
    step_size: Floats,
    position: Floats,
    momentum: Floats,
    error: Floats,
    doubling: NDArray[Any],
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """`Trees.went_on`, `turned` and `discarded`. Within rounding of 0, a test may go either way."""
    left, right, block = _stretches(doubling.shape[1])
    ends = [np.asarray(momentum.take(end, 1)) for end in (left, right)]
    total = _momentum_sums(momentum)
    span = np.asarray(position.take(right, 1) - position.take(left, 1))
    metric = chains.problem.inverse_root
    stretched = chains.whitening.gradient(chains.whitening.unwhitened(span))
    squares = _dot(momentum, momentum)
    product = _dot(*ends)
    sums = np.array([_dot(total, end) for end in ends])
    margin = np.array(
        [
            sums,
            sums - (np.array([squares[:, left], squares[:, right]]) + product) / 2,
            [_dot(span, end) / step_size for end in ends],
            [_dot(stretched, end) / step_size for end in ends],
        ]
    ).min(axis=1)
    speed = np.sqrt(squares)
    speed_error = 2 * (error[:, left] + error[:, right]) / step_size
    slack = speed_error * ((right - left + 1) * (speed[:, left] + speed[:, right]) + norm(total))
    is_small = len(metric) < _LARGE_DIMENSION
    stretch = np.linalg.norm(metric, 2) ** 2 if is_small else (metric**2).sum()
    slack = slack * np.array([1, 1, 1, stretch])[:, None, None]
    # A block counts only if it was finished.
    finished = ~np.isnan(speed_error[:, block])
    # The axes of this are (may or must, measures, trees, stretches).
    turns = np.array([margin <= slack, margin < -slack]) & finished
    is_plain = block == np.arange(len(block))
    is_root = block == block.max()
    is_new = doubling[:, left[block]] == doubling.max()

    def among(stretches: NDArray[Any]) -> NDArray[Any]:
        """(may or must, trees, rules)."""
        found = [(turns & (stretches & tested)).any(axis=-1) for tested in (is_plain, True)]
        return np.concatenate(found, axis=1).swapaxes(1, 2)

    old = among(~is_new & ~is_root)
    new = among(is_new & ~is_root)
    root = among(is_root)
    return old[1], new[0] | root[0], new


def _dot(vectors: Floats, others: Floats) -> Floats:
    return np.asarray(np.einsum("tsi,tsi->ts", vectors, others))


@cache
def _stretches(size: int) -> NDArray[Any]:
    """The first and last slot of each stretch that a rule tests, and the stretch that is its block.

    Level by level come the blocks, and then the cross checks: each half of a block, extended by
    the nearest point of the other.
    """
    levels = []
    count = 0
    for half in 2 ** np.arange(size.bit_length() - 1):
        first = np.arange(0, size, 2 * half)
        middle = first + half
        last = first + 2 * half - 1
        block = count + np.arange(len(first))
        crosses = [[first, middle, block], [middle - 1, last, block]] if half > 1 else []
        levels += [[first, last, block], *crosses]
        count += len(first) * (1 + len(crosses))
    return np.hstack(levels)


def _momentum_sums(momentum: Floats) -> Floats:
    """Over each of `_stretches`. They are summed in pairs, so a point that blew up spoils few."""
    levels = []
    sums = momentum
    half = 1
    while sums.shape[1] > 1:
        lower = sums[:, 0::2]
        upper = sums[:, 1::2]
        sums = lower + upper
        levels.append(sums)
        if half > 1:
            levels.append(lower + momentum[:, half :: 2 * half])
            levels.append(upper + momentum[:, half - 1 :: 2 * half])
        half *= 2
    return np.concatenate(levels, axis=1)
