"""Find the splitting that a trace follows, with nothing declared.

Three points in a row give r and s (see `recurrence`). From d = 3 they leave a residual that tells
a path from chance. A long path gives every drift and kick, and equal totals fix their scale.
"""

import numpy as np

from hmc_conformance.numerics import Flags, Integers, norm, total
from hmc_conformance.trace.links import Stretches, link
from hmc_conformance.trace.recurrence import Triples
from hmc_conformance.trace.splitting import LEAPFROG, TracedSplitting
from hmc_conformance.trace.whitening import Points
from hmc_reference.arithmetic import Floats

# Two points could be one step of a two-stage splitting or two of the leapfrog, so a path needs
# more.
_FEWEST_POINTS = 3
# At most this many points of a path are used.
_MOST_POINTS = 64
# This many of the longest paths are fitted, and the most precise fit is kept.
_FITTED_PATHS = 8
# A fit is discarded if a coefficient could be off by this much.
_LARGEST_COEFFICIENT_ERROR = 0.01


class _AtAnySplitting:
    """`fitted` has r, s ε² and their errors, for each row."""

    def __init__(self, rows: Points) -> None:
        self._rows = rows
        self.fitted = np.zeros((4, len(rows.error)))

    def __call__(
        self, row: Integers, end: Integers, before: Integers, place: Integers, fresh: Flags
    ) -> Flags:
        triples = Triples.of(self._rows, before, end, row)
        r, s = triples.best_r_and_s()
        tolerance = triples.error * np.maximum(np.abs(r), 1)
        s_error = tolerance / norm(triples.gradient_across())
        along = np.abs(total(triples.gradient * triples.last)) / norm(triples.last)
        r_error = (tolerance + s_error * along) / norm(triples.last)
        fits = fresh & (triples.residual(r, s) <= tolerance)
        self.fitted[:, row[fits]] = np.array([r, s, r_error, s_error])[:, fits]
        return np.asarray(fits)


def fitted_splitting(table: Stretches) -> TracedSplitting | None:
    """None if no path is long enough to repeat its stages, or they do not repeat."""
    if table.rows.position.shape[1] < 3:
        return None
    follows = _AtAnySplitting(table.rows)
    _, place, parent = link(table, follows, both_ways=True)
    tips = np.setdiff1d(np.flatnonzero(place >= _FEWEST_POINTS), parent)
    splittings = []
    for tip in tips[np.argsort(-place[tips], kind="stable")[:_FITTED_PATHS]]:
        path = [tip]
        while place[path[-1]] > 2:
            path.append(parent[path[-1]])
        splittings.append(_periodic(*follows.fitted[:, path[::-1][:_MOST_POINTS]]))
    found = (
        splitting
        for splitting in splittings
        if splitting and splitting.error < _LARGEST_COEFFICIENT_ERROR
    )
    best = min(found, key=lambda splitting: (-splitting.stages, splitting.error), default=None)
    return best and _symmetrised(best)


def _periodic(r: Floats, s: Floats, r_error: Floats, s_error: Floats) -> TracedSplitting | None:
    """From the second point of one path on. The first drift is the unit of these."""
    drifts = np.cumprod(np.append(1, r))
    relative = np.cumsum(np.append(0, r_error / np.abs(r)))
    kicks = s / drifts[1:]
    drift_errors = np.abs(drifts) * relative
    kick_errors = s_error / np.abs(drifts[1:]) + np.abs(kicks) * relative[1:]
    for stages in range(1, len(drifts) // 2 + 1):
        if _repeats(drifts[1:], drift_errors[1:], stages) and _repeats(kicks, kick_errors, stages):
            break
    else:
        return None
    duration = drifts[1 : stages + 1].sum()
    impulse = kicks[:stages].sum()
    if not duration * impulse > 0:
        return None
    first, *inner, joint = drifts[: stages + 1] / duration
    kicks = kicks[:stages] / impulse
    sums = drift_errors[: stages + 1].sum() / duration, kick_errors[:stages].sum() / impulse
    error = 2 * float(np.abs(sums).max())
    if abs(joint - first) > error:
        coefficients = np.column_stack([[first, *inner], kicks]).ravel()
        return TracedSplitting((*coefficients.tolist(), joint - first), True, error)
    # The points show only the sum of the outer kicks. The momenta and the decisions show the rest.
    coefficients = np.column_stack([[first, *inner], [*kicks[:-1], kicks[-1] / 2]]).ravel()
    return TracedSplitting((kicks[-1] / 2, *coefficients.tolist()), False, error)


def _repeats(values: Floats, errors: Floats, period: int) -> bool:
    return bool(
        (np.abs(values[period:] - values[:-period]) <= errors[period:] + errors[:-period]).all()
    )


def _symmetrised(splitting: TracedSplitting) -> TracedSplitting:
    """A palindrome of one stage has no free coefficient, so it is known exactly."""
    if not splitting.is_palindrome:
        return splitting
    if splitting.stages == 1:
        return LEAPFROG._replace(drift_first=splitting.drift_first)
    symmetric = np.add(splitting.coefficients, splitting.coefficients[::-1]) / 2
    return splitting._replace(coefficients=tuple(symmetric.tolist()))
