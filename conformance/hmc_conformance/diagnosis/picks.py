"""What the draws from traced trees show of the weights, and of how a point is picked by them."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from hmc_conformance.checks.chains.selection import last_doubling
from hmc_conformance.checks.chains.tree import standing, stops
from hmc_conformance.diagnosis.exact import categorical, fit_exactly
from hmc_conformance.diagnosis.hypotheses import favouring_new
from hmc_conformance.diagnosis.kernel import HypotheticalKernel, OfHalves
from hmc_conformance.diagnosis.likelihood import (
    Fit,
    Likelihood,
    fit_likeliest,
    is_pattern,
    log_probability,
)
from hmc_conformance.diagnosis.rounds import grouped
from hmc_conformance.numerics import Flags
from hmc_conformance.trace.observation import Observation
from hmc_reference.arithmetic import Floats
from hmc_reference.nuts import in_proportion

# These are the fields that the draws from trees show.
_SELECTION = ("weight", "jump", "subtree_jump", "total", "subtree_total", "ends_at_limit")
# The trees of this many depths are fitted, beside those at the depth limit.
_MOST_DEPTHS = 3
# This many points are fitted at each depth.
_MOST_POINTS = 6000
# Of deep trees this many are fitted all the same, since fewer could show no pattern.
_FEWEST_TREES = 16
# The slice is integrated over this many levels, so the odds in a larger tree are approximate.
_SLICE_LEVELS = 16
# Energy errors are cut off here, so that no power of a weight overflows.
_LARGEST_ERROR = 100


class Picks(NamedTuple):
    """Trees of one size, less any doubling that was thrown away. Points are in visiting order."""

    energy_error: Floats
    drawn: Flags
    at_limit: bool

    @property
    def size(self) -> int:
        return int(self.drawn.shape[1])


def fit_picks(rounds: list[Observation]) -> Fit:
    """For trees that a known rule stopped."""
    parts, from_turned = _picks(rounds)
    for cause in fit_exactly(categorical("draws_from_turned", [[True]] * from_turned)):
        return Fit(departs=True, cause=cause)
    groups = grouped(parts, lambda picks: (picks.size, picks.at_limit))
    tables = sorted(map(_joined, groups.values()), key=lambda picks: -len(picks.drawn))
    stopped = [picks for picks in tables if not picks.at_limit]
    limited = [picks for picks in tables if picks.at_limit]
    chosen = stopped[:_MOST_DEPTHS] + limited[:1]
    return fit_likeliest(_view(chosen)) if chosen else Fit()


def _picks(rounds: list[Observation]) -> tuple[list[Picks], int]:
    """With them comes the number of draws from a doubling that should have been thrown away."""
    forest = [(trees, observed) for observed in rounds for trees in observed.forest]
    rules = standing(stops([trees for trees, _ in forest]))
    parts = []
    from_turned = 0
    for trees, observed in forest:
        judged, kept = last_doubling(trees, rules)
        size = 2**trees.depth
        order = np.lexsort((np.abs(trees.step), trees.doubling))
        selected = observed.transitions.selected[trees.transition, None]
        drawn = np.take_along_axis(trees.step == selected, order, 1)
        error = np.take_along_axis(trees.energy_error, order, 1)
        error = np.nan_to_num(error, nan=_LARGEST_ERROR).clip(-_LARGEST_ERROR, _LARGEST_ERROR)
        turned = trees.turned[:, rules]
        from_turned += drawn[judged & ~kept, size // 2 :].sum()
        for rows, points, at_limit in [
            (judged & kept & ~turned.any(axis=1), size, True),
            (judged & kept & turned.all(axis=1), size, False),
            (judged & ~kept, size // 2, False),
        ]:
            if points > 1 and rows.any():
                parts.append(Picks(error[rows, :points], drawn[rows, :points], at_limit))
    return parts, from_turned


def _joined(parts: list[Picks]) -> Picks:
    count = max(_MOST_POINTS // parts[0].size, _FEWEST_TREES)
    return parts[0]._replace(
        energy_error=np.vstack([picks.energy_error for picks in parts])[:count],
        drawn=np.vstack([picks.drawn for picks in parts])[:count],
    )


def odds(
    kernel: HypotheticalKernel, energy_error: Floats, sliced: bool, jumps: list[OfHalves]
) -> Iterator[Floats]:
    """The chance of each point, under each rule for moving to a new doubling."""
    size = energy_error.shape[1]
    weights = kernel.weight(energy_error, np.arange(size))
    counts = weights[None]
    shares = np.ones((1, 1, 1))
    if sliced:
        stride = -(-size // _SLICE_LEVELS)
        heights = -np.sort(-np.minimum(weights, 1), axis=1).T[::stride]
        shares = -np.diff(heights, axis=0, append=0)[..., None]
        counts = 1.0 * (weights >= heights[..., None])
    half_sizes = 2 ** np.arange(size.bit_length() - 1)
    halves = [_subtree(kernel, counts[..., half : 2 * half]) for half in half_sizes]
    for jump in jumps:
        old = counts[..., :1]
        chances = np.ones_like(old)
        for within, new in halves:
            taken = _chance(jump, old, new)
            chances = np.concatenate([chances * (1 - taken), within * taken], axis=-1)
            old = kernel.total(old, new)
        yield (chances * shares).sum(axis=0)


def _subtree(kernel: HypotheticalKernel, counts: Floats) -> tuple[Floats, Floats]:
    """The chance that each point is the subtree's pick, and the subtree's weight."""
    chances = np.ones_like(counts)
    while counts.shape[-1] > 1:
        old = counts[..., 0::2]
        new = counts[..., 1::2]
        taken = _chance(kernel.subtree_jump, old, new)
        pairs = np.stack([1 - taken, taken], axis=-1).reshape(counts.shape)
        chances *= np.repeat(pairs, chances.shape[-1] // counts.shape[-1], axis=-1)
        counts = kernel.subtree_total(old, new)
    return chances, counts


def _chance(jump: OfHalves, old: Floats, new: Floats) -> Floats:
    return np.where(new > 0, jump(old, new), 0)


def _schemes(kernel: HypotheticalKernel, picks: Picks) -> list[Floats]:
    """The chance of each point, under each scheme of selection that the kernel leaves open."""
    jumps: list[OfHalves] = [kernel.jump] if kernel.jump else [in_proportion, favouring_new]
    if picks.at_limit and kernel.ends_at_limit:
        last = np.broadcast_to(np.arange(picks.size) == picks.size - 1, picks.drawn.shape)
        return [1.0 * last] * 2 * len(jumps)
    return [
        chances
        for sliced in (False, True)
        for chances in odds(kernel, picks.energy_error, sliced, jumps)
    ]


def _view(tables: list[Picks]) -> Likelihood:
    """Each kernel is taken with whichever valid scheme suits it best."""

    def score(scheme: tuple[Floats, ...]) -> float:
        pairs = zip(tables, scheme, strict=True)
        return sum(log_probability(chances[picks.drawn]) for picks, chances in pairs)

    def best(kernel: HypotheticalKernel) -> tuple[Floats, ...]:
        return max(zip(*(_schemes(kernel, picks) for picks in tables), strict=True), key=score)

    def leaves_pattern(kernel: HypotheticalKernel) -> bool:
        return any(map(_leaves_pattern, tables, best(kernel), strict=False))

    return Likelihood(_SELECTION, lambda kernel: score(best(kernel)), leaves_pattern)


def _leaves_pattern(picks: Picks, chances: Floats) -> bool:
    """Whether draws favour an energy, a doubling, or a place within one."""
    size = picks.size
    index = np.arange(size)
    tilt = np.tanh(picks.energy_error)
    places = [index == 0, index == size - 1, index % 2, index >= size / 2, index >= 3 * size / 4]
    pairs = product([*places, 1], [np.ones_like(tilt), tilt, abs(tilt)])
    features = np.array([place * energy for place, energy in pairs])
    return choices_leave_pattern(features, picks.drawn, chances)


def choices_leave_pattern(features: Floats, chosen: Flags, chances: Floats) -> bool:
    """Each row makes one choice. `features` is (features, rows, options), or broadcasts to that."""
    mean = (features * chances).sum(axis=-1)
    variance = (features**2 * chances).sum(axis=-1) - mean**2
    surprise = (features * chosen).sum(axis=-1) - mean
    return is_pattern(surprise.sum(axis=1), variance.sum(axis=1))
