"""What the draws from traced trees show of the weights, and of how a point is picked by them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from hmc_conformance.causes import named
from hmc_conformance.checks.chains.selection import last_doubling
from hmc_conformance.checks.chains.tree import standing, stops
from hmc_conformance.diagnosis.exact import FEWEST
from hmc_conformance.diagnosis.kernel import Kernel
from hmc_conformance.diagnosis.likelihood import FLOOR, Likelihood, fit_likeliest, is_pattern
from hmc_conformance.schema import Cause
from hmc_conformance.trace.observation import Observation
from hmc_reference.arithmetic import Floats
from hmc_reference.nuts import in_proportion

_SHOWS = ("weight", "jump", "subtree_jump", "total", "subtree_total")
_DEPTHS, _POINTS = 3, 6000  # the depths that are fitted, and the points of each
_LEVELS = 16  # of the slice; a larger tree's odds are approximate
_WEIGHTLESS = 100  # energy errors are cut off here, so that no power of a weight overflows

Jump = Callable[[Floats, Floats], Floats]


class Picks(NamedTuple):
    """Trees of one size, less any doubling that was thrown away. Points are in visiting order."""

    energy_error: Floats
    drawn: Any


def favouring_new(old: Floats, new: Floats) -> Floats:
    return np.minimum(1, new / old)


def selection(rounds: list[Observation], long: list[Observation]) -> Iterator[Cause]:
    """The `long` rounds are dear to read, and are needed only for the depth limit."""
    ordinary, _, strays = _sorted_out(rounds)
    commonest = sorted(ordinary, key=lambda it: -len(it.drawn))[:_DEPTHS]
    view = _view(
        [Picks(*(part[: _POINTS // it.drawn.shape[1]] for part in it)) for it in commonest]
    )
    if strays >= FEWEST:
        yield named("subtree-unchecked", "Some draws come from such a doubling.")
    elif view.leaves_pattern(Kernel()):
        yield from fit_likeliest(view)
    elif _view(_sorted_out(rounds + [it for it in long if it.readable])[1]).leaves_pattern(
        Kernel()
    ):
        yield named("depth-limit", "Only there do the draws fail to follow the weights.")


def _sorted_out(rounds: list[Observation]) -> tuple[list[Picks], list[Picks], int]:
    """By size, the trees that stopped and those at the limit; and the draws from outside them."""
    forest = [(group, it.transitions.selected) for it in rounds for group in it.forest]
    rules = standing(stops([group for group, _ in forest]))
    stopped: dict[int, list[Picks]] = defaultdict(list)
    limited: list[Picks] = []
    strays = 0
    for group, landing in forest:
        (judged, kept), size = last_doubling(group, rules), 2**group.depth
        order = np.lexsort((np.abs(group.step), group.doubling))
        drawn = np.take_along_axis(group.step == landing[group.transition, None], order, 1)
        error = np.take_along_axis(np.nan_to_num(group.energy_error, nan=_WEIGHTLESS), order, 1)
        error, turned = error.clip(-_WEIGHTLESS, _WEIGHTLESS), group.turned[:, rules]
        strays += drawn[judged & ~kept, size // 2 :].sum()
        for table, rows, points in [
            (limited, kept & ~turned.any(axis=1), size),
            (stopped[size], kept & turned.all(axis=1), size),
            (stopped[size // 2], ~kept, size // 2),
        ]:
            rows &= judged & (points > 1)
            table += [Picks(error[rows, :points], drawn[rows, :points])] if rows.any() else []
    deepest = [it for it in limited if it.drawn.shape[1] == limited[0].drawn.shape[1]]
    return _joined(stopped.values()), _joined([deepest]), strays


def _joined(groups: Iterable[list[Picks]]) -> list[Picks]:
    return [Picks(*map(np.vstack, zip(*group, strict=True))) for group in groups if group]


def odds(kernel: Kernel, energy_error: Floats, sliced: bool, jumps: list[Jump]) -> Iterator[Floats]:
    """The chance of each point, under each rule for moving to a new doubling."""
    weights = kernel.weight(energy_error, np.arange(energy_error.shape[1]))
    counts, shares = weights[None], np.ones((1, 1, 1))
    if sliced:
        heights = -np.sort(-np.minimum(weights, 1), axis=1).T[:: -(-weights.shape[1] // _LEVELS)]
        shares = -np.diff(heights, axis=0, append=0)[..., None]
        counts = 1.0 * (weights >= heights[..., None])
    sizes = 2 ** np.arange(weights.shape[1].bit_length() - 1)
    halves = [_subtree(kernel, counts[..., size : 2 * size]) for size in sizes]
    for jump in jumps:
        old, chances = counts[..., :1], np.ones_like(counts[..., :1])
        for within, new in halves:
            taken = _chance(jump, old, new)
            chances = np.concatenate([chances * (1 - taken), within * taken], axis=-1)
            old = kernel.total(old, new)
        yield (chances * shares).sum(axis=0)


def _subtree(kernel: Kernel, counts: Floats) -> tuple[Floats, Floats]:
    """The chance that each point is the subtree's pick, and the subtree's weight."""
    chances = np.ones_like(counts)
    while counts.shape[-1] > 1:
        old, new = counts[..., 0::2], counts[..., 1::2]
        taken = _chance(kernel.subtree_jump, old, new)
        pairs = np.stack([1 - taken, taken], axis=-1).reshape(counts.shape)
        chances *= np.repeat(pairs, chances.shape[-1] // counts.shape[-1], axis=-1)
        counts = kernel.subtree_total(old, new)
    return chances, counts


def _chance(jump: Jump, old: Floats, new: Floats) -> Floats:
    return np.where(new > 0, jump(old, new), 0)


def _view(tables: list[Picks]) -> Likelihood:
    """Each kernel is taken with whichever valid scheme suits it best."""

    def best(kernel: Kernel) -> tuple[float, Any]:
        jumps: list[Any] = [kernel.jump] if kernel.jump else [in_proportion, favouring_new]
        schemes = [
            scheme
            for sliced in (False, True)
            for scheme in zip(
                *(odds(kernel, it.energy_error, sliced, jumps) for it in tables), strict=True
            )
        ]
        fits = [
            sum(
                np.log(np.fmax(chances[it.drawn], FLOOR)).sum()
                for chances, it in zip(scheme, tables, strict=True)
            )
            for scheme in schemes
        ]
        return max(fits, default=0), schemes[np.argmax(fits)] if fits else []

    def leaves_pattern(kernel: Kernel) -> bool:
        return any(map(_leaves_pattern, tables, best(kernel)[1]))

    return Likelihood(_SHOWS, lambda kernel: best(kernel)[0], leaves_pattern)


def _leaves_pattern(picks: Picks, chances: Floats) -> bool:
    """Whether draws lean to an energy, to a doubling, or to a place within one."""
    count, size = chances.shape
    index, tilt = np.arange(size), np.tanh(picks.energy_error)
    places = [index == 0, index == size - 1, index % 2, index >= size / 2, index >= 3 * size / 4]
    features = np.array(
        [it * by for it, by in product([*places, 1], [np.ones_like(tilt), tilt, abs(tilt)])]
    )
    mean, square = ((it * chances).sum(axis=-1) for it in (features, features**2))
    surprise = (features * picks.drawn).sum(axis=-1) - mean
    return bool(count) and is_pattern(surprise.sum(axis=1), (square - mean**2).sum(axis=1))
