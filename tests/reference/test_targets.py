import mpmath
import numpy as np
import pytest
import sympy
from scipy import stats

from hmc_reference import (
    HMC,
    Banana,
    Expression,
    Functions,
    Funnel,
    Gaussian,
    HalfGaussian,
    Product,
    Shifted,
)
from hmc_reference.arithmetic import FLOAT64, FRACTIONS, MPMATH
from hmc_reference.laws import LAWS

MEAN, COVARIANCE = [2, "-0.5", 1], [[2, "0.6", 0], ["0.6", 1, "-0.3"], [0, "-0.3", "0.5"]]
TRANSFORM = [[1, "0.5", 0], ["-0.2", 2, 0], ["0.3", 0, "0.7"]]
TARGETS = {
    "gaussian": Gaussian(MEAN, COVARIANCE),
    "diagonal": Gaussian(MEAN, [1, 4, "0.1"]),
    "half-gaussian": HalfGaussian(MEAN, COVARIANCE, "nan-gradient"),
    "banana": Banana(3, "0.7"),
    "funnel": Funnel(3, 2),
    "shifted": Shifted(Gaussian(MEAN), 1000),
    **{law: Product(law, MEAN, TRANSFORM) for law in LAWS},
}
every_target = pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
x, y = sympy.symbols("x y")


@every_target
def test_the_gradient_is_the_derivative_and_floats_agree_with_mpmath(target):
    points = target.draw(6, np.random.default_rng(0))
    floats = target.field(FLOAT64)
    potentials, gradients = (function(points.reshape(2, 3, 3)) for function in floats)
    assert (potentials.shape, gradients.shape) == ((2, 3), (2, 3, 3))
    with mpmath.workdps(60):
        potential, gradient = target.field(MPMATH)
        for point, u, g in zip(points, potentials.ravel(), gradients.reshape(6, 3), strict=True):
            q, nudges = MPMATH.array(point), MPMATH.array(np.eye(3) * 2.0**-64)
            slopes = [(potential(q + h) - potential(q - h)) * 2**63 for h in nudges]
            assert abs(gradient(q) - slopes).max() < 1e-33
            precise = [potential(q), *gradient(q)]
            assert [u, *g] == pytest.approx(precise, rel=1e-12)
            assert [floats.potential(point), *floats.gradient(point)] == pytest.approx(precise)


@every_target
def test_exact_draws_have_the_density_exp_minus_u(target):
    """By the change of variables, U(q) - |n|²/2 + log det(dn/dq) is the same at every q."""
    potential, constants = target.field(FLOAT64).potential, []
    for scores in 1.5 * np.random.default_rng(0).standard_normal((30, 3)):
        q, nudges = target.from_normal(scores), 1e-5 * np.eye(3)
        np.testing.assert_allclose(target.to_normal(q), scores, atol=1e-8)
        jacobian = (
            target.from_normal(scores + nudges) - target.from_normal(scores - nudges)
        ) / 2e-5
        constants.append(potential(q) - scores @ scores / 2 - np.linalg.slogdet(jacobian)[1])
    assert np.ptp(constants) < 1e-5


def test_the_gaussian_is_the_one_that_was_asked_for():
    q = np.random.default_rng(0).standard_normal((5, 3))
    law = stats.multivariate_normal(np.array(MEAN, float), np.array(COVARIANCE, float))
    assert np.ptp(TARGETS["gaussian"].field(FLOAT64).potential(q) + law.logpdf(q)) < 1e-12


@pytest.mark.parametrize("wall", ["inf", "nan", "nan-gradient"])
def test_a_wall_affects_only_the_points_of_a_batch_that_are_behind_it(wall):
    potential, gradient = HalfGaussian([1, 0], wall=wall).field(FLOAT64)
    q = np.array([[0.0, 2], [3, 2]])
    np.testing.assert_equal(potential(q), [2.5, np.inf if wall == "inf" else np.nan])
    behind = [np.nan] * 2 if wall == "nan-gradient" else [2, 2]
    np.testing.assert_equal(gradient(q), [[-1, 2], behind])
    np.testing.assert_equal(gradient(q[1]), behind)


def test_the_logistic_gradient_does_not_overflow():
    assert Product("logistic", [0]).field(FLOAT64).gradient(np.array([1e5])) == [1]


@pytest.mark.parametrize(
    "potential",
    [
        x**7 / 3 + x**6 * y + sympy.pi * y**5 + sympy.E * x,
        1 / (x**2 + 1) + (y**2 + 2) ** sympy.Rational(-3, 2) + abs(x) ** sympy.Rational(4, 3),
        abs(x) ** 1.5 + 2**y,
        sympy.sin(x) * sympy.cos(y) + sympy.tan(x / 2) + sympy.atan(y) + sympy.asinh(x * y),
        sympy.log(sympy.cosh(x)) + sympy.sinh(y) * sympy.tanh(x) + sympy.exp(-y),
        sympy.Max(x, y, 0) ** 2 + sympy.Min(x, 1) ** 2,
        sympy.Piecewise((x**2, (x > 0) & (y <= 0)), (y**3, (x < -1) | (y >= 1)), (x * y, True)),
        sympy.Piecewise((sympy.oo, x > 5), (y, sympy.Eq(x, 1)), (x + y, sympy.Ne(y, 0))),
    ],
)
def test_an_expression_evaluates_as_sympy_does_in_every_number_type(potential):
    target = Expression(potential, [x, y])
    points = np.array([[0.75, -0.5], [-1.25, 0.375], [-0.5, 0.25], [1.5, 2]])
    batch = np.column_stack([function(points) for function in target.field(FLOAT64)])
    for point, floats in zip(points, batch, strict=True):
        values = dict(zip(target.symbols, map(sympy.Rational, point), strict=True))
        with mpmath.workdps(60):
            parts = [target.potential, *target.slopes]
            truth = np.array([mpmath.mpf(part.xreplace(values).evalf(60)) for part in parts])
            u, gradient = (function(MPMATH.array(point)) for function in target.field(MPMATH))
            assert abs([u, *gradient] - truth).max() < 1e-55
            assert abs(floats - truth).max() < 1e-13
            hmc = HMC(target, "0.01", 2, digits=60)
            certified = hmc.certify(point, [1, 1], 50)
            assert abs(certified.energy_error - hmc.energy_error(point, [1, 1])) < 1e-50


def test_a_float_in_an_expression_is_exact_before_it_is_differentiated():
    potential, gradient = Expression(0.1 * x**3, [x]).field(FRACTIONS)
    one = FRACTIONS.array([1])
    assert gradient(one)[0] == 3 * potential(one) == 3 * FRACTIONS.number(0.1)


@pytest.mark.parametrize("digits", [None, 40])
def test_python_functions_may_overwrite_their_argument_and_reuse_a_buffer(digits):
    buffer = np.empty(2, dtype=object)

    def gradient(q):
        buffer[:] = q**3
        q[:] = 0
        return buffer

    own = HMC(Functions(2, lambda q: sum(q**4) / 4, gradient), "0.3", 5, digits=digits)
    shipped = HMC(Product("quartic", [0, 0]), "0.3", 5, digits=digits)
    q = ["0.1", 1] if digits else [[[0.1, 1], [1, 2]]]
    difference = own.energy_error(q, q) - shipped.energy_error(q, q)
    assert np.all(abs(difference) < 10.0 ** (3 - (digits or 15)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Gaussian([]), "mean must be a list"),
        (lambda: Gaussian([0], [-1]), "covariance is not positive definite"),
        (lambda: HalfGaussian([0], wall="soft"), "the wall is 'soft'"),
        (lambda: Product("cauchy", [0]), "the law is 'cauchy'"),
        (lambda: Product("huber", [0, 0], [[1, 2], [2, 4]]), "singular"),
        (lambda: Product("huber", [0, 0], [1, 2]), "the transform has shape"),
        (lambda: Banana(1), "two or more dimensions"),
        (lambda: Funnel(2, 0), "scale must be positive"),
        (lambda: Expression("x**2", [x]), "must be a sympy expression"),
        (lambda: Expression(x * y, [x]), "not coordinates"),
        (lambda: Expression(x**2, [x, x]), "different symbols"),
        (lambda: Expression(sympy.zeta(x), [x]).field(FLOAT64), "cannot evaluate zeta"),
        (lambda: Functions(0, sum, sum), "at least 1"),
        (
            lambda: Functions(2, sum, sum).field(FLOAT64).gradient(np.ones(2)),
            r"returned shape \(\)",
        ),
    ],
)
def test_a_bad_target_is_refused_by_name(make, message):
    with pytest.raises(ValueError, match=message):
        make()
