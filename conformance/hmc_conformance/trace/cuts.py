"""Cut a driver's trace: find each chain's draws in it, and then the path that led to each."""

from typing import Any

import numpy as np

from hmc_conformance.numerics import Flags, Integers, norm, total
from hmc_conformance.trace.chains import COARSEST
from hmc_conformance.trace.follows import OVERFLOWING
from hmc_conformance.trace.observation import STATE_ROUNDING
from hmc_conformance.trace.whitening import Points
from hmc_reference.arithmetic import Floats

NOWHERE = -1
_NEIGHBOURS = 4  # on each side, in the order of one coordinate
_WIDEST_JITTER = 100  # times the median step


def locate(q: Floats, draws: Floats, roundoff: float) -> Integers:
    """The row of `q` that holds each draw, to rounding error, or NOWHERE."""
    flat = draws.reshape(-1, q.shape[1])
    rounding = STATE_ROUNDING * roundoff * np.abs(flat).mean(axis=0) + np.finfo(float).tiny
    key = (np.abs(np.diff(flat, axis=0)).sum(axis=0) / rounding).argmax()
    order = np.argsort(q[:, key])
    place = np.searchsorted(q[order, key], flat[:, key])
    rows, least = np.full(len(flat), NOWHERE), np.ones(len(flat))
    for offset in sorted(range(-_NEIGHBOURS, _NEIGHBOURS), key=abs):
        wanted = np.flatnonzero(least > 0)
        near = order.take(place[wanted] + offset, mode="clip")
        gap = (np.abs(q[near] - flat[wanted]) / rounding).max(axis=1)
        nearer = gap < least[wanted]
        rows[wanted[nearer]], least[wanted[nearer]] = near[nearer], gap[nearer]
    return rows.reshape(draws.shape[:-1])


def path_starts(points: Points, state: Integers, step_size: float, *, jitter: bool) -> Integers:
    """The row at which each leapfrog path begins, from row 1 on, and then the number of rows.

    `state` is the row of the chain's state when each point was visited. Row 0 is a draw, and what
    is left of its own path comes out as a few false ones.
    """

    position, kicks = points.position, points.gradient * step_size**2

    def follows(before: Any, here: Any, after: Any) -> Flags:
        bend, kick = 2 * position[here] - position[before] - position[after], kicks[here]
        error = points.error[before] + points.error[here] + points.error[after]
        if not jitter:
            return np.asarray(norm(bend - kick) < error)
        square = total(kick * kick)
        # Beside a huge kick, rounding is so coarse that at a step of 0 any point would fit.
        least = np.where(error < COARSEST * step_size, 0, _WIDEST_JITTER**-2)
        factor = (total(bend * kick) / square).clip(least, _WIDEST_JITTER**2)
        fits = norm(bend - kick * factor[:, None]) < error
        if (blown := square > OVERFLOWING**2).any():  # no step can be fitted, as in `AtAnyStep`
            fits[blown] = norm(position[after][blown]) > OVERFLOWING**0.5
        return np.asarray(fits)

    count, straight = len(state), follows(np.s_[:-2], np.s_[1:-1], np.s_[2:])
    breaks = np.r_[1, 2 + np.flatnonzero(~straight), count]
    # A path is grown from every break at once, at either end, a straight run at a time.
    first = breaks[:-1]
    ends, inner = np.array([first, state[first]]), np.array([state[first], first])
    beyond, growing = first + 1, np.flatnonzero(first + 1 < count)
    while len(growing):
        grew = np.zeros(len(growing), dtype=bool)
        for side in (0, 1):
            lane = growing[~grew]
            fits = follows(inner[side, lane], ends[side, lane], beyond[lane])
            lane, grew[~grew] = lane[fits], fits
            last = breaks[np.searchsorted(breaks, beyond[lane] + 1)] - 1
            inner[side, lane] = np.where(last > beyond[lane], last - 1, ends[side, lane])
            ends[side, lane], beyond[lane] = last, last + 1
        growing = growing[grew & (beyond[growing] < count)]
    beyond = breaks[np.searchsorted(breaks, beyond)]
    following, starts = dict(zip(first.tolist(), beyond.tolist(), strict=True)), [1]
    while starts[-1] < count:
        starts.append(following[starts[-1]])
    return np.array(starts)
