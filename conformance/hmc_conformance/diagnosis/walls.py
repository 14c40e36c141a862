"""What becomes of paths that meet a point where U is not finite."""

import numpy as np

from hmc_conformance.diagnosis.exact import categorical, fit_exactly
from hmc_conformance.schema import Cause
from hmc_conformance.trace.integrator_fit import counted_paths
from hmc_conformance.trace.observation import Observation


def paths_beyond(rounds: list[Observation]) -> list[Cause]:
    """For paths of a fixed length, which are the leapfrog's on the problems with no wall."""
    unread = [observed for observed in rounds if observed.problem.wall and not observed.readable]
    finite = [observed for observed in unread if not np.isnan(observed.visited[1].gradient).any()]
    if finite:
        possible = [row for observed in finite for row in _departures(observed)]
    else:
        possible = [["skips NaN"]] * sum(map(_moves_through_nan, unread))
    return fit_exactly(categorical("at_wall", possible))


def draws_beyond(rounds: list[Observation]) -> list[Cause]:
    """A draw that is not finite where there is no wall has some other cause."""
    strayed = [observed.problem for observed in rounds if observed.outside.any()]
    possible = [["accepted"] if problem.wall else [] for problem in strayed]
    return fit_exactly(categorical("at_wall", possible), fewest_rows=1)


def _departures(observed: Observation) -> list[list[str]]:
    """Another force explains a path that first leaves the leapfrog's where U is not finite."""
    paths = counted_paths(observed)
    if paths is None:
        return []
    departs = paths.gap > paths.tolerance
    rows = np.flatnonzero(departs.any(axis=1))
    potentials = [paths.points.potential[row, departs[row].argmax() + 1] for row in rows]
    return [[] if np.isfinite(potential) else ["other force"] for potential in potentials]


def _moves_through_nan(observed: Observation) -> int:
    assert observed.calls is not None
    _, q, gradient = observed.calls
    draws = np.flatnonzero(np.isin(q[:, 0], observed.states[..., 0]))
    before = draws[:, None] - np.arange(observed.problem.num_steps)
    return int(np.isnan(gradient[before.clip(0)]).any(axis=(1, 2)).sum())
