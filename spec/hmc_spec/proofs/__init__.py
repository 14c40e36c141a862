"""Machine-checked proofs. They run the functions of `hmc_reference`, not a copy."""

from hmc_spec.proofs import any_dimension, cells, coordinates, lattice, metropolis, trees
from hmc_spec.proofs.registry import PROOFS, Proof

__all__ = [
    "PROOFS",
    "Proof",
    "any_dimension",
    "cells",
    "coordinates",
    "lattice",
    "metropolis",
    "trees",
]
