"""If a value within ±1 has mean 0, then 1 plus or minus that value is an e-value.

Sign symmetry is a special case: any odd function of a value that is symmetric about 0 has mean 0.
"""

import numpy as np

from hmc_reference.arithmetic import Floats


def above_zero(values: Floats) -> Floats:
    """Against a mean of at most 0, for values within ±1, or a rounding error beyond."""
    return np.asarray(np.maximum(1 + values, 0))


def either_sign(values: Floats) -> Floats:
    """Against a mean of 0, for rows of values within ±1."""
    return above_zero(np.vstack([values, -values]))


def sign_symmetry(values: Floats) -> Floats:
    """Against symmetry about 0, for rows of values. It has most power if they are of unit size."""
    return either_sign(np.tanh(values))
