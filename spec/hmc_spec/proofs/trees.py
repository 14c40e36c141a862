"""The reference's NUTS on closed leapfrog orbits, in exact fractions.

The target is N(0, I) in seven dimensions, and M⁻¹ is the matrix of a string of seven beads. At
ε = 1 its modes turn by multiples of π/8 a step, so every orbit closes after 16 steps.
"""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from hmc_reference import leapfrog, nuts, uturn
from hmc_reference.arithmetic import Scalar, Vector
from hmc_reference.leapfrog import System
from hmc_spec.proofs.lattice import Powers
from hmc_spec.proofs.registry import proof, require

# Every orbit closes after this many steps.
PERIOD = 16
# A tree doubles at most this many times.
MAX_DEPTH = 3
STARTS = (
    # On this orbit, most rules grow different trees.
    ([0, 0, 0, 0, 0, -2, 0], [1, 4, 4, 7, 6, 3, 3]),
    # This orbit is slow to turn, so its trees meet the depth limit.
    ([0, 0, 2, 0, 0, 0, 0], [5, 9, 12, 13, 12, 9, 5]),
)
WALL = STARTS[1][0]
SCOPE = "two closed orbits of 16 points, one with a wall; 8 rules"


def velocity(p: Vector) -> Vector:
    padded = np.array([0, *p, 0])
    return 2 * p - padded[:-2] - padded[2:]


def potential(q: Vector) -> Scalar:
    return np.inf if list(q) == WALL else q.dot(q) / 2


SYSTEM = System(Powers(), potential, lambda q: q, velocity, Fraction(1), PERIOD)


def weight(point: Any) -> Scalar:
    return SYSTEM.arithmetic.function("exp")(-leapfrog.energy(SYSTEM, *point))


def orbits() -> Iterator[tuple[str, Vector, dict[int, nuts.Orbit]]]:
    """For each closed orbit and rule: the weights, and the sampler's view from each start."""
    for start in STARTS:
        q, p = map(SYSTEM.arithmetic.array, start)
        points = [(q, p), *leapfrog.steps(SYSTEM, q, p)]
        last = points.pop()
        require(np.array_equal(last, (q, p)), "the orbit closes")
        weights = np.array([weight(point) for point in points])
        starts = {i: point for i, point in enumerate(points) if weights[i]}
        for name, rule in uturn.RULES.items():
            views = {i: nuts.LeapfrogOrbit(SYSTEM, *point, rule) for i, point in starts.items()}
            yield name, weights, {**views}


@proof("tree", SCOPE)
def fair_growth() -> None:
    """Each final tree is as likely from one of its points as from any other."""
    for rule, _, views in orbits():
        chances: dict[tuple[int, int], dict[int, Scalar]] = {}
        for start, orbit in views.items():
            for tree, chance in nuts.trees(orbit, MAX_DEPTH).items():
                first = min(block.start for block in tree)
                size = sum(map(len, tree))
                chances.setdefault(((start + first) % PERIOD, size), {})[start] = chance
        for (_, size), by_start in chances.items():
            is_fair = len(by_start) == size and len({*by_start.values()}) == 1
            require(is_fair, f"a tree of {size} points is equally likely from each, under {rule}")
        require(any(size > 1 for _, size in chances), f"trees grow under {rule}")


@proof("selection", f"{SCOPE} × 4 schemes")
def orbit_balance() -> None:
    """exp(-H(a)) P(a, b) = exp(-H(b)) P(b, a) for every two points, with zero residual."""
    for rule, weights, views in orbits():
        for scheme, selection in nuts.SELECTIONS.items():
            flow = np.zeros((PERIOD, PERIOD), dtype=object)
            for start, orbit in views.items():
                for step, chance in nuts.distribution(orbit, selection, MAX_DEPTH).items():
                    require(isinstance(chance, int | Fraction), "every chance is exact")
                    require(chance >= 0, "no chance is negative")
                    flow[start, (start + step) % PERIOD] += weights[start] * chance
            require(all(flow.sum(axis=1) == weights), f"the chances sum to 1 under {scheme}")
            require(flow.trace() < sum(weights), f"the chain moves under {scheme}")
            require((flow == flow.T).all(), f"the flows match under {rule} and {scheme}")
