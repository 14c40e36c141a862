"""inference-tools: `HamiltonianChain`."""

from importlib.metadata import version

import numpy as np
from inference.mcmc import HamiltonianChain

versions = {"inference-tools": version("inference-tools")}


def chain_at(problem, start):
    chain = HamiltonianChain(
        posterior=lambda q: -float(problem.potential(q)),
        grad=lambda q: -problem.gradient(q),
        start=start,
        inverse_mass=(problem.inverse_mass + problem.inverse_mass.T) / 2,  # to the last bit
        display_progress=False,
    )
    chain.ES.epsilon, chain.ES.update_interval = problem.step_size, np.inf  # no adaptation
    # The library varies L by a tenth, and has no setting to stop that.
    chain.run_leapfrog = lambda q, p, _: chain.standard_leapfrog(q, p, problem.num_steps)
    return chain


def sample(problem, start, num_draws, rng):
    chain = chain_at(problem, start)
    chain.rng = rng
    for _ in range(num_draws):
        chain.take_step()
    return np.array(chain.theta[1:])


def integrate(problem, q, p):
    return chain_at(problem, q).standard_leapfrog(q, p, problem.num_steps)
