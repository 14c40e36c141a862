"""What the calls to the libraries' drivers share."""

from typing import Any

import numpy as np

from hmc_conformance.errors import SamplerError

# Two chains are the fewest that show whether a driver seeds its chains apart.
_CHAINS = 2
# A user's own target gets this many, as its user would run, so that R-hat can compare them.
_CHAINS_ON_A_MODEL = 4
# A static kernel takes this many steps if its library has no default length.
STATIC_STEPS = 10
# As in Stan, each coordinate of a random start is within this distance of 0.
_START_RADIUS = 2
# As in PyMC, an initial point is moved by up to this much in each coordinate.
_JITTER = 1
# As in Stan, this many starts are tried.
_START_TRIES = 100


def num_chains(problem: Any, usually: int = _CHAINS) -> int:
    return _CHAINS_ON_A_MODEL if problem.description is None else usually


def seed(rng: np.random.Generator) -> int:
    # Every library takes a seed in this range.
    return int(rng.integers(1, 2**30))


def random_start(problem: Any, rng: np.random.Generator) -> Any:
    """Round the problem's initial point as PyMC does, or if it has none, round 0 as Stan does."""
    own = problem.initial_point
    centre, radius = (0, _START_RADIUS) if own is None else (own, _JITTER)
    for _ in range(_START_TRIES):
        start = centre + rng.uniform(-radius, radius, problem.dimension)
        if np.isfinite(problem.potential(start)):
            return start
    if own is not None:
        return own
    raise SamplerError(f"no start within {_START_RADIUS} of the origin has a finite density")


def from_arviz(data: Any) -> tuple[Any, dict[str, Any]]:
    """The draws of the variable q, and the statistics that are one number for each draw."""
    statistics = data.sample_stats.data_vars.items()
    return data.posterior["q"].values, {
        name: variable.values
        for name, variable in statistics
        if variable.ndim == 2 and variable.dtype.kind in "fiub"
    }
