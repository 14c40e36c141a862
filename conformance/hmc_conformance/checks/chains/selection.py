"""The draw must come from the valid part of the tree, with the odds of one valid scheme."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmc_conformance.checks.chains.halves import against_halves, choices, no_choices
from hmc_conformance.checks.chains.tree import Stops, SurvivedErrors, misfits, standing, stops
from hmc_conformance.checks.registry import EValues, Events, History, Passed, chainwise
from hmc_conformance.evalues.likelihood_ratio import categorical
from hmc_conformance.numerics import Integers, total
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.transitions import Transitions
from hmc_conformance.trace.trees import DIVERGENT, Trees
from hmc_conformance.trace.whitening import Points
from hmc_reference.arithmetic import Floats

SCHEMES = tuple(
    f"{weights} weights, {how}"
    for weights in ("multinomial", "slice")
    for how in ("drawn uniformly", "favouring the new half")
)
# This pads an array with a column of zeros, for the start, before the others.
_START = ((0, 0), (1, 0))
# Energy errors are clipped here, so that their weights cannot overflow.
_LOWEST_ENERGY_ERROR = -600
# An error in the energies changes the chance of a point by at most this many times as much.
_SENSITIVITY = 4


class Candidates(NamedTuple):
    """Trees of one depth, or windows of one length. Arrays are as in `Trees`."""

    transition: NDArray[Any]
    step: NDArray[Any]
    doubling: NDArray[Any]
    energy_error: Floats
    visited: NDArray[Any]
    tolerance: Floats
    valid: NDArray[Any]
    # This says whether a U-turn stopped each tree. It is None for windows.
    turned: NDArray[Any] | None = None
    # This is the part of a window's energy errors that is in U.
    potential_rise: Floats | float = 0


@chainwise("selection", needs="paths")
def selection(observation: Observation, history: History) -> Events:
    table = observation.transitions
    trees = observation.forest
    earlier = history.of(Stops).counts
    if table.ending == "window":
        groups = list(_windows(table, observation.starts))
        schemes = SCHEMES[::2]  # A window has no new half.
    elif trees and standing(earlier + stops(trees)).any():
        rules = standing(earlier)
        harmless = history.of(SurvivedErrors).harmless
        groups = [_valid_parts(group, rules, harmless) for group in trees]
        schemes = SCHEMES
    else:
        return  # With no rule there is no valid part, and `tree` has failed.
    if not groups:
        return
    picks = [_pick(group, table.selected) for group in groups]
    parts = [_by_point(group, pick) for group, pick in zip(groups, picks, strict=True)]
    by_label = {label: np.concatenate([part[label] for part in parts], -1) for label in parts[0]}
    made = [
        choices(group.step, group.doubling, group.turned, *pick)
        for group, pick in zip(groups, picks, strict=True)
        if group.turned is not None
    ]
    by_label |= against_halves(made or [no_choices(len(SCHEMES))])
    for scheme in schemes:
        index = SCHEMES.index(scheme)
        yield EValues({label: rows[:, index] for label, rows in by_label.items()}, (scheme,))
    yield Passed(sum(len(group.transition) for group in groups))


def last_doubling(
    group: Trees, rules: NDArray[Any], harmless: float = DIVERGENT
) -> tuple[NDArray[Any], NDArray[Any]]:
    """For each tree: whether those rules all agree on its valid part, and whether that is whole.

    A last doubling whose energy error passes `harmless` may have been thrown away, or not.
    """
    rules = rules & ~misfits(group)
    may, must = group.discarded | ~group.whole[:, None]
    stable = (group.energy_error > -DIVERGENT) & (group.energy_error < harmless)
    kept = ~(may & rules).any(axis=1) & (stable | (group.doubling < group.depth)).all(axis=1)
    return rules.any(axis=1) & (kept | (must | ~rules).all(axis=1)), kept


def _valid_parts(group: Trees, rules: NDArray[Any], harmless: float) -> Candidates:
    """Of the trees on whose valid part all the rules agree."""
    judged, kept = last_doubling(group, rules, harmless)
    valid = (group.doubling < group.depth) | kept[:, None]
    turned = (group.turned & rules).any(axis=1)
    parts = group.transition, group.step, group.doubling, group.energy_error, group.visited
    return Candidates(*(part[judged] for part in (*parts, group.tolerance, valid, turned)))


def _windows(table: Transitions, starts: Points) -> Iterator[Candidates]:
    """Each is a tree with one doubling. One that is divergent may have been given up."""
    paths = table.trajectories
    stable = table.known & ~table.divergent
    for length in np.unique(table.length[stable]):
        chosen = np.flatnonzero(stable & (table.length == length))
        rows = table.first[chosen, None] + np.arange(length)
        step = np.pad(paths.step[rows], _START)
        error = np.pad(paths.energy_error[rows], _START)
        every = np.ones_like(step, dtype=bool)
        tolerance = paths.energy_tolerance[rows].max(axis=1)
        rise = np.pad(paths.points.potential[rows] - starts.potential[chosen, None], _START)
        yield Candidates(chosen, step, 1 * (step != 0), error, every, tolerance, every, None, rise)


class Pick(NamedTuple):
    """The slot that was drawn from each tree, and the chances that it was drawn with."""

    drawn: Integers
    weights: Floats  # (trees, slots)
    odds: Floats  # (schemes, trees, slots)
    # This bounds the rounding error in each tree's odds.
    slack: Floats


def _pick(group: Candidates, selected: Integers) -> Pick:
    depth = group.doubling.max(initial=1)
    usable = group.valid & np.isfinite(group.energy_error)
    weights = np.where(usable, _weight(group.energy_error), 0)
    odds = [scheme(weights, group.doubling, depth) for scheme in (_multinomial, _slice)]
    drawn = (group.step == selected[group.transition, None]).argmax(axis=1)
    return Pick(drawn, weights, np.concatenate(odds), _SENSITIVITY * group.tolerance)


def _weight(energy_error: Floats | float) -> Floats:
    return np.asarray(np.exp(-np.fmax(energy_error, _LOWEST_ENERGY_ERROR)))


def _by_point(group: Candidates, pick: Pick) -> dict[str, Floats]:
    """Likelihood ratios for which point was drawn, as arrays (alternatives, schemes, trees)."""
    drawn, weights, odds, slack = pick
    step = group.step
    valid = group.valid
    claimed = odds[:, np.arange(len(drawn)), drawn] + slack

    def in_proportion(*alternatives: Any) -> Floats:
        return categorical(drawn, np.array(alternatives, dtype=float)[:, None], claimed)

    def tilted(*features: Any) -> Floats:
        """The alternatives whose odds are the scheme's times exp(±feature)."""
        lift = np.exp(np.array(features, dtype=float))[:, None]
        return categorical(drawn, np.concatenate([lift, 1 / lift]) * odds, claimed)

    distance = np.abs(step)
    reach = distance / (distance * valid).max(axis=1, keepdims=True, initial=1)
    newest = group.doubling == (group.doubling * valid).max(axis=1, keepdims=True, initial=0)
    outer = newest & (distance == (distance * newest).max(axis=1, keepdims=True, initial=0))
    nearest = np.where(newest, distance, np.inf).min(axis=1, keepdims=True, initial=np.inf)
    heaviest = weights == weights.max(axis=1, keepdims=True)
    special = np.array([outer, newest & (distance == nearest), heaviest])
    return {
        "Some draws are points that should have had no chance of being picked.": in_proportion(
            group.visited
        ),
        "The points of a trajectory are not picked by their weights, exp(-H).": np.concatenate(
            [
                tilted(np.clip(np.nan_to_num(group.energy_error), -2, 2)),
                in_proportion(*odds, valid, valid * _weight(group.potential_rise)),
            ]
        ),
        "Some places in a trajectory are picked more often than their weights allow.": tilted(
            step == 0, newest, 2 * reach, step % 2, np.sign(step) / 2, outer
        ),
        "The draw is too often one particular point, such as the last.": categorical(
            drawn, special[:, None] + odds / 2, claimed
        ),
    }


def _per_point(totals: Floats) -> Floats:
    """From each doubling's total weight, along the first axis, the chance of a draw for each unit
    of it: (2, doublings, ...), drawn uniformly and favouring the new half.
    """
    chances = np.zeros((2, *totals.shape))
    before = np.zeros(totals.shape[1:])
    for k, weight in enumerate(totals):
        switch = np.where(before > 0, np.minimum(weight / before, 1), 1)
        chances[1, :k] *= 1 - switch
        chances[1, k] = np.where(weight > 0, switch / weight, 0)
        before = before + weight
    chances[0] = np.where(before > 0, 1 / before, 0)
    return chances


def _multinomial(weights: Floats, doubling: NDArray[Any], depth: int) -> Floats:
    totals = total(weights * (doubling == np.arange(depth + 1)[:, None, None]))
    return np.asarray(weights * _per_point(totals)[:, doubling, np.arange(len(weights))[:, None]])


def _slice(weights: Floats, doubling: NDArray[Any], depth: int) -> Floats:
    """The slice's height is uniform on (0, 1), and each gap between two weights is one case."""
    trees = np.arange(len(weights))[:, None]
    order = np.argsort(-weights, axis=1)
    gaps = -np.diff(np.minimum(weights, 1)[trees, order], axis=1, append=0)
    counts = np.cumsum(doubling[trees, order] == np.arange(depth + 1)[:, None, None], axis=-1)
    below = np.cumsum((_per_point(counts) * gaps)[..., ::-1], axis=-1)[..., ::-1]
    return np.asarray(below[:, doubling, trees, np.argsort(order, axis=1)])
