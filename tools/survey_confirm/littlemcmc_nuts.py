"""NUTS adds to the old tree's momentum sum in place, before the checks across the two halves."""

import sys

import littlemcmc
import numpy as np
from z_test import departs

np.random.seed(0)
scales = np.array([1.0, 3.0])
nuts = littlemcmc.NUTS(
    lambda q: (-np.sum((q / scales) ** 2) / 2, -q / scales**2),
    model_ndim=2,
    scaling=np.ones(2),
    step_scale=1.7 * 2**0.25,
    adapt_step_size=False,
)
nuts.stop_tuning()

squares = []
for q in np.random.normal(size=(8000, 2)) * scales:  # exact starts
    path = [q := nuts._astep(q)[0] for _ in range(10)]
    squares.append(np.mean(np.square(path), axis=0))

print("N(0, diag(1, 9)), ε = 1.7")
found = [departs(f"variance of q[{i}]", np.array(squares)[:, i], scales[i] ** 2) for i in (0, 1)]
sys.exit(0 if any(found) else 1)
