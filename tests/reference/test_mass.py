import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest

from hmc_reference.arithmetic import FLOAT64, FRACTIONS, MPMATH, exact_array
from hmc_reference.mass import PositiveDefinite, multiplier

DENSE = [[4, 1, "0.5"], [1, 3, -1], ["0.5", -1, 2]]
KINDS = {
    "identity": (None, np.eye(3)),
    "diagonal": ([1, "0.25", 3], np.diag([1, 0.25, 3])),
    "uniform": ([2, 2, 2], 2 * np.eye(3)),
    "diagonal in full": (np.diag([1, 0.25, 3]), np.diag([1, 0.25, 3])),
    "mpmath": (mpmath.diag([1, 0.25, 3]), np.diag([1, 0.25, 3])),
    "dense": (DENSE, np.array(DENSE, dtype=float)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_solver_inverts_the_matrix_exactly(kind):
    given, matrix = KINDS[kind]
    mass, x = PositiveDefinite(given, 3), FRACTIONS.array(["1/3", -2, 5])
    assert (mass.matrix == matrix).all()
    assert mass.entries.ndim == (2 if kind == "dense" else 1)
    assert (FRACTIONS.array(matrix) @ mass.solver(FRACTIONS)(x) == x).all()


@pytest.mark.parametrize("kind", KINDS)
def test_the_root_turns_unit_covariance_into_the_mass(kind):
    given, matrix = KINDS[kind]
    columns = PositiveDefinite(given, 3).root(FLOAT64)(np.eye(3))
    np.testing.assert_allclose(columns.T @ columns, matrix, atol=1e-14)
    with mpmath.workdps(60):
        root = PositiveDefinite(given, 3).root(MPMATH)
        columns = np.array([root(row) for row in MPMATH.array(np.eye(3))])
        assert abs(columns.T @ columns - matrix).max() < 1e-58


@pytest.mark.parametrize(
    "matrix", [np.eye(2), 2 * np.eye(2), np.diag([1, -3]), [[1, 2], [0, 1]], [[0, 1], [1, 0]]]
)
def test_a_multiplier_is_the_matrix_product(matrix):
    x = FRACTIONS.array(["1/3", 5])
    assert (multiplier(exact_array(matrix), FRACTIONS)(x) == FRACTIONS.array(matrix) @ x).all()


def test_the_identity_costs_nothing():
    x = np.ones(2)
    assert PositiveDefinite(np.eye(2), 2).solver(FLOAT64)(x) is x
    assert multiplier(np.eye(2), FLOAT64)(x) is x


@pytest.mark.parametrize("scale", [1e-100, 1e-6, 1, 1e6, 1e100])
def test_asymmetry_is_judged_against_the_diagonal_and_averaged_away(scale):
    def skewed(by):
        return np.array([[4, 1 + by], [1 - by, 25]]) * scale

    mass = PositiveDefinite(skewed(4e-9), 2)
    assert mass.matrix[0, 1] == mass.matrix[1, 0] == pytest.approx(scale, rel=1e-15, abs=0)
    with pytest.raises(ValueError, match="not symmetric"):
        PositiveDefinite(skewed(6e-9), 2)


@pytest.mark.parametrize("scale", [Fraction(1, 2**60), 1, 2**60])
def test_a_pivot_must_stand_clear_of_rounding_error(scale):
    def with_pivot(roundings):
        return np.array([[1, 1], [1, 1 + Fraction(roundings, 2**52)]]) * scale

    assert PositiveDefinite(with_pivot(9), 2).entries[0, 1] == scale
    with pytest.raises(ValueError, match="not positive definite"):
        PositiveDefinite(with_pivot(7), 2)


def test_a_pivot_of_exactly_the_rounding_error_is_refused():
    """At d = 16 that is 2⁻⁴⁶, and here every number in the factorisation is exact."""
    matrix, rest = np.eye(16), 2**46 - 1
    for i in range(15):
        matrix[i, 15] = matrix[15, i] = math.isqrt(rest) / 2**23
        rest -= math.isqrt(rest) ** 2
    assert np.linalg.cholesky(matrix)[15, 15] == 2**-23
    with pytest.raises(ValueError, match="not positive definite"):
        PositiveDefinite(matrix, 16)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, 0], "the mass is not positive definite"),
        ([1, -1], "the mass is not positive definite"),
        ([[1, 2], [2, 1]], "the mass is not positive definite"),
        ([[0, 1], [1, 0]], "the mass is not positive definite"),
        ([["0.1", "0.3"], ["0.3", "0.9"]], "the mass is not positive definite"),
        ([[1, "0.5"], [0, 1]], "the mass is not symmetric"),
        ([1, 1, 1], r"the mass has shape \(3,\), but the dimension is 2"),
        (2, r"the mass has shape \(\), but the dimension is 2"),
        ([1, np.nan], "nan is not a finite number"),
        (np.array([1, np.inf]), "inf is not a finite number"),
        ([1, "1e400"], "a number is too large for float64"),
    ],
)
def test_a_bad_mass_is_refused_by_name(values, message):
    with pytest.raises(ValueError, match=f"^{message}$"):
        PositiveDefinite(values, 2)


def test_the_callers_array_is_not_shared():
    given = np.array([[2.0, 1], [1, 2]])
    mass = PositiveDefinite(given, 2)
    given[0, 0] = mass.matrix[1, 1] = 9
    assert mass.entries.tolist() == [[2, 1], [1, 2]]
