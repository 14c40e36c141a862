"""Bounded features of a state, from the cosine basis.

If z is N(0, 1), then cos(kπΦ(z)) has mean 0 for each k ≥ 1, and together they can show any other
law. The first follows a shift, the second a stretch, and the later ones finer shapes.
"""

import numpy as np
from scipy import special

from hmc_reference.arithmetic import Floats


def cosine_basis(scores: Floats, count: int) -> Floats:
    """For k = 1, ..., count, along a new first axis."""
    found = np.empty((count + 1, *scores.shape))
    found[0] = 1
    found[1] = np.cos(np.pi * special.ndtr(scores))
    # This is Chebyshev's recurrence.
    for k in range(2, count + 1):
        found[k] = 2 * found[1] * found[k - 1] - found[k - 2]
    return found[1:]
