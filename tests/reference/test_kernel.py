import math

import mpmath
import numpy as np
import pytest

from hmc_reference import HMC, Gaussian, HalfGaussian, Product, kernel
from hmc_reference.arithmetic import FLOAT64, MPMATH

both_number_types = pytest.mark.parametrize("digits", [None, 30])


@pytest.mark.parametrize(("arithmetic", "number"), [(FLOAT64, float), (MPMATH, mpmath.mpf)])
@pytest.mark.parametrize(
    ("error", "alpha"),
    [
        (-3, 1),
        (-0.5, 1),
        (0, 1),
        (0.5, math.exp(-0.5)),
        (math.inf, 0),
        (-math.inf, 0),
        (math.nan, 0),
    ],
)
def test_the_accept_probability(arithmetic, number, error, alpha):
    assert kernel.accept_probability(number(error), arithmetic) == pytest.approx(alpha)


@both_number_types
def test_the_decision_is_strict_and_a_rejection_repeats_the_state(digits):
    hmc, q, p = HMC(Gaussian([0]), "1.5", 1, digits=digits), ["0.25"], [1]
    alpha = hmc.accept_probability(q, p)
    moved, stayed = hmc.transition(q, p, alpha * 0.999999), hmc.transition(q, p, alpha)
    assert (moved.accepted, stayed.accepted) == (True, False)
    assert (moved.position.tolist(), stayed.position.tolist()) == ([47 / 32], [0.25])
    assert moved.proposal == stayed.proposal == [47 / 32]
    assert moved.energy_error == 1.5**2 * ((47 / 32) ** 2 - 0.25**2) / 8  # ε²(q′² - q²)/8


@both_number_types
@pytest.mark.parametrize("wall", ["inf", "nan", "nan-gradient"])
def test_a_wall_rejects_even_a_uniform_of_zero_and_is_no_place_to_start(digits, wall):
    hmc = HMC(HalfGaussian([0], wall=wall), "0.5", 2, digits=digits)
    outcome = hmc.transition(["-0.25"], [2], 0)
    assert (outcome.accepted, outcome.position[0]) == (False, -0.25)
    with pytest.raises(ValueError, match=r"^the energy at the start is not finite$"):
        hmc.transition([1], [2], 0)


@both_number_types
@pytest.mark.parametrize(("wall", "accepted"), [("inf", True), ("nan-gradient", False)])
def test_a_path_comes_back_from_a_wall_unless_its_gradient_is_lost(digits, wall, accepted):
    hmc = HMC(HalfGaussian([0], wall=wall), 1, 6, digits=digits)
    assert hmc.transition([-1], [1], 0.5).accepted == accepted


@both_number_types
def test_a_diverging_path_is_rejected(digits):
    hmc = HMC(Product("quartic", [0]), "0.5", 100, digits=digits)
    assert not hmc.transition([10], [0], 0).accepted


def test_each_chain_of_a_batch_gets_its_own_decision():
    hmc, rng = HMC(Gaussian([0, 1, 2]), 1.8, 1, digits=None), np.random.default_rng(0)
    q, p, uniform = *rng.standard_normal((2, 3, 3, 3)), rng.random((3, 3))
    batch = hmc.transition(q, p, uniform)
    assert 0 < batch.accepted.mean() < 1
    for i in np.ndindex(3, 3):
        np.testing.assert_allclose(batch.position[i], hmc.transition(q[i], p[i], uniform[i])[0])


def test_one_bad_start_in_a_batch_is_an_error():
    with pytest.raises(ValueError, match="start is not finite"):
        HMC(HalfGaussian([0]), 1, 1, digits=None).energy_error([[-1], [1]], [[0], [0]])


def test_a_tiny_accept_probability_keeps_its_digits_in_mpmath():
    assert mpmath.log(kernel.accept_probability(mpmath.mpf(5000), MPMATH)) == -5000
