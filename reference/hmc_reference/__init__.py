"""Hamiltonian Monte Carlo, written once and run in any number type."""

from hmc_reference.delayed_rejection import DelayedRejectionHMC
from hmc_reference.hmc import HMC, NUTS
from hmc_reference.targets import (
    Banana,
    BoxedGaussian,
    Expression,
    Functions,
    Funnel,
    Gaussian,
    HalfGaussian,
    Product,
    Shifted,
    Target,
)

__all__ = [
    "HMC",
    "NUTS",
    "Banana",
    "BoxedGaussian",
    "DelayedRejectionHMC",
    "Expression",
    "Functions",
    "Funnel",
    "Gaussian",
    "HalfGaussian",
    "Product",
    "Shifted",
    "Target",
]
