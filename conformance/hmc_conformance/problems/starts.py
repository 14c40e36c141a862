"""Where chains begin."""

from functools import lru_cache

import numpy as np

from hmc_conformance.errors import InputError
from hmc_conformance.problems.problem import Problem
from hmc_reference.arithmetic import Floats

# Without exact draws, the starts are the ends of this many chains of the reference.
_SPREAD_CHAINS = 64
# Each of those chains has this many draws.
_SPREAD_DRAWS = 30
# A problem's functions are tried at this many of its exact draws.
_VALIDATED_DRAWS = 256


def starts(problem: Problem, count: int, rng: np.random.Generator) -> Floats:
    """Independent points: exact draws, or else ones around the start."""
    if problem.draw is None:
        return np.asarray(rng.choice(_spread_out(problem), count))
    try:
        points = np.array(problem.draw(count, rng), dtype=float)
    except Exception as error:
        raise InputError(
            f"{problem.name}: draw(count, rng) raised {type(error).__name__}: {error}"
        ) from error
    shape = (count, problem.dimension)
    if points.shape != shape:
        raise InputError(f"{problem.name}: draw returned shape {points.shape}, and not {shape}")
    return points


def validate(problem: Problem) -> None:
    """Refuse a problem whose functions fail where its chains will start."""
    rng = np.random.default_rng(0)
    points = starts(problem, _VALIDATED_DRAWS, rng) if problem.draw else problem.start[None]
    place = "its exact draws" if problem.draw else "its start"
    if not problem.within_bounds(points).all():
        raise InputError(f"{problem.name}: draw gave a point that is not within the bounds")
    try:
        potentials = problem.field.potential(points)
        problem.field.gradient(points[0])
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"{problem.name} cannot be run from {place}: {cause}") from error
    if problem.draw and not np.isfinite(potentials).all():
        raise InputError(f"{problem.name}: draw gave a point where the potential is not finite")


@lru_cache(32)
def _spread_out(problem: Problem) -> Floats:
    points = np.tile(problem.start, (_SPREAD_CHAINS, 1))
    rng = np.random.default_rng(0)
    try:
        return np.asarray(problem.reference.chain(points, _SPREAD_DRAWS, rng)[-1])
    except Exception as error:
        raise InputError(f"{problem.name} cannot be run from its start: {error}") from error
