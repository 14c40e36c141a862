"""TensorFlow Probability on JAX: its preconditioned HMC and NUTS, through the JAX bridge."""

from functools import partial
from types import SimpleNamespace

import jax
from tensorflow_probability.substrates import jax as tfp

from hmc_conformance.bridges.jax import sampler


def kernel(nuts, problem, start):
    root = jax.numpy.linalg.cholesky(problem.mass)
    common = {
        "target_log_prob_fn": problem.log_density,
        "step_size": jax.numpy.asarray(problem.step_size, start.dtype),
        "momentum_distribution": tfp.distributions.MultivariateNormalTriL(scale_tril=root),
    }
    if nuts:
        method = tfp.experimental.mcmc.PreconditionedNoUTurnSampler(**common)
    else:
        method = tfp.experimental.mcmc.PreconditionedHamiltonianMonteCarlo(
            num_leapfrog_steps=problem.num_steps, **common
        )

    def step(state, key):
        position, results = method.one_step(*state, seed=key)
        return (position, results), position

    return (start, method.bootstrap_results(start)), step


def adapter_for(claim, dtype):
    sample = sampler(partial(kernel, claim == "nuts"), dtype)
    versions = {"tensorflow-probability": tfp.__version__, "jax": jax.__version__}
    return SimpleNamespace(versions=versions, sample=sample, sample_batch=sample)
