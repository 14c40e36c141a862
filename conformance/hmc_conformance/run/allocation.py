"""How transitions are divided among the problems: by a prior order, and by the evidence so far."""

import numpy as np

from hmc_reference.arithmetic import Floats

# A problem always keeps this fraction of its prior weight, so luck elsewhere cannot starve it.
MINIMUM_ALLOCATION = 0.2
# The rest is divided in proportion to the prior weight times this power of the problem's e-value.
EVIDENCE_POWER = 2
# Beyond this log e-value a problem has nearly all that it can get, and several may share that.
LARGEST_LOG_EVIDENCE = 6


def allocate(priors: Floats, log_evidence: Floats) -> Floats:
    """Fractions that add up to 1. Evidence in a sampler's favour does not lower a weight."""
    weights = priors * np.exp(EVIDENCE_POWER * np.clip(log_evidence, 0, LARGEST_LOG_EVIDENCE))
    by_prior = priors / priors.sum()
    by_evidence = weights / weights.sum()
    return np.asarray(MINIMUM_ALLOCATION * by_prior + (1 - MINIMUM_ALLOCATION) * by_evidence)
