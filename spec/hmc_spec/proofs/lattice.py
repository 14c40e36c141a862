"""The whole theorem on a finite phase space, in exact fractions.

Positions and momenta are pairs of integers modulo 5. With ε = 2 and integer forces, every kick and
drift lands on the lattice. exp(x) becomes 16^x, which changes only the unit of energy and makes
every probability a fraction. The force is not U's gradient, and the theorem does not need it to be.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np

from hmc_reference import kernel, leapfrog
from hmc_reference.arithmetic import Arithmetic, Map, Matrix, Scalar, Vector
from hmc_reference.leapfrog import System
from hmc_spec.proofs.registry import proof, require
from hmc_spec.proofs.symbols import Uniform

# Each coordinate takes this many values.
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
    """exp(-energy), in a unit of energy that makes it a fraction."""
    if energy == np.inf:
        return Fraction(0)
    require(4 * energy == int(4 * energy), "every energy is a multiple of 1/4")
    return Fraction(1, 2) ** int(4 * energy)


class Powers(Arithmetic):
    def function(self, name: str) -> Map:
        return (lambda x: weight(-x)) if name == "exp" else super().function(name)


class Lattice(Powers):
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


def outcomes(step: Callable[..., Any], q: Vector, p: Vector) -> Iterator[tuple[Any, Fraction]]:
    """What `step` gives for every u below its threshold and for every other u, and the chances."""
    for is_below in (True, False):
        uniform = Uniform(is_below)
        outcome = step(SYSTEM, q, p, uniform)
        require(0 <= uniform.threshold <= 1, "u is compared with a probability")
        share = uniform.threshold if is_below else 1 - uniform.threshold
        if share:
            yield outcome, share


def chain() -> tuple[Vector, Matrix]:
    """π, and the transition matrix P from every position, momentum and uniform number."""
    momenta = np.array(SITES, dtype=object)
    chances = normalised([weight(Fraction(p.dot(INVERSE_MASS).dot(p), 2)) for p in momenta])
    matrix = np.zeros((len(POSITIONS), len(POSITIONS)), dtype=object)
    for row, q in zip(matrix, np.array(POSITIONS, dtype=object), strict=True):
        for p, chance in zip(momenta, chances, strict=True):
            for outcome, share in outcomes(kernel.transition, q, p):
                site = tuple(wrapped(outcome.position))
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


@proof("stationarity", SCOPE)
def lattice_flip() -> None:
    """With the momentum kept, a move goes to Φ(z), a stay goes to R(z), and exp(-H) is kept."""
    before: dict[Any, Scalar] = {}
    after: dict[Any, Scalar] = defaultdict(int)
    for q, p in np.array(list(product(POSITIONS, SITES)), dtype=object):
        before[*q, *p] = density = weight(leapfrog.energy(SYSTEM, q, p))
        for point, share in outcomes(kernel.move, q, p):
            after[*wrapped(point[0]), *wrapped(point[1])] += density * share
        moved, stayed = (kernel.move(SYSTEM, q, p, Uniform(below)) for below in (True, False))
        require(np.array_equal(moved, leapfrog.integrate(SYSTEM, q, p)), "a move goes to Φ(z)")
        require(np.array_equal(stayed, (q, -p)), "a stay goes to R(z)")
    require(before == after, "exp(-H) is kept")
