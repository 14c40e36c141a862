from fractions import Fraction

import numpy as np
import pytest

from hmc_reference import HMC, Banana, Gaussian, Product, leapfrog
from hmc_reference.arithmetic import FRACTIONS

MASS = [[2, "0.6"], ["0.6", "0.8"]]


def exactly(target, step_size, num_steps, mass=None):
    return HMC(target, step_size, num_steps, mass).system_in(FRACTIONS)


def vector(*values):
    return FRACTIONS.array(values)


def test_one_step_worked_on_paper():
    # p½ = 2 - 1/4 = 7/4, q′ = 1 + (1/2)(7/4)/2 = 23/16, p′ = 7/4 - 23/64.
    system = exactly(Gaussian([0]), "0.5", 1, [2])
    q, p = leapfrog.integrate(system, vector(1), vector(2))
    assert (q[0], p[0]) == (Fraction(23, 16), Fraction(89, 64))
    assert leapfrog.energy(system, vector(1), vector(2)) == Fraction(3, 2)


@pytest.mark.parametrize(("num_steps", "sign"), [(3, -1), (6, 1)])
def test_unit_steps_on_a_unit_gaussian_have_period_six(num_steps, sign):
    q, p = leapfrog.integrate(exactly(Gaussian([0]), 1, num_steps), vector("0.3"), vector("0.7"))
    assert (q[0], p[0]) == (sign * Fraction(3, 10), sign * Fraction(7, 10))


def test_a_gaussian_path_conserves_its_shadow_energy_exactly():
    path = leapfrog.steps(exactly(Gaussian([0]), "0.7", 20), vector(1), vector(2))
    factor = 1 - Fraction(7, 10) ** 2 / 4
    assert [p[0] ** 2 + factor * q[0] ** 2 for q, p in path] == [4 + factor] * 20


@pytest.mark.parametrize(
    "target", [Banana(), *(Product(law, [1, 0], MASS) for law in ("quartic", "huber"))]
)
def test_proposing_twice_returns_to_the_start_exactly(target):
    system, start = exactly(target, "0.3", 4, MASS), (vector("0.5", -1), vector(1, "1/3"))
    there = leapfrog.propose(system, *start)
    assert (np.array(there) != start).all()
    assert (np.array(leapfrog.propose(system, *there)) == start).all()


def test_a_path_costs_one_gradient_a_step_and_leaves_its_arguments_alone():
    visited, q, p = [], np.array([1.0]), np.array([2.0])
    system = leapfrog.System(FRACTIONS, None, lambda x: visited.append(x) or x, lambda x: x, 0.1, 5)
    path = list(leapfrog.steps(system, q, p))
    assert visited == [q, *(point[0] for point in path)]
    assert (len(path), q[0], p[0]) == (5, 1, 2)
