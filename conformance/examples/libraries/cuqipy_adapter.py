"""CUQIpy: `NUTS` with its default warm-up, which tunes only the step size.

CUQIpy needs an older NumPy than the suite does, so `clients/serve.py` runs this file in an
environment of its own.
"""

from importlib.metadata import version

import cuqi
import numpy as np

versions = {"cuqipy": version("cuqipy")}
claim, mass = "nuts", "identity"


def sample_adapted(problem, num_warmup, num_draws, rng):
    target = cuqi.distribution.UserDefinedDistribution(
        dim=problem.dimension,
        logpdf_func=lambda q: -problem.potential(q),
        gradient_func=lambda q: -problem.gradient(q),
    )
    np.random.seed(rng.integers(2**32, size=4))  # The library draws from NumPy's global generator.
    nuts = cuqi.sampler.NUTS(target).warmup(num_warmup).sample(num_draws)
    return nuts.get_samples().samples.T[None, num_warmup:]
