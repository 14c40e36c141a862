"""The one test that these scripts use. Nothing in this folder imports the suite."""

import numpy as np


def departs(quantity, values, expected):
    """Whether the mean of independent values is over five standard errors from `expected`."""
    mean, error = np.mean(values), np.std(values, ddof=1) / np.sqrt(len(values))
    print(f"{quantity}: {mean:.3f} ± {error:.3f}, and should be {expected:.3f}")
    return abs(mean - expected) > 5 * error
