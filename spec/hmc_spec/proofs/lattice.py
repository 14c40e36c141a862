"""The whole theorem on a finite phase space, in exact fractions.

Positions and momenta are pairs of integers modulo 5. With ε = 2 and integer forces, every kick and
drift lands on the lattice. exp(x) becomes 4^x, which changes only the unit of energy and makes
every probability a fraction. The force is not U's gradient, and the theorem does not need it to be.
"""

from fractions import Fraction
from itertools import pairwise, product
from typing import Any

import numpy as np

from hmc_reference import kernel
from hmc_reference.arithmetic import Arithmetic, Map, Matrix, Scalar, Vector
from hmc_reference.leapfrog import System
from hmc_spec.proofs.registry import proof, require

SIZE = 5
SITES = list(product(range(-2, 3), repeat=2))
WALL = (2, -1)
POSITIONS = [site for site in SITES if site != WALL]
INVERSE_MASS = np.array([[2, 1], [1, 1]], dtype=object)
SCOPE = "5 × 5 lattice with a wall, dense mass, L = 3"


def wrapped(vector: Vector) -> Vector:
    require(all(x == int(x) for x in vector), "the path stays on the lattice")
    return np.array([(int(x) + 2) % SIZE - 2 for x in vector], dtype=object)


def weight(energy: Scalar) -> Fraction:
    """exp(-energy), in the lattice's unit."""
    if energy == np.inf:
        return Fraction(0)
    require(2 * energy == int(2 * energy), "every energy is a multiple of 1/2")
    return Fraction(1, 2) ** int(2 * energy)


class Lattice(Arithmetic):
    def function(self, name: str) -> Map:
        return (lambda x: weight(-x)) if name == "exp" else super().function(name)

    def dot(self, x: Vector, y: Vector) -> Scalar:
        return Fraction(wrapped(x).dot(y))


def potential(q: Vector) -> Scalar:
    x, y = wrapped(q)
    return np.inf if (x, y) == WALL else Fraction(x * x + x * y + abs(y - 1), 2)


def force(q: Vector) -> Vector:
    x, y = wrapped(q)
    return np.array([x * x + y, x * y - 1], dtype=object)


SYSTEM = System(Lattice(), potential, force, lambda p: INVERSE_MASS.dot(wrapped(p)), Fraction(2), 3)


def normalised(weights: list[Fraction]) -> Vector:
    return np.array(weights) / sum(weights)


def outcomes(q: Vector, p: Vector) -> list[tuple[Any, Fraction]]:
    """Where the kernel goes on each of four pieces of the uniform draw's range, and their lengths.

    The pieces are cut at α, and each is tried at its lowest value.
    """
    alpha = kernel.accept_probability(kernel.attempt(SYSTEM, q, p)[1], SYSTEM.arithmetic)
    cuts = sorted({Fraction(0), alpha / 2, alpha, (1 + alpha) / 2, Fraction(1)})
    require(cuts[0] == 0 and cuts[-1] == 1, "α is a probability")
    return [
        (tuple(wrapped(kernel.transition(SYSTEM, q, p, low).position)), high - low)
        for low, high in pairwise(cuts)
    ]


def chain() -> tuple[Vector, Matrix]:
    """π, and the transition matrix P from every position, momentum and piece of the uniform."""
    momenta = np.array(SITES, dtype=object)
    chances = normalised([weight(Fraction(p.dot(INVERSE_MASS).dot(p), 2)) for p in momenta])
    matrix = np.zeros((len(POSITIONS), len(POSITIONS)), dtype=object)
    for row, q in zip(matrix, np.array(POSITIONS, dtype=object), strict=True):
        for p, chance in zip(momenta, chances, strict=True):
            for site, share in outcomes(q, p):
                require(site != WALL, "no move ends in the wall")
                row[POSITIONS.index(site)] += chance * share
    require(all(matrix.sum(axis=1) == 1), "every row of P sums to 1")
    require(all(0 < stay < 1 for stay in np.diag(matrix)), "the chain both moves and stays")
    return normalised([weight(potential(q)) for q in POSITIONS]), matrix


@proof("detailed-balance", SCOPE)
def lattice_balance() -> None:
    """π(a) P(a, b) = π(b) P(b, a) for every pair, with zero residual."""
    target, matrix = chain()
    flow = target[:, None] * matrix
    require((flow == flow.T).all(), "the flows between every pair of positions match")


@proof("stationarity", SCOPE)
def lattice_stationarity() -> None:
    """πP = π, with zero residual."""
    target, matrix = chain()
    require(all(target.dot(matrix) == target), "πP = π")
