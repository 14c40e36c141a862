"""What a trace shows of paths that are not the reference's."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hmc_conformance.diagnosis.exact import Exact, as_rounding, categorical, fit_exactly
from hmc_conformance.diagnosis.kernel import REFERENCE, HypotheticalKernel
from hmc_conformance.diagnosis.rounds import by_problem, grouped, num_transitions
from hmc_conformance.problems.problem import Problem
from hmc_conformance.schema import Cause
from hmc_conformance.trace.integrator_fit import counted_paths, last_triples
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.reader import leapfrog_paths
from hmc_conformance.trace.transitions import Transitions
from hmc_conformance.trace.whitening import Points
from hmc_reference.arithmetic import Floats

# These are the fields that the steps inside a path show.
STEP = ("step_size", "inverse_mass", "drifts", "kicks", "interior", "before", "within", "after")
# An exact fit may miss all but this share of its rows, since a path that blows up fits nothing.
NEARLY_ALL = 0.9
# Where the paths cannot be told apart, most runs of points straddle two. This share must be steps.
_SHARE_OF_UNCUT = 0.1
# An exact fit needs few observations, so only this many problems are fitted.
_MOST_PROBLEMS = 3
# On each of them, this many runs of points are fitted.
_MOST_RUNS = 64
# They are taken from this many paths or points of a round.
_MOST_POINTS = 1000


class Runs(NamedTuple):
    """Points in a row, with shape (runs, 3 or 4), and the share of the runs that must be steps."""

    problem: Problem
    points: Points
    share: float


def integrator(rounds: list[Observation]) -> list[Cause]:
    """For problems with no wall. The length, the order and the step are seen separately."""
    unread = by_problem(observed for observed in rounds if not observed.readable)
    unread.sort(key=_rank)
    by_name = grouped(filter(None, map(_runs, unread)), lambda runs: runs.problem.name)
    chosen = [first for first, *_ in by_name.values()][:_MOST_PROBLEMS]
    steps = [Exact(STEP, partial(_errors, runs), runs.share, runs.problem) for runs in chosen]
    return [
        *fit_exactly([view for group in by_problem(rounds) for view in _lengths(group)]),
        *fit_exactly([view for group in unread[:_MOST_PROBLEMS] for view in _order(group)]),
        *(
            fit_exactly(steps)
            or fit_exactly(as_rounding(steps))
            or fit_exactly([view for runs in chosen for view in _unlisted_mass(runs)])
        ),
    ]


def _rank(group: list[Observation]) -> tuple[bool, int, int]:
    """Given enough paths, three dimensions are best: the fewest that tell the matrices apart."""
    dimension = group[0].problem.dimension
    return dimension < 3, -min(num_transitions(group), _MOST_RUNS), dimension


def _lengths(group: list[Observation]) -> list[Exact]:
    """Paths of one step prove nothing: any point is one step from the state, for some momentum."""
    problem = group[0].problem
    selected = []
    for observed in group:
        if observed.trajectory == "fixed":
            paths = observed.trace
            if not observed.readable:
                paths = leapfrog_paths(observed)
            if isinstance(paths, Transitions):
                # A draw from inside its path is no proposal, and fits no number of steps.
                is_last = paths.selected == paths.length
                selected.append(np.where(is_last, paths.length, np.nan)[observed.moved])
    taken = np.concatenate([[], *selected])[-_MOST_POINTS:, None]

    def errors(kernel: HypotheticalKernel) -> Floats:
        """The tolerance is a quarter of a step."""
        return np.asarray(4 * (taken - kernel.length(problem)))

    return [Exact(["num_steps"], errors, problem=problem)] if (taken != 1).any() else []


def _order(group: list[Observation]) -> list[Exact]:
    observed = max(group, key=lambda observed: len(observed.moved))
    return categorical("drift_first", [[triple.half_drift] for triple in last_triples(observed)])


def _runs(group: list[Observation]) -> Runs | None:
    """Where the paths are not known, a run has two steps, to rule out a splitting of several."""
    problem = group[0].problem
    is_fixed = group[0].trajectory == "fixed"
    paths = [counted.points for counted in map(counted_paths, group if is_fixed else []) if counted]
    are_known = len(paths) == len(group) and problem.dimension > 2
    if not are_known:
        paths = [observed.visited[1].at(np.newaxis) for observed in group]
    size = 3 if are_known else 4
    paths = [points for points in paths if points.error.shape[1] >= size]
    if not paths or (is_fixed and problem.num_steps + are_known < size):
        return None
    fields = zip(*paths, strict=True)
    points = Points(*(np.concatenate([_sliding(part, size) for part in parts]) for parts in fields))
    runs = Runs(problem, points, NEARLY_ALL if are_known else _SHARE_OF_UNCUT)
    # A departure may be rare, so where every run is a step, half are taken from those that depart.
    departs = are_known & (np.abs(_errors(runs, REFERENCE)).max(axis=1) > 1)
    shuffled = (group[0].rng.permutation(np.flatnonzero(rows)) for rows in (departs, ~departs))
    return runs._replace(points=points.at(np.concatenate([rows[:_MOST_RUNS] for rows in shuffled])))


def _sliding(paths: Floats, size: int) -> Floats:
    windows = sliding_window_view(paths[:_MOST_POINTS, :_MOST_POINTS], size, axis=1)
    windows = np.moveaxis(windows, -1, 2)
    return windows.reshape(-1, *windows.shape[2:])


def _errors(runs: Runs, kernel: HypotheticalKernel, inverse_mass: Floats | None = None) -> Floats:
    """Each move follows from the one before, and the gradient between them."""
    problem, points, _ = runs
    inverse_mass = kernel.inverse_mass(problem) if inverse_mass is None else inverse_mass
    moves = np.diff(points.position, axis=1)
    forces = points.gradient @ problem.root.T @ inverse_mass @ problem.root
    errors = []
    for step in range(1, moves.shape[1]):
        impulse = forces[:, step] * kernel.drifts * kernel.step_size(problem) ** 2
        closed = kernel.closed(moves[:, step - 1], impulse, kernel.interior)
        errors.append(kernel.opened(closed, impulse, kernel.interior) - moves[:, step])
    return np.asarray(np.concatenate(errors, axis=-1) / points.error.sum(axis=1, keepdims=True))


def _unlisted_mass(runs: Runs) -> list[Exact]:
    """The drift's matrix by least squares. In one dimension it would be a step size."""
    problem, points, share = runs
    if not 1 < problem.dimension <= len(points.error) / 2:
        return []
    # Each run counts by its precision, or a path that has blown up would drown the others.
    forces, second_differences = (
        np.nan_to_num(values / points.error.sum(axis=1, keepdims=True), posinf=0, neginf=0)
        for values in (points.gradient[:, 1], np.diff(points.position, 2, axis=1)[:, 0])
    )
    whitened = np.linalg.lstsq(forces * problem.step_size**2, -second_differences)[0]
    used = problem.inverse_root.T @ whitened @ problem.inverse_root
    scales = np.sqrt(problem.inverse_mass.diagonal())
    gaps = np.abs(used - problem.inverse_mass) / np.outer(scales, scales)
    row, column = np.unravel_index(gaps.argmax(), gaps.shape)
    entry = f"Entry ({row}, {column}) is {used[row, column]:.6g}"
    addition = f"{entry}, not {problem.inverse_mass[row, column]:.6g}, on {problem.name}."

    def errors(kernel: HypotheticalKernel) -> Floats:
        return _errors(runs, kernel, used if kernel.has_unlisted_mass else None)

    return [Exact(["has_unlisted_mass"], errors, share, problem, addition)]
