"""After a rejection, `HamiltonianMC` reports the proposal's `lp` and `energy` as the draw's."""

import sys

import numpy as np
import pymc as pm

with pm.Model():
    pm.Normal("q", shape=5)
    step, starts = pm.HamiltonianMC(), []
    compute_state = step.integrator.compute_state

    def recorded(q, p):
        starts.append(compute_state(q, p))
        return starts[-1]

    step.integrator.compute_state = recorded
    data = pm.sample(
        500,
        tune=500,
        chains=1,
        step=step,
        random_seed=0,
        progressbar=False,
        compute_convergence_checks=False,
    )

q, statistics = data.posterior["q"].values[0], data.sample_stats
true = -(q**2 + np.log(2 * np.pi)).sum(axis=1) / 2
wrong, accepted = ~np.isclose(statistics["lp"][0], true), statistics["accepted"].values[0]
print(f"PyMC {pm.__version__}: lp is not the draw's log density after")
print(f"{wrong[~accepted].sum()} of {(~accepted).sum()} rejections")
print(f"{wrong[accepted].sum()} of {accepted.sum()} moves")

# After a rejection the chain is at the start of the path, and has the energy that it had there.
start = np.array([float(state.energy) for state in starts[-len(q) :]])
energy, error = statistics["energy"].values[0], statistics["energy_error"].values[0]
proposals = (np.isclose(energy, start + error) & ~np.isclose(energy, start))[~accepted]
print(f"energy is the proposal's after {proposals.sum()} of {len(proposals)} rejections")
names = [name for name in ("accept", "acceptance_rate") if name in statistics]
print(f"the acceptance probability is saved as {' and '.join(names)}")
sys.exit(0 if wrong.any() and proposals.any() else 1)
