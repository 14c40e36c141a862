"""The kicks inside the path are half size, so the energy error does not vanish with ε."""

import sys

import numpy as np
import pyhmc

visited = []


def log_density(q):
    visited.append(q[0])
    return -q @ q / 2, -q


# On U = q²/2, three points in a row of a leapfrog path have q₊ - 2q + q₋ = -ε²q.
pyhmc.hmc(log_density, np.ones(1), n_samples=1, n_steps=10, epsilon=0.1, random_state=0)
before, middle, after = visited[-5:-2]
kick = (after - 2 * middle + before) / (-(0.1**2) * middle)
print(f"N(0, 1): an inner kick is {kick:.6f} of the leapfrog's")

for steps in (10, 100):
    settings = {"n_steps": steps, "epsilon": 2 / steps, "return_diagnostics": True}
    _, diagnostics = pyhmc.hmc(log_density, np.ones(1), random_state=0, **settings)
    print(f"ε = {2 / steps}, L = {steps}: {diagnostics['rej']:.0%} of proposals are rejected")
sys.exit(0 if abs(kick - 0.5) < 1e-9 else 1)
