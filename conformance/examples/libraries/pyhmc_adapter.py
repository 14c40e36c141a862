"""pyhmc: its one function, which has no mass matrix."""

from importlib.metadata import version

import numpy as np
import pyhmc

versions = {"pyhmc": version("pyhmc")}
mass = "identity"


def sample(problem, start, num_draws, rng):
    return pyhmc.hmc(
        lambda q: (-problem.potential(q), -problem.gradient(q)),
        start,
        n_samples=num_draws,
        n_steps=problem.num_steps,
        epsilon=problem.step_size,
        random_state=np.random.RandomState(rng.bit_generator),
    )
