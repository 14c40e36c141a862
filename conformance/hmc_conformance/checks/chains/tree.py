"""A No-U-Turn trajectory doubles in fair directions, and stops by one valid rule throughout."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmc_conformance.checks.registry import (
    EValues,
    Events,
    History,
    Passed,
    SufficientStatistics,
    chainwise,
)
from hmc_conformance.evalues.bounded_mean import either_sign
from hmc_conformance.findings import Finding
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.trees import DIVERGENT, RULES, Trees, keeps_direction

# No tree has this many doublings.
_DEEPEST = 32
# A slice sampler's divergence threshold varies with its height, but not by this much.
_SLICE_MARGIN = 25
# The divergence threshold is reported on this grid of energy errors.
_ENERGIES = np.array([float(f"{10**power:.2g}") for power in np.arange(0.01, 12, 0.05)])


@dataclass(frozen=True)
class Stops(SufficientStatistics):
    """See `stops` and `_divergences`."""

    shared = True
    counts: Any = 0
    energies: Any = 0

    def facts(self) -> dict[str, Any]:
        """As fields of a report's `Kernel`."""
        alive = standing(self.counts)
        deepest = int(np.flatnonzero(self.counts[0, 0]).max())
        passed, ended = (np.flatnonzero(row[1:-1]) for row in self.energies)
        above = float(_ENERGIES[passed.max()]) if len(passed) else None
        below = float(_ENERGIES[ended.min() + 1]) if len(ended) else None
        return {
            "u_turn_rule": np.compress(alive, RULES).tolist(),
            "max_tree_depth": deepest if self.counts[2, alive, deepest].all() else None,
            "deepest_tree": deepest,
            "divergence_threshold": (above, below) if above or below else None,
        }


@dataclass(frozen=True)
class SurvivedErrors(SufficientStatistics):
    """A histogram of the energy errors that trees went on past, on this problem."""

    counts: Any = 0

    @property
    def harmless(self) -> float:
        """An energy error below this is surely not a divergence to the sampler."""
        passed = np.flatnonzero(np.atleast_1d(self.counts)[1:-1])
        return max(DIVERGENT, float(_ENERGIES[passed.max(initial=0)]) - _SLICE_MARGIN)


def misfits(group: Trees) -> NDArray[Any]:
    """(trees, rules): it went on after a U-turn, or gave up a doubling for no reason."""
    return np.asarray(group.went_on | ~(group.turned | (group.diverged | group.whole)[:, None]))


def stops(groups: list[Trees]) -> NDArray[Any]:
    """By rule and depth, counts of: all trees, misfits, and trees that only a limit explains."""
    counts = np.zeros((3, len(RULES), _DEEPEST), dtype=int)
    for group in groups:
        limited = ~group.turned & (group.whole & ~group.diverged)[:, None]
        counts[0, :, group.depth] = len(group.transition)
        counts[1, :, group.depth] = misfits(group).sum(axis=0)
        counts[2, :, group.depth] = limited.sum(axis=0)
    return counts


def standing(counts: Any) -> NDArray[Any]:
    """The rules with no misfit, and no tree deeper than one that a limit must have stopped."""
    grown, misfit, limited = np.broadcast_to(counts, (3, len(RULES), _DEEPEST))
    deepest = np.flatnonzero(grown[0]).max(initial=0)
    return np.asarray(~misfit.any(axis=1) & ~limited[:, :deepest].any(axis=1))


@chainwise("tree", needs="paths")
def tree(observation: Observation, history: History) -> Events:
    table = observation.transitions
    if table.ending != "tree":
        return
    groups = observation.forest
    if not keeps_direction(table).all():
        i = table.trajectories.transition[keeps_direction(table).argmin()]
        summary = "The trajectory changes direction within a doubling."
        yield Finding(summary, _shown(observation, i))
    if not groups:
        return
    stopped = Stops(stops(groups), _divergences(groups))
    yield stopped
    yield SurvivedErrors(stopped.energies[0])
    stopped += history.of(Stops)
    yield EValues(
        {"The directions of the doublings are not fair coins.": _direction_e_values(groups)}
    )
    if standing(stopped.counts).any():
        yield Passed(int(table.known.sum()), _variant(**stopped.facts()))
    else:
        yield _first_misfit(observation, groups, stopped.counts)


def _direction_e_values(groups: list[Trees]) -> NDArray[Any]:
    """Each later direction, against the first, the one before, and the lower end in energy."""
    agreements = [np.empty((0, 3))]
    for group in groups:
        for j in range(1, group.depth):
            built = np.where(group.doubling <= j, group.energy_error, np.nan)
            ends = [
                pick(np.where(group.doubling <= j, group.step, 0), axis=1)
                for pick in (np.min, np.max)
            ]
            left, right = (
                np.nansum(np.where(group.step == end[:, None], built, 0), axis=1) for end in ends
            )
            guesses = [group.directions[:, 0], group.directions[:, j - 1], np.sign(left - right)]
            agreements.append(np.nan_to_num(guesses).T * group.directions[:, j, None])
    agreement = np.vstack(agreements).T
    return either_sign(agreement)


def _divergences(groups: list[Trees]) -> NDArray[Any]:
    """Histograms of the energy errors that trees went on past, and of those that ended one."""
    counts = np.zeros((2, len(_ENERGIES) + 1), dtype=int)
    for group in groups:
        level = np.searchsorted(_ENERGIES, np.nan_to_num(group.energy_error, nan=0))
        last = group.doubling == group.depth
        finite = np.isfinite(group.energy_error) | ~group.visited
        ended = group.diverged & ~group.turned.any(axis=1) & finite.all(axis=1)
        # A whole tree of more than one doubling may have met the depth limit instead.
        ended &= ~group.whole | (group.depth == 1)
        np.add.at(counts[0], (level * (~last & finite)).max(axis=1), 1)
        np.add.at(counts[1], (level * last).max(axis=1)[ended], 1)
    return counts


def _variant(
    u_turn_rule: list[str], max_tree_depth: int | None, deepest_tree: int, divergence_threshold: Any
) -> str:
    limit = max_tree_depth or f"{deepest_tree} or more"
    ends = zip(("above", "below"), divergence_threshold or (), strict=False)
    bounds = " and ".join(f"{word} {end:g}" for word, end in ends if end)
    threshold = f", and the divergence threshold is {bounds}" if bounds else ""
    return f"It stops by {' or '.join(u_turn_rule)}. The depth limit is {limit}{threshold}."


def _first_misfit(observation: Observation, groups: list[Trees], counts: NDArray[Any]) -> Finding:
    """The first of this round's trees that defies the rule which, so far, fits best."""
    deepest = int(np.flatnonzero(counts[0, 0]).max())
    faults = counts[1].sum(axis=1) + counts[2, :, :deepest].sum(axis=1)
    for rule in np.argsort(faults, kind="stable"):
        limit = int(min(np.flatnonzero(counts[2, rule]), default=deepest))
        violations = sorted(
            found for group in groups for found in _violations(group, rule, limit, deepest)
        )
        if violations:
            summary = (
                f"No known U-turn test explains where all the trees stopped. The nearest, on "
                f"{RULES[rule]}, is wrong for {faults[rule]} of {counts[0, 0].sum()}. "
                f"The tree below {violations[0][1]}."
            )
            return Finding(summary, _shown(observation, violations[0][0]))
    # Rounds that ran side by side each fitted some rule, but not the same one.
    return Finding(
        "The trees stop by one U-turn test on some problems, and by another on others.", {}
    )


def _violations(group: Trees, rule: int, limit: int, deepest: int) -> Iterator[tuple[int, str]]:
    at_limit = group.whole & (group.depth == deepest)
    deeper = np.full(len(at_limit), group.depth > limit)
    for chosen, what in [
        (group.went_on[:, rule], "went on growing after that test says to stop"),
        (
            ~(group.turned[:, rule] | group.diverged | at_limit),
            "stopped although that test says to go on",
        ),
        (deeper, "is deeper than another that stopped although that test says to go on"),
    ]:
        yield from ((int(i), what) for i in group.transition[chosen][:1])


def _shown(observation: Observation, i: int) -> dict[str, Any]:
    trajectories = observation.transitions.trajectories
    steps = trajectories.step[trajectories.transition == i][:64]
    momentum = observation.problem.root @ trajectories.start_momentum[i]
    return observation.witness(i, momentum=momentum, steps=steps)
