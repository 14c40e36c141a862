"""After tuning, `step_size` is dual averaging's last trial, and not the step in use."""

import sys

import numpy as np
import pymc as pm


def errors(seed):
    """Of `step_size` and `step_size_bar`, against the step of the integrator's last call."""
    with pm.Model():
        pm.Normal("q", shape=5)
        step, used = pm.NUTS(), []
        leapfrog = step.integrator.step

        def recorded(step_size, state):
            used.append(abs(step_size))
            return leapfrog(step_size, state)

        step.integrator.step = recorded
        data = pm.sample(
            20,
            chains=1,
            step=step,
            nuts_sampler="pymc",
            random_seed=seed,
            progressbar=False,
            compute_convergence_checks=False,
        )
    last = data.sample_stats.isel(chain=0, draw=-1)
    return [abs(float(last[name]) / used[-1] - 1) for name in ("step_size", "step_size_bar")]


trial, average = np.transpose([errors(seed) for seed in range(8)])
print(f"PyMC {pm.__version__}, NUTS with the default tuning, {len(trial)} seeds")
print(f"step_size is {trial.min():.1%} to {trial.max():.1%} off the step in use")
print(f"step_size_bar is at most {average.max():.1%} off")
sys.exit(0 if trial.max() > 0.01 and average.max() < 1e-9 else 1)
