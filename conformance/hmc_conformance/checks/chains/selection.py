"""The draw must come from the valid part of the tree, with the odds of one valid scheme."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmc_conformance.checks.chains.tree import Stops, misfits, standing, stops
from hmc_conformance.checks.registry import EValues, Events, History, Passed, chainwise
from hmc_conformance.numerics import total
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.transitions import Transitions
from hmc_conformance.trace.trees import Trees
from hmc_conformance.trace.whitening import Points
from hmc_reference.arithmetic import Floats

SCHEMES = tuple(
    f"{weights} weights, {how}"
    for weights in ("multinomial", "slice")
    for how in ("drawn uniformly", "favouring the new half")
)
_START = ((0, 0), (1, 0))  # a column of zeros, before the others


class Candidates(NamedTuple):
    """Trees of one depth, or windows of one length. Arrays are as in `Trees`."""

    transition: NDArray[Any]
    step: NDArray[Any]
    doubling: NDArray[Any]
    energy_error: Floats
    visited: NDArray[Any]
    tolerance: Floats
    valid: NDArray[Any]
    climb: Floats | float = 0  # the part of a window's energy errors that is in U


@chainwise("selection", needs="paths")
def selection(observation: Observation, history: History) -> Events:
    table, trees, earlier = observation.transitions, observation.forest, history.of(Stops).counts
    if table.ending == "window":
        groups, schemes = (
            list(_windows(table, observation.starts)),
            SCHEMES[::2],
        )  # a window has no new half
    elif trees and standing(earlier + stops(trees)).any():
        groups, schemes = [_valid_parts(group, standing(earlier)) for group in trees], SCHEMES
    else:
        return  # with no rule there is no valid part, and `tree` has failed
    if not (parts := [_payoffs(group, table.selected) for group in groups]):
        return
    payoffs = {label: np.concatenate([part[label] for part in parts], axis=1) for label in parts[0]}
    for scheme in schemes:
        k = SCHEMES.index(scheme)
        yield EValues({label: columns[k].T for label, columns in payoffs.items()}, (scheme,))
    yield Passed(next(iter(payoffs.values())).shape[1])


def last_doubling(group: Trees, rules: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """For each tree: whether those rules all agree on its valid part, and whether that is whole."""
    rules = rules & ~misfits(group)
    may, must = group.spoilt | ~group.whole[:, None]
    kept = ~(may & rules).any(axis=1) & ~group.diverged
    return rules.any(axis=1) & (kept | (must | ~rules).all(axis=1)), kept


def _valid_parts(group: Trees, rules: NDArray[Any]) -> Candidates:
    """Of the trees on whose valid part all the rules agree."""
    judged, kept = last_doubling(group, rules)
    valid = (group.doubling < group.depth) | kept[:, None]
    parts = group.transition, group.step, group.doubling, group.energy_error, group.visited
    return Candidates(*(part[judged] for part in (*parts, group.tolerance, valid)))


def _windows(table: Transitions, starts: Points) -> Iterator[Candidates]:
    """Each is a tree with one doubling. One that is wild may have been given up."""
    walk, tame = table.trajectories, table.known & ~table.divergent
    for length in np.unique(table.length[tame]):
        chosen = np.flatnonzero(tame & (table.length == length))
        rows = table.first[chosen, None] + np.arange(length)
        step, error = np.pad(walk.step[rows], _START), np.pad(walk.energy_error[rows], _START)
        every, tolerance = np.ones_like(step, dtype=bool), walk.energy_tolerance[rows].max(axis=1)
        climb = np.pad(walk.points.potential[rows] - starts.potential[chosen, None], _START)
        yield Candidates(chosen, step, 1 * (step != 0), error, every, tolerance, every, climb)


def _payoffs(group: Candidates, landing: NDArray[Any]) -> dict[str, Floats]:
    """Arrays (schemes, trees, columns)."""
    transition, step, doubling, energy_error, visited, tolerance, valid, climb = group
    depth = doubling.max(initial=1)
    weights = np.where(valid & np.isfinite(energy_error), np.exp(-np.fmax(energy_error, -600)), 0)
    odds = np.concatenate(
        [_multinomial(weights, doubling, depth), _slice(weights, doubling, depth)]
    )
    trees, drawn = np.arange(len(step)), (step == landing[transition, None]).argmax(axis=1)
    claimed = odds[:, trees, drawn] + 4 * tolerance

    def ratios(rivals: Floats) -> Floats:
        """From (columns, schemes or 1, trees, slots), in proportion to each rival's odds."""
        return np.asarray(np.moveaxis(rivals[..., trees, drawn] / total(rivals) / claimed, 0, -1))

    def tilted(*features: Any) -> Floats:
        """The rivals whose odds are the scheme's times exp(±feature)."""
        lift = np.exp(np.stack(features, axis=-1, dtype=float))
        lift = np.concatenate([lift, 1 / lift], axis=-1)
        sums = (odds.swapaxes(0, 1) @ lift).swapaxes(0, 1)
        return np.asarray((odds[:, trees, drawn] / claimed)[..., None] * lift[trees, drawn] / sums)

    reach = np.abs(step) / np.abs(step * valid).max(axis=1, keepdims=True, initial=1)
    age = (doubling * valid).max(axis=1, keepdims=True, initial=0) - doubling
    newest = age == 0
    # Whether the last two doublings went the same way, which must not bear on the draw.
    same = np.prod(
        [np.sign((step * (age == k)).sum(axis=1, keepdims=True)) for k in (0, 1)], axis=0
    )
    outer = np.abs(step) == np.where(newest, np.abs(step), 0).max(axis=1, keepdims=True, initial=0)
    nearest = np.where(newest, np.abs(step), np.inf).min(axis=1, keepdims=True, initial=np.inf)
    inner = np.abs(step) == nearest
    return {
        "Some draws are points that should have had no chance of being picked.": ratios(
            1.0 * visited[None, None]
        ),
        "The points of a trajectory are not picked by their weights, exp(-H).": np.concatenate(
            [
                tilted(np.clip(np.nan_to_num(energy_error), -2, 2)),
                ratios(np.array([*odds, valid, valid * np.exp(-np.fmax(climb, -600))])[:, None]),
            ],
            axis=-1,
        ),
        "Some places in a trajectory are picked more often than their weights allow.": tilted(
            step == 0, newest, 2 * reach, step % 2, np.sign(step) / 2, newest & outer
        ),
        "The draw is too often one particular point, such as the last.": ratios(
            np.array(
                [newest & outer, newest & inner, weights == weights.max(axis=1, keepdims=True)]
            )[:, None]
            + odds / 2
        ),
        "Which point is picked depends on the directions in which the tree grew.": np.dstack(
            [
                tilted(*((age == k) * same for k in range(3))),
                _tied(odds, step, doubling)[:, trees, doubling[trees, drawn]]
                * (odds[:, trees, drawn] / claimed),
            ]
        ),
    }


def _tied(odds: Floats, step: NDArray[Any], doubling: NDArray[Any]) -> Floats:
    """(schemes, trees, doublings): how much likelier a draw from each is, if one random number sets
    a doubling's direction and whether the draw moves to it. A trace hides which way is forwards.
    """
    members = 1.0 * (doubling[..., None] == np.arange(doubling.max(initial=1) + 1))
    shares = (odds.swapaxes(0, 1) @ members).swapaxes(0, 1)
    sides = np.multiply.outer([1, -1], np.sign(step[:, None] @ members).swapaxes(0, 1))
    moves = np.clip(2 * np.nan_to_num(shares / shares.cumsum(axis=-1)) - (sides < 0), 0, 1)
    moves[..., :-1] *= np.cumprod(1 - moves[..., :0:-1], axis=-1)[..., ::-1]
    return np.where(shares > 0, moves.mean(axis=0) / shares, 0)


def _per_point(totals: Floats) -> Floats:
    """From each doubling's total weight, along the first axis, the chance of a draw for each unit
    of it: (2, doublings, ...), drawn uniformly and favouring the new half.
    """
    chances, before = np.zeros((2, *totals.shape)), np.zeros(totals.shape[1:])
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
    trees, order = np.arange(len(weights))[:, None], np.argsort(-weights, axis=1)
    gaps = -np.diff(np.minimum(weights, 1)[trees, order], axis=1, append=0)
    counts = np.cumsum(doubling[trees, order] == np.arange(depth + 1)[:, None, None], axis=-1)
    below = np.cumsum((_per_point(counts) * gaps)[..., ::-1], axis=-1)[..., ::-1]
    return np.asarray(below[:, doubling, trees, np.argsort(order, axis=1)])
