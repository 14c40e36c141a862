"""A rejected proposal is retried until one is accepted, so the chain never stays put."""

import sys

import numpy as np
from inference.mcmc import HamiltonianChain
from z_test import departs

rng = np.random.default_rng(0)
squares, repeats = [], 0
for start in rng.normal(size=(4000, 1)):  # exact starts
    chain = HamiltonianChain(
        lambda q: -float(q @ q) / 2, start, grad=np.negative, epsilon=1.7, simulation_steps=1
    )
    chain.rng, chain.ES.update_interval = rng, np.inf  # no adaptation
    for _ in range(10):
        chain.take_step()
    squares.append(np.mean(np.square(chain.theta[1:])))
    repeats += np.sum(np.diff(chain.theta, axis=0) == 0)

print(f"N(0, 1), ε = 1.7: {repeats} of {10 * len(squares)} draws repeat the one before")
sys.exit(0 if departs("variance", squares, 1) and not repeats else 1)
