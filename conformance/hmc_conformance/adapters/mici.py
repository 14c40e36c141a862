"""mici: `StaticMetropolisHMC` and `DynamicMultinomialHMC`."""

from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from hmc_conformance.adapters._library import importing, installed, require_float64

with importing("mici"):
    from mici.integrators import LeapfrogIntegrator
    from mici.samplers import DynamicMultinomialHMC, StaticMetropolisHMC
    from mici.states import ChainState
    from mici.systems import EuclideanMetricSystem


@lru_cache
def leapfrog(problem: Any) -> Any:
    system = EuclideanMetricSystem(
        problem.potential, grad_neg_log_dens=problem.gradient, metric=problem.mass.copy()
    )
    return LeapfrogIntegrator(system, problem.step_size)


def transitions(nuts: bool, problem: Any, rng: np.random.Generator) -> Any:
    common = leapfrog(problem).system, leapfrog(problem), rng
    if nuts:
        return DynamicMultinomialHMC(*common).transitions
    return StaticMetropolisHMC(*common, problem.num_steps).transitions


def sample(nuts: bool, problem: Any, start: Any, num_draws: int, rng: np.random.Generator) -> Any:
    state, draws = ChainState(pos=start, mom=None, dir=1), np.empty((num_draws, len(start)))
    parts = transitions(nuts, problem, rng).values()
    for draw in draws:
        for part in parts:  # the momentum draw, then the trajectory
            state, _ = part.sample(state, rng)
        draw[:] = state.pos
    return draws


def integrate(problem: Any, q: Any, p: Any) -> tuple[Any, Any]:
    state = ChainState(pos=q, mom=p, dir=1)
    for _ in range(problem.num_steps):
        state = leapfrog(problem).step(state)
    return state.pos, state.mom


def accept_probability(problem: Any, q: Any, p: Any) -> Any:
    rng = np.random.default_rng(0)  # α does not depend on it
    trajectory = transitions(False, problem, rng)["integration_transition"]
    _, statistics = trajectory.sample(ChainState(pos=q, mom=p, dir=1), rng)
    return statistics["accept_stat"]


def adapter_for(claim: str | None, dtype: str | None) -> SimpleNamespace:
    require_float64("mici", dtype)
    nuts = claim == "nuts"
    return SimpleNamespace(
        versions=installed("mici"),
        sample=partial(sample, nuts),
        integrate=integrate,
        accept_probability=None if nuts else accept_probability,
    )
