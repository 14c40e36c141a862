"""torchebm: `HamiltonianMonteCarlo`, through the PyTorch bridge."""

from importlib.metadata import version

import torch
from torchebm.core import BaseModel
from torchebm.samplers import HamiltonianMonteCarlo

from hmc_conformance.bridges.torch import potential, seeded

versions = {"torchebm": version("torchebm"), "torch": version("torch")}
mass = "diagonal"


class Energy(BaseModel):
    def __init__(self, problem):
        super().__init__(dtype=torch.float64)
        self.potential = potential(problem)

    def forward(self, x):
        return self.potential(x)


def kernel(problem):
    diagonal = torch.tensor(problem.mass.diagonal())
    return HamiltonianMonteCarlo(
        Energy(problem), problem.step_size, problem.num_steps, diagonal, dtype=torch.float64
    )


def sample_batch(problem, starts, num_draws, rng):
    with seeded(rng):
        draws = kernel(problem).sample(
            torch.tensor(starts), n_steps=num_draws, return_trajectory=True
        )
    return draws.numpy()


def sample(problem, start, num_draws, rng):
    return sample_batch(problem, start[None], num_draws, rng)[0]


def integrate(problem, q, p):
    hmc = kernel(problem)
    end = hmc.integrator.integrate(
        {"x": torch.tensor(q[None]), "p": torch.tensor(p[None])},
        step_size=problem.step_size,
        n_steps=problem.num_steps,
        mass=hmc.mass,
        drift=lambda x, _: -hmc.model.gradient(x),
        safe=True,  # as the sampler calls it
    )
    return end["x"][0].numpy(), end["p"][0].numpy()
