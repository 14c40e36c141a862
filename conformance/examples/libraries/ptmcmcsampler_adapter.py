"""PTMCMCSampler: its HMC jump, and as `:mala` its MALA jump, each as the only proposal."""

from functools import partial
from importlib.metadata import version
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
from PTMCMCSampler.nutsjump import HMCJump, MALAJump
from PTMCMCSampler.PTMCMCSampler import PTSampler

versions = {"ptmcmcsampler": version("ptmcmcsampler")}
budget = 20_000  # Each call writes files, so the default would take minutes.
NO_OTHER_JUMPS = {"SCAMweight": 0, "AMweight": 0, "DEweight": 0}


def posterior(problem):
    """The log likelihood and a flat log prior, each with its gradient."""
    return lambda q: (-problem.potential(q), -problem.gradient(q)), lambda q: (0.0, 0.0)


def hmc_jump(problem):
    return HMCJump(
        *posterior(problem),
        problem.inverse_mass,
        stepsize=problem.step_size,
        nminsteps=problem.num_steps,
        nmaxsteps=problem.num_steps + 1,  # This bound is exclusive.
    )


def mala_jump(problem):
    """It moves one coordinate at a time, with a step size that only the dimension sets."""
    return MALAJump(*posterior(problem), problem.inverse_mass)


def sample_with(jump, problem, start, num_draws, rng):
    before = np.random.get_state()  # The jumps draw from NumPy's global generator.
    np.random.seed(rng.integers(2**32, size=4))
    try:
        with TemporaryDirectory() as folder:
            sampler = PTSampler(
                problem.dimension,
                logl=lambda q: -problem.potential(q),
                logp=lambda q: 0.0,
                cov=problem.inverse_mass.copy(),
                outDir=folder,
                verbose=False,
                seed=rng.integers(2**63),
            )
            sampler.addProposalToCycle(jump(problem), 1)
            # Adaptation starts only after `burn` and `covUpdate` iterations, so it never does.
            sampler.sample(
                start, num_draws, thin=1, burn=num_draws, covUpdate=num_draws, **NO_OTHER_JUMPS
            )
    finally:
        np.random.set_state(before)
    return sampler._chain[1:]


sample = partial(sample_with, hmc_jump)
# The jumps apply their Cholesky factor transposed, so a dense mass would not be the problem's.
mass = "diagonal"
mala = SimpleNamespace(
    versions=versions, budget=budget, claim="reversible", sample=partial(sample_with, mala_jump)
)
