"""When NUTS joins two trees, it overwrites an end momentum and the momentum sum before the checks
across the two halves read them. So whether a trajectory stops depends on the direction in which it
was built, and detailed balance needs that it does not."""

import sys

import numpy as np
from pints._mcmc._nuts import NutsState, leapfrog

scales, identity = np.array([1.0, 3.0]), np.ones(2)


def leaves(q, p, count, step_size):
    """The states of a trajectory, from the library's own leapfrog."""
    gradient = -q / scales**2
    for _ in range(count):
        yield NutsState(q, p, 0.0, gradient, 0.0, 1, 1.0, 1, False, identity)
        step = leapfrog(q, 0.0, gradient, p, step_size, identity)
        position = next(step)
        try:
            step.send((0.0, -position / scales**2))
        except StopIteration as end:
            _, gradient, q, p = end.value


def stops(q, p, direction):
    """Whether a tree of four states stops, if it is built from one end in this direction."""
    first, second, third, fourth = [*leaves(q, p, 4, step_size=1.0)][::direction]
    first.update(second, direction, root=False)
    third.update(fourth, direction, root=False)
    first.update(third, direction, root=False)
    return first.s == 0


np.random.seed(0)
starts = [(np.random.normal(size=2) * scales, np.random.normal(size=2)) for _ in range(2000)]
disagreements = sum(stops(q, p, 1) != stops(q, p, -1) for q, p in starts)
print(f"N(0, diag(1, 9)), ε = 1: {len(starts)} trajectories of four states")
print(f"{disagreements} stop when built in one direction, and go on when built in the other")
sys.exit(0 if disagreements else 1)
