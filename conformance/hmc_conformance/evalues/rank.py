"""The rank among replicates, which is a Monte Carlo test.

If an observation is exchangeable with its replicates, then for any positive weight that treats them
all alike, the observation's weight over the group's mean weight has mean 1.
"""

import numpy as np

from hmc_conformance.numerics import Flags
from hmc_reference.arithmetic import Floats


def among_replicates(weights: Floats, eligible: Flags | None = None) -> Floats:
    """`weights` is (..., group, observations), and the observed one is first in its group.

    With `eligible`, which must also treat them all alike, only those are compared. An observation
    that is not among them gives 1.
    """
    if eligible is None or eligible.all():
        return np.asarray(weights[..., 0, :] / weights.mean(axis=-2))
    shares = (eligible / np.maximum(eligible.sum(axis=0), 1)).astype(weights.dtype)
    means = np.einsum("...gt,gt->...t", weights, shares)
    ratios: Floats = np.ones_like(means)
    np.divide(weights[..., 0, :], means, out=ratios, where=eligible[0])
    return ratios


def either_way(weights: Floats, eligible: Flags | None = None) -> Floats:
    """By those weights, and then by their reciprocals."""
    return np.concatenate([among_replicates(each, eligible) for each in (weights, 1 / weights)])
