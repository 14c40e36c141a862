"""The theorem for any involution, on a plane that is cut into rectangles of unequal area.

q and v are real numbers, and π and g are constant on each rectangle. F maps each rectangle affinely
onto another, with q′ a function of v and v′ a function of q. So α and the flux are constant on a
rectangle too, and one point of each stands for all of it. As on the lattice, exp(x) is 16^x.
"""

from fractions import Fraction
from itertools import accumulate, pairwise, product
from typing import NamedTuple

import numpy as np

from hmc_reference import involutive, kernel
from hmc_reference.arithmetic import Matrix, Scalar, unchanged
from hmc_reference.leapfrog import System
from hmc_spec.proofs.lattice import Powers, weight
from hmc_spec.proofs.registry import proof, require


class Cell(NamedTuple):
    start: Fraction
    width: Fraction

    def point(self, fraction: Fraction) -> Fraction:
        return self.start + fraction * self.width

    def fraction(self, point: Fraction) -> Fraction:
        return (point - self.start) / self.width


def cut(*widths: str) -> list[Cell]:
    edges = accumulate(map(Fraction, widths), initial=Fraction(0))
    return [Cell(start, end - start) for start, end in pairwise(edges)]


POSITIONS = cut("1", "4", "1/2", "2")
AUXILIARIES = cut("2", "1/4", "1", "8", "1/2")
# The last cell of positions is behind a wall.
POTENTIALS = (Fraction(0), Fraction(3, 4), Fraction(-1, 4), np.inf)
# These are the chances of the cells of v. Each cell of q takes them in another order.
CHANCES = [Fraction(1, n) for n in (2, 4, 8, 16, 16)]


def index(cells: list[Cell], point: Fraction) -> int:
    (found,) = (i for i, cell in enumerate(cells) if 0 <= cell.fraction(point) < 1)
    return found


def log(x: Fraction) -> Fraction:
    logarithm = Fraction(x.numerator.bit_length() - x.denominator.bit_length(), 4)
    require(weight(-logarithm) == x, "every logarithm is exact")
    return logarithm


def potential(q: Fraction) -> Scalar:
    return POTENTIALS[index(POSITIONS, q)]


def auxiliary_density(q: Fraction, v: Fraction) -> Fraction:
    k = index(AUXILIARIES, v)
    return CHANCES[(k + index(POSITIONS, q)) % len(CHANCES)] / AUXILIARIES[k].width


def log_auxiliary(system: System, q: Fraction, v: Fraction) -> Fraction:
    return log(auxiliary_density(q, v))


def exchange(system: System, q: Fraction, v: Fraction) -> tuple[Fraction, Fraction]:
    """F. It takes rectangle n to 9n + 2 modulo 20, which done twice gives 81n + 20, or n."""
    i = index(POSITIONS, q)
    k = index(AUXILIARIES, v)
    number = i * len(AUXILIARIES) + k
    new_i, new_k = divmod((9 * number + 2) % 20, len(AUXILIARIES))
    new_q = POSITIONS[new_i].point(AUXILIARIES[k].fraction(v))
    return new_q, AUXILIARIES[new_k].point(POSITIONS[i].fraction(q))


def area(q: Fraction, v: Fraction) -> Fraction:
    return POSITIONS[index(POSITIONS, q)].width * AUXILIARIES[index(AUXILIARIES, v)].width


def log_jacobian(system: System, q: Fraction, v: Fraction) -> Fraction:
    return log(area(*exchange(system, q, v)) / area(q, v))


# The rule reads only the number type and U from the system, since F is no trajectory here.
SYSTEM = System(Powers(), potential, unchanged, unchanged, 1, 1)
EXCHANGE = kernel.Involution(exchange, log_jacobian)


def fluxes(rule: kernel.AcceptRule) -> Matrix:
    """π(q) Σ g(v | q) α / |∂y/∂v| for q and y in every two cells, over the v that join them."""
    flux = np.zeros((len(POSITIONS), len(POSITIONS)), dtype=object)
    for position, auxiliary in product(POSITIONS[:-1], AUXILIARIES):
        q = position.point(Fraction(1, 5))
        v = auxiliary.point(Fraction(1, 3))
        y, alpha = involutive.proposal(SYSTEM, q, v, log_auxiliary, EXCHANGE, rule)
        require(isinstance(alpha, Fraction) and 0 <= alpha <= 1, "α is an exact probability")
        # The slope is measured on F, so that it does not rest on the Jacobian that α was given.
        nearby = auxiliary.point(Fraction(2, 3))
        slope = (exchange(SYSTEM, q, nearby)[0] - y) / (nearby - v)
        density = weight(potential(q)) * auxiliary_density(q, v)
        flux[index(POSITIONS, q), index(POSITIONS, y)] += density * alpha / abs(slope)
    return flux


@proof("detailed-balance", "4 × 5 cells of unequal area, a wall, g that depends on q; both rules")
def involutive_balance() -> None:
    """With auxiliary variables and an involution, flux(q → y) = flux(y → q), with zero residual."""
    for name, rule in kernel.RULES.items():
        flux = fluxes(rule)
        require((flux == flux.T).all(), f"the fluxes between every two cells match under {name}")
        require((flux[:-1, :-1] > 0).all(), f"there is a flux between every two cells under {name}")
