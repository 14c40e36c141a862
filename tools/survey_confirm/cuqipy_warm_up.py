"""By default, warm-up updates the step size only ten times, too few for dual averaging to settle.
At some seeds the step ends so large that the chain seldom moves."""

import sys

import cuqi
import numpy as np

target = cuqi.distribution.UserDefinedDistribution(
    dim=4, logpdf_func=lambda q: -q @ q / 2, gradient_func=np.negative
)


def share_of_moves(seed, **options):
    np.random.seed(seed)
    nuts = cuqi.sampler.NUTS(target).warmup(1000, **options).sample(200)
    draws = nuts.get_samples().samples.T[1000:]
    return np.diff(draws, axis=0).any(axis=1).mean()


default = [share_of_moves(seed) for seed in range(16)]
tuned = [share_of_moves(seed, tune_freq=0.001) for seed in range(16)]
print("N(0, I) in 4 dimensions, a warm-up of 1,000, 16 seeds")
for title, shares in (("by default", default), ("tuned at every iteration", tuned)):
    stuck = np.count_nonzero(np.less(shares, 0.3))
    print(f"{title}: {min(shares):.0%} to {max(shares):.0%} of the draws are moves")
    print(f"  {stuck} of the seeds end below 30%")
sys.exit(0 if min(default) < 0.3 < min(tuned) else 1)
