"""A workable step size, mass and start for a problem that has none, from the reference's warm-up.

Any choice is valid, so this need only be good enough for chains to move and sometimes to reject.
"""

from dataclasses import replace

import numpy as np

from hmc_conformance.errors import InputError
from hmc_conformance.problems.problem import Problem
from hmc_conformance.problems.starts import starts
from hmc_reference import kernel
from hmc_reference.arithmetic import Floats

# The warm-up runs this many chains.
_CHAINS = 16
# It has this many windows, after each of which the mass may change.
_WINDOWS = 10
# Each window has this many transitions.
_WINDOW_LENGTH = 12
# A problem that gives no number of steps gets this many.
_NUM_STEPS = 5
# The step size is tuned towards this acceptance rate.
_TARGET_ACCEPTANCE = 0.8
# The step size is kept in this range, since no step helps a wrong gradient, and any will do on a
# flat target.
_STEP_SIZE_RANGE = 1e-9, 1e9


def tuned(problem: Problem, with_mass: bool) -> Problem:
    """A mass or a number of steps that the problem has is kept."""
    if problem.tuned:
        return problem
    num_steps = problem.num_steps if problem.num_steps > 1 else _NUM_STEPS
    entries = problem.reference.mass.entries
    with_mass = with_mass and entries.ndim == 1 and all(entries == 1)
    rng = np.random.default_rng(0)
    step_size = 1.0
    scale: Floats = np.ones(problem.dimension)
    q = starts(problem, _CHAINS, rng) if problem.draw else np.tile(problem.start, (_CHAINS, 1))
    try:
        for window in range(_WINDOWS):
            draws, step_size = _window(problem, q, scale, step_size, num_steps, rng)
            q = draws[-1]
            late = np.concatenate(draws[_WINDOW_LENGTH // 2 :])
            # The last two windows only settle the step size.
            if with_mass and window < _WINDOWS - 2:
                scale = _scales(late, problem.gradient(late), scale)
    except Exception as error:
        raise InputError(f"{problem.name} cannot be run from its start: {error}") from error
    result = Problem(
        problem.target,
        float(f"{step_size:.2g}"),
        num_steps,
        scale**-2 if with_mass else entries,
        name=problem.name,
        # The chain with the median potential is neither stuck nor at the mode.
        start=q[np.argsort(problem.potential(q))[_CHAINS // 2]],
        draw=problem.draw,
    )
    result.initial_point = problem.initial_point
    return result


def _window(
    problem: Problem,
    q: Floats,
    scale: Floats,
    step_size: float,
    num_steps: int,
    rng: np.random.Generator,
) -> tuple[list[Floats], float]:
    """Transitions with each coordinate stretched by `scale`, and the step size that they end on."""
    plain = replace(problem.reference.system, num_steps=num_steps)
    draws = []
    scaled = replace(plain, velocity=lambda p: scale * plain.velocity(scale * p))
    for _ in range(_WINDOW_LENGTH):
        p = problem.reference.momentum(rng.standard_normal(q.shape)) / scale
        jittered = step_size * rng.uniform(0.7, 1.3, (len(q), 1))
        moved = kernel.transition(replace(scaled, step_size=jittered), q, p, rng.random(len(q)))
        q = moved.position
        draws.append(q)
        rate = moved.accepted.mean()
        factor = 1 / 4 if rate == 0 else 1.5 if rate == 1 else np.exp(rate - _TARGET_ACCEPTANCE)
        step_size = float(np.clip(step_size * factor, *_STEP_SIZE_RANGE))
    return draws, step_size


def _scales(q: Floats, gradient: Floats, before: Floats) -> Floats:
    """On a Gaussian this is each deviation, however little the chains have explored."""
    scale = np.sqrt(q.std(axis=0) / gradient.std(axis=0))
    return np.where(np.isfinite(scale) & (scale > 0), scale, before)
