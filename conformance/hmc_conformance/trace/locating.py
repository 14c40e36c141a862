"""Find the draws among the points of a trace."""

import numpy as np

from hmc_conformance.numerics import Integers
from hmc_conformance.trace.chains import STATE_ROUNDING
from hmc_reference.arithmetic import Floats

# This stands for the row of a draw that is not in the trace.
NOWHERE = -1
# A draw is sought among this many calls on each side of it, in the order of one coordinate.
_NEIGHBOURS = 4


def locate(q: Floats, draws: Floats, roundoff: float) -> Integers:
    """The row of `q` that holds each draw, to rounding error, or NOWHERE."""
    flat = draws.reshape(-1, q.shape[1])
    if not len(flat):
        return np.empty(draws.shape[:-1], dtype=int)
    rounding = STATE_ROUNDING * roundoff * np.abs(flat).mean(axis=0) + np.finfo(float).tiny
    key = (np.abs(np.diff(flat, axis=0)).sum(axis=0) / rounding).argmax()
    order = np.argsort(q[:, key])
    place = np.searchsorted(q[order, key], flat[:, key])
    rows = np.full(len(flat), NOWHERE)
    least = np.ones(len(flat))
    for offset in sorted(range(-_NEIGHBOURS, _NEIGHBOURS), key=abs):
        wanted = np.flatnonzero(least > 0)
        near = order.take(place[wanted] + offset, mode="clip")
        gap = (np.abs(q[near] - flat[wanted]) / rounding).max(axis=1)
        nearer = gap < least[wanted]
        rows[wanted[nearer]] = near[nearer]
        least[wanted[nearer]] = gap[nearer]
    return rows.reshape(draws.shape[:-1])
