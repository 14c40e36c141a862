"""The MALA jump's Hastings correction leaves out the proposal's variance, so it is wrong
unless that is 1. The library itself warns that this jump does not work properly yet."""

import io
import sys
from contextlib import redirect_stdout
from tempfile import TemporaryDirectory

import numpy as np
from z_test import departs

# The library prints notices whatever `verbose` is.
with redirect_stdout(io.StringIO()), TemporaryDirectory() as folder:
    from PTMCMCSampler.PTMCMCSampler import PTSampler

    np.random.seed(0)
    sampler = PTSampler(
        ndim=1,
        logl=lambda q: -q @ q / 2,
        logp=lambda q: 0.0,
        cov=np.eye(1),
        logl_grad=lambda q: (-q @ q / 2, -q),
        logp_grad=lambda q: (0.0, np.zeros(1)),
        outDir=folder,
        seed=0,
    )
    others = {f"{jump}weight": 0 for jump in ("SCAM", "AM", "DE", "NUTS", "HMC")}
    sampler.sample(np.zeros(1), 20_000, thin=1, **others)

# The batches are far longer than the autocorrelation time, so their means are nearly independent.
batches = np.square(sampler._chain[1:]).reshape(20, -1).mean(axis=1)
print("N(0, 1), the MALA jump alone, with its defaults")
sys.exit(0 if departs("variance", batches, 1) else 1)
