"""littlemcmc: `HamiltonianMC` and `NUTS`."""

from functools import partial
from importlib.metadata import version
from types import SimpleNamespace

import littlemcmc
import numpy as np


def stepper(nuts, problem):
    # L is random up to path_length / ε, so a huge path leaves it at max_steps.
    static = partial(littlemcmc.HamiltonianMC, path_length=1e15, max_steps=problem.num_steps)
    step = (littlemcmc.NUTS if nuts else static)(
        lambda q: (-problem.potential(q), -problem.gradient(q)),
        problem.dimension,
        potential=littlemcmc.QuadPotentialFull(problem.inverse_mass, dtype="float64"),
        step_scale=problem.step_size * problem.dimension**0.25,
        adapt_step_size=False,
    )
    step.stop_tuning()
    return step


def sample(nuts, problem, start, num_draws, rng):
    step, draws = stepper(nuts, problem), [start]
    before = np.random.get_state()  # the library draws from NumPy's global generator
    np.random.seed(rng.integers(2**32, size=4))
    try:
        for _ in range(num_draws):
            draws.append(step._astep(draws[-1])[0])
    finally:
        np.random.set_state(before)
    return np.array(draws[1:])


def integrate(problem, q, p):
    step = stepper(False, problem)
    state = step.integrator.compute_state(q, p)
    for _ in range(problem.num_steps):
        state = step.integrator.step(step.step_size, state)
    return state.q, state.p


def adapter_for(claim, dtype):
    return SimpleNamespace(
        versions={"littlemcmc": version("littlemcmc")},
        sample=partial(sample, claim == "nuts"),
        integrate=integrate,
    )
