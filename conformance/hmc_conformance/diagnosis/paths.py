"""What a trace shows of paths that are not the reference's, and of how they become draws."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hmc_conformance.causes import named
from hmc_conformance.diagnosis.exact import FEWEST, Exact, fit_exactly, float32_rounding, unless
from hmc_conformance.diagnosis.kernel import Hypothesis, Kernel
from hmc_conformance.numerics import norm
from hmc_conformance.problems.problem import Problem
from hmc_conformance.schema import Cause
from hmc_conformance.trace.integrator_fit import counted_paths, last_triples
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.reader import leapfrog_paths
from hmc_conformance.trace.transitions import Transitions
from hmc_conformance.trace.whitening import Points
from hmc_reference.arithmetic import Floats
from hmc_reference.leapfrog import predict

STEP = ("step_size", "inverse_mass", "drifts", "kicks", "interior", "before", "within", "after")
_RUN = 4  # points in a row: two like steps, which a splitting of several stages does not have
_RUNS, _PROBLEMS, _ROUNDS, _CHAINS = 64, 3, 2, 4  # that are fitted
_POINTS = 1000  # or paths, of a round, that runs are taken from
# Of runs that are steps: where the paths are known, and where a run may straddle two of them.
_MOST, _SOME = 0.9, 0.1


def integrator(groups: list[list[Observation]]) -> Iterator[Cause]:
    """`groups` has the rounds of each problem that has no wall."""
    odd = [[it for it in group if not it.readable] for group in groups]
    odd = [group for group in odd if group]
    lengths = fit_exactly([view for group in groups for view in _lengths(group)])
    # Paths in three dimensions tell the matrices apart, and cost the least.
    odd.sort(key=lambda group: (group[0].problem.dimension < 3, group[0].problem.dimension))
    runs = [(group[0].problem, *found) for group in odd if (found := _runs(group))][:_PROBLEMS]
    steps = [Exact(STEP, it, partial(_errors, it, points), share) for it, points, share in runs]
    yield from lengths
    yield from fit_exactly([view for group in odd[:_PROBLEMS] for view in _half_drifts(group[0])])
    unlisted = (_any_matrix(view, points) for view, (_, points, _) in zip(steps, runs, strict=True))
    yield from fit_exactly(steps) or float32_rounding(steps) or next(filter(None, unlisted), [])


def _lengths(group: list[Observation]) -> Iterator[Exact]:
    """Paths of one step prove nothing: any point is one step from the state, for some momentum."""
    landings = []
    for it in (it for it in group[-_ROUNDS:] if it.trajectory == "fixed"):
        paths = it.trace if it.readable else leapfrog_paths(it)
        landings += [paths.selected[it.moved]] if isinstance(paths, Transitions) else []
    if (taken := np.concatenate([[], *landings])[:_POINTS, None]).max(initial=0) > 1:
        asked = group[0].problem.num_steps

        def errors(kernel: Kernel) -> Floats:
            steps = asked if kernel.num_steps is None else kernel.num_steps
            return np.asarray(4 * (taken - steps))  # the tolerance is a quarter of a step

        yield Exact(["num_steps"], group[0].problem, errors)


def _half_drifts(observation: Observation) -> Iterator[Exact]:
    if len(ends := np.array([triple.half_drift for triple in last_triples(observation)])):
        yield Exact(["drift_first"], observation.problem, lambda k: unless(ends == k.drift_first))


def _runs(group: list[Observation]) -> tuple[Points, float] | None:
    """Points (runs, 3 or 4) from all along the chains, and the share of them that must be steps."""
    first, fixed = group[0], group[0].trajectory == "fixed"
    counted = [found.points for it in group if fixed and (found := counted_paths(it))]
    known = len(counted) == len(group) and first.problem.dimension > 2
    paths = counted if known else [it.visited[1].at(np.newaxis) for it in group]
    size = _RUN - known
    paths = [it for it in paths if it.error.shape[1] >= size]
    if not paths or (fixed and first.problem.num_steps + known < size):
        return None
    runs = Points(
        *(np.concatenate([_windows(it, size) for it in part]) for part in zip(*paths, strict=True))
    )
    # A departure may be rare, so where every run is a step, half are taken from those that depart.
    departs = known & (np.abs(_errors(first.problem, runs, Kernel())).max(axis=1) > 1)
    chosen = [first.rng.permutation(np.flatnonzero(it))[:_RUNS] for it in (departs, ~departs)]
    return runs.at(np.concatenate(chosen)), _MOST if known else _SOME


def _windows(paths: Floats, size: int) -> Floats:
    windows = np.moveaxis(sliding_window_view(paths[:_POINTS, :_POINTS], size, axis=1), -1, 2)
    return windows.reshape(-1, *windows.shape[2:])


def _errors(problem: Problem, runs: Points, kernel: Kernel) -> Floats:
    """Each move follows from the one before, and the gradient between them."""
    moves, tolerance = np.diff(runs.position, axis=1), runs.error.sum(axis=1, keepdims=True)
    forces = runs.gradient @ problem.root.T @ kernel.inverse_mass(problem) @ problem.root
    errors = []
    for k in range(1, moves.shape[1]):
        impulse = forces[:, k] * kernel.drifts * kernel.step_size(problem) ** 2
        closed = kernel.closed(moves[:, k - 1], impulse, kernel.interior)
        errors.append(kernel.opened(closed, impulse, kernel.interior) - moves[:, k])
    return np.asarray(np.concatenate(errors, axis=-1) / tolerance)


def _any_matrix(steps: Exact, points: Points) -> list[Cause]:
    """The drift's matrix by least squares. In one dimension it would be a step size."""
    if not 1 < (problem := steps.problem).dimension <= len(points.error) / 2:
        return []
    # Each run counts by its precision, or a path that has blown up would drown the others.
    forces, bends = (
        np.nan_to_num(it / points.error.sum(axis=1, keepdims=True), posinf=0, neginf=0)
        for it in (points.gradient[:, 1], -np.diff(points.position, 2, axis=1)[:, 0])
    )
    whitened = np.linalg.lstsq(forces * problem.step_size**2, bends)[0]
    used = problem.inverse_root.T @ whitened @ problem.inverse_root
    scales = np.sqrt(problem.inverse_mass.diagonal())
    errors = np.abs(used - problem.inverse_mass) / np.outer(scales, scales)
    i, j = np.unravel_index(errors.argmax(), errors.shape)
    text = f"Entry ({i}, {j}) is {used[i, j]:.6g}, not {problem.inverse_mass[i, j]:.6g}"
    row = Hypothesis("drift-mass", f"{text}, on {problem.name}.", {"inverse_mass": lambda _: used})
    return fit_exactly([steps], rows=[row])


def bookkeeping(groups: list[list[Observation]]) -> Iterator[Cause]:
    """The trace holds a sound chain, and the draws are not that chain."""
    odd = [it for group in groups for it in group[:_ROUNDS] if not it.readable]
    odd = [it for it in odd if it.trajectory == "fixed" and it.problem.num_steps > 1]
    fits = [recordings(it, chain) for it in odd for chain in range(min(it.shape[0], _CHAINS))]
    # A chain that blows up fits no account.
    if fits := [each for each in fits if each]:

        def errors(kernel: Kernel) -> Floats:
            return unless([kernel.recording in each for each in fits])

        yield from fit_exactly([Exact(["recording"], odd[0].problem, errors, _MOST)])


def recordings(observation: Observation, chain: int) -> set[str]:
    """What one chain's draws may be, of the states that its paths left from."""
    (chains, points), problem = observation.visited, observation.problem
    own, steps = points.at(chains == chain), problem.num_steps
    if not len(own.error) or len(own.error) % steps:
        return set()
    first, second = own.at(slice(0, None, steps)), own.at(slice(1, None, steps))
    origins = predict(second.position, first.position, first.gradient, problem.step_size)
    draws, tolerance = observation.points.position[chain, 1:], _RUN * own.error.max()
    # The last decision is not in the trace.
    states, moved = np.vstack([origins[1:], draws[-1]]), observation.moved.reshape(-1, len(draws))
    changed, stride = norm(states - origins) > tolerance, len(states) // len(draws)

    def same(one: Floats, other: Floats) -> bool:
        return one.shape == other.shape and bool((norm(one - other) <= tolerance).all())

    proposals = own.position[steps - 1 :: steps]
    if not same(np.where(changed[:, None], proposals, origins)[:-1], states[:-1]):
        return set()
    accounts = {
        "every state": same(states, draws),
        "moves": same(states[changed], draws),
        "every nth state": stride > 1 and same(states[stride - 1 :: stride], draws),
        "some proposals": len(states) == len(draws)
        and changed[:-1].all()
        and same(proposals[moved[chain]], draws[moved[chain]]),
    }
    return {name for name, holds in accounts.items() if holds}


def beyond_walls(rounds: list[Observation]) -> Iterator[Cause]:
    """Paths that are the leapfrog's until they have passed a point where U is not finite."""
    smooth = [it for it in rounds if not it.problem.wall]
    read = sum(len(it.moved) for it in smooth if it.readable)
    odd = [it for it in rounds if it.problem.wall and not it.readable]
    # A few may depart for another reason, as at an extreme scale.
    if read < _MOST * sum(len(it.moved) for it in smooth):
        return
    if any(it.trajectory != "fixed" for it in odd):
        return
    finite = [it for it in odd if not np.isnan(it.visited[1].gradient).any()]
    departures = []
    for paths in filter(None, map(counted_paths, finite)):
        departs = paths.gap > paths.tolerance
        rows = np.flatnonzero(departs.any(axis=1))
        departures += list(paths.points.potential[rows, departs.argmax(axis=1)[rows] + 1])
    if len(departures) >= FEWEST and not np.isfinite(departures).any():
        yield named("wall-force")
    elif not finite and sum(map(_moves_through_nan, odd)) >= FEWEST:
        yield named("non-finite-accepted", "A path goes on after a NaN gradient, and is accepted.")


def _moves_through_nan(observation: Observation) -> int:
    assert observation.calls is not None
    _, q, gradient = observation.calls
    draws = np.flatnonzero(np.isin(q[:, 0], observation.states[..., 0]))
    before = draws[:, None] - np.arange(observation.problem.num_steps)
    return int(np.isnan(gradient[before.clip(0)]).any(axis=(1, 2)).sum())
