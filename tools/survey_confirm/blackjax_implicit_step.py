"""At a large step the implicit solver does not converge, and nothing rejects such a path."""

import sys

import blackjax
import jax
import jax.numpy as jnp
from z_test import departs

CHAINS, DRAWS = 8000, 6

jax.config.update("jax_enable_x64", True)
algorithm = blackjax.rmhmc(lambda q: -q @ q / 2, 1.8, lambda q: 1 + jnp.tanh(q) / 2, 2)


def chain(key):
    keys = jax.random.split(key, DRAWS + 1)
    state = algorithm.init(jax.random.normal(keys[0], (1,)))  # exact
    return jax.lax.scan(lambda it, key: (algorithm.step(key, it)[0], None), state, keys[1:])[0]


ends = jax.jit(jax.vmap(chain))(jax.random.split(jax.random.key(0), CHAINS)).position
print("Standard normal, with the metric 1 + tanh(q)/2, ε = 1.8 and L = 2")
sys.exit(0 if departs("variance", ends**2, 1) else 1)
