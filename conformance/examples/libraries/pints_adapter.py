"""PINTS: `NoUTurnMCMC`, through its ask-and-tell interface."""

from importlib.metadata import version

import numpy as np
import pints

versions = {"pints": version("pints")}
claim = "nuts"


def sampler_at(problem, start):
    # The library has no setting for the step size or the mass, so it gets a finished adaptation.
    adaptation = pints.DualAveragingAdaption(
        num_warmup_steps=500,
        target_accept_prob=0.8,
        init_epsilon=problem.step_size,
        init_inv_mass_matrix=problem.inverse_mass,
    )
    adaptation._adapting = False
    nuts = pints.NoUTurnMCMC(start)
    nuts._adaptor = adaptation
    return nuts


def sample(problem, start, num_draws, rng):
    nuts = sampler_at(problem, start)
    draws = []
    before = np.random.get_state()  # The library draws from NumPy's global generator.
    np.random.seed(rng.integers(2**32, size=4))
    try:
        while len(draws) < num_draws:
            q = nuts.ask()
            if reply := nuts.tell((-problem.potential(q), -problem.gradient(q))):
                draws.append(reply[0])
    finally:
        np.random.set_state(before)
    return np.array(draws)
