"""A plain HMC with every optional function. Copy it, and call your own sampler in its place."""

import numpy as np

claim = "hmc"
mass = "dense"


def integrate(problem, q, p):
    """Φ(q, p), before the flip. The last axis is the dimension, so it serves a batch too."""
    gradient = problem.gradient(q)
    for _ in range(problem.num_steps):
        p = p - gradient * problem.step_size / 2
        q = q + p @ problem.inverse_mass * problem.step_size
        gradient = problem.gradient(q)
        p = p - gradient * problem.step_size / 2
    return q, p


def energy(problem, q, p):
    return problem.potential(q) + (p @ problem.inverse_mass * p).sum(axis=-1) / 2


def propose(problem, q, p):
    end = integrate(problem, q, p)
    error = energy(problem, *end) - energy(problem, q, p)
    return end[0], np.where(np.isfinite(error), np.exp(np.minimum(0, -error)), 0)


def accept_probability(problem, q, p):
    return propose(problem, q, p)[1]


def sample(problem, start, num_draws, rng):
    root, q, draws = np.linalg.cholesky(problem.mass), start, []
    for _ in range(num_draws):
        proposal, alpha = propose(problem, q, rng.standard_normal(q.shape) @ root.T)
        q = np.where((rng.random(q.shape[:-1]) < alpha)[..., None], proposal, q)
        draws.append(q)
    return np.stack(draws, axis=-2)


sample_batch = sample
