"""Machine-checked proofs. They run `hmc_reference.leapfrog` and `.kernel`, not a copy."""

from hmc_spec.proofs import any_dimension, coordinates, lattice, metropolis
from hmc_spec.proofs.registry import PROOFS, Proof

__all__ = ["PROOFS", "Proof", "any_dimension", "coordinates", "lattice", "metropolis"]
