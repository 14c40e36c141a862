"""A NaN position or momentum becomes 0 in mid-path, and the end of that path can be accepted."""

import sys

import torch
from torchebm.core import BaseModel
from torchebm.samplers import HamiltonianMonteCarlo
from z_test import departs


class Semicircle(BaseModel):
    def forward(self, x):
        return -torch.log(torch.sqrt(1 - x[:, 0] ** 2))  # U and ∇U are NaN outside (-1, 1)


torch.manual_seed(0)
starts = 2 * torch.distributions.Beta(1.5, 1.5).sample((20_000, 1)).double() - 1  # exact
hmc = HamiltonianMonteCarlo(Semicircle(dtype=torch.float64), 0.2, 10, dtype=torch.float64)
ends = hmc.sample(starts, n_steps=20)

print("Semicircle law, ε = 0.2, L = 10")
sys.exit(0 if departs("variance", ends.numpy() ** 2, 1 / 4) else 1)
