import subprocess
import sys
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from scipy import stats

from hmc_reference import HMC, Banana, Funnel, Gaussian, HalfGaussian, Product
from hmc_reference.arithmetic import FRACTIONS, exact
from hmc_reference.leapfrog import integrate

MASS = [[2, "0.6"], ["0.6", "0.8"]]
TARGET = Gaussian([1, "0.1"], [[1, "-0.4"], ["-0.4", 2]])
Q, P = ["0.1", "1/3"], ["-0.7", 1]


@pytest.mark.parametrize("digits", [20, 300])
def test_it_runs_at_its_own_precision_and_leaves_the_callers_alone(digits):
    hmc = HMC(TARGET, "0.3", 7, MASS, digits)
    with mpmath.workprec(10):
        proposal = hmc.propose(Q, P)
        end = hmc.flip(*proposal)
        back = hmc.propose(*proposal)
        assert mpmath.mp.prec == 10
    truth = integrate(hmc.system_in(FRACTIONS), FRACTIONS.array(Q), FRACTIONS.array(P))
    for computed, true in [(end, truth), (back, FRACTIONS.array([Q, P]))]:
        assert abs(FRACTIONS.array(computed) - true).max() < Fraction(100, 10**digits)


@pytest.mark.parametrize("digits", [None, 30])
def test_its_parts_agree_with_each_other(digits):
    hmc, q, p = HMC(TARGET, "0.9", 3, MASS, digits), [0.5, 1], [1, -1]
    path = hmc.path(q, p)
    assert len(path) == 4
    assert np.array_equal([path[0], path[-1]], [(q, p), hmc.integrate(q, p)])
    error = float(hmc.energy(*path[-1]) - hmc.energy(q, p))
    assert error > 0
    assert hmc.energy_error(q, p) == pytest.approx(error)
    assert hmc.accept_probability(q, p) == pytest.approx(np.exp(-error))


@pytest.mark.parametrize("options", [{}, {"jitter": 0.5, "lengths": [1, 2, 5]}])
@pytest.mark.parametrize(
    "target", [TARGET, HalfGaussian([0, 0], wall="nan"), Product("huber", [0, 0]), Banana()]
)
def test_chains_move_and_keep_the_target(target, options):
    rng = np.random.default_rng(0)
    starts = target.draw(10_000, rng)
    ends = HMC(target, 0.8, 2, MASS, None).chain(starts, 4, rng, **options)[-1]
    assert (ends != starts).mean() > 0.5
    scores = target.to_normal(ends)
    assert stats.kstest(scores.ravel(), "norm").pvalue > 1e-4
    np.testing.assert_allclose(np.cov(scores.T), np.eye(2), atol=0.06)


@pytest.mark.parametrize("options", [{"jitter": 0.3}, {"lengths": [1, 3]}])
def test_each_chain_of_a_batch_draws_its_own_step_size_and_length(options):
    """With one ε and L for all, the move would be one linear function of q and p."""
    hmc, starts = HMC(Gaussian([0]), 0.01, 3, digits=None), np.zeros((50, 1))
    moves = hmc.chain(starts, 1, np.random.default_rng(0), **options)[0]
    durations = moves / np.random.default_rng(0).standard_normal((50, 1))
    assert 0.015 < np.ptp(durations) < 0.021


def test_one_seed_gives_one_chain_in_floats_and_in_mpmath():
    rough, fine = (
        HMC(Funnel(), "0.9", 2, MASS, digits).chain(
            [0, 1], 20, np.random.default_rng(0), jitter=0.2, lengths=[1, 2]
        )
        for digits in (None, 40)
    )
    assert 2 < len(np.unique(rough, axis=0)) < 20
    np.testing.assert_allclose(rough, fine.astype(float), atol=1e-9)
    assert exact(fine[-1, 0]).denominator > 2**100


def test_the_library_does_not_import_flint_until_digits_are_certified():
    code = "import sys, hmc_reference; sys.exit('hmc_reference.balls' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: HMC(TARGET, 0, 1), "step size must be positive"),
        (lambda: HMC(TARGET, "nan", 1), "not a finite number"),
        (lambda: HMC(TARGET, 1, 0), "number of steps must be a whole number"),
        (lambda: HMC(TARGET, 1, 2.5), "number of steps must be a whole number"),
        (lambda: HMC(TARGET, 1, True), "number of steps must be a whole number"),
        (lambda: HMC(TARGET, 1, 1, digits=0), "number of digits must be a whole number"),
        (lambda: HMC(TARGET, 1, 1).integrate([0], P), r"shape \(1,\), but the dimension is 2"),
        (lambda: HMC(TARGET, 1, 1).integrate([Q], [P]), r"shape \(1, 2\)"),
        (lambda: HMC(TARGET, 1, 1).transition(Q, P, -0.1), "between 0 and 1"),
        (lambda: HMC(TARGET, 1, 1).chain(Q, -1, None), "number of draws"),
        (lambda: HMC(TARGET, 1, 1).chain(Q, 1, None, jitter=1), "jitter"),
        (lambda: HMC(TARGET, 1, 1).chain(Q, 1, None, lengths=[1.5]), "length must be"),
        (lambda: HMC(TARGET, 1, 1).chain(Q, 1, None, lengths=[]), "empty"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()
