from decimal import Decimal
from fractions import Fraction

import mpmath
import numpy as np
import pytest

from hmc_reference.arithmetic import FRACTIONS, MPMATH, exact


@pytest.mark.parametrize(
    ("value", "fraction"),
    [
        ("0.1", Fraction(1, 10)),
        (" -2.5e-3", Fraction(-1, 400)),
        ("1/3", Fraction(1, 3)),
        (Decimal("0.1"), Fraction(1, 10)),
        (0.1, Fraction(3602879701896397, 2**55)),
        (np.float32(0.1), Fraction(13421773, 2**27)),
        (np.int64(3), 3),
        (mpmath.mpf(-0.75), Fraction(-3, 4)),
        (mpmath.mpf(0), 0),
        pytest.param("0." + "0" * 4999 + "1", Fraction(1, 10**5000), id="long"),
    ],
)
def test_numbers_are_taken_without_rounding(value, fraction):
    assert exact(value) == fraction
    assert type(exact(value).numerator) is int


@pytest.mark.parametrize(
    "value", ["", "one", "nan", "inf", "1/0", "2**3", None, 1j, np.inf, mpmath.nan, -mpmath.inf]
)
def test_anything_else_is_refused(value):
    with pytest.raises(ValueError, match="is not a finite number"):
        exact(value)


@pytest.mark.parametrize("value", ["1e999999999", "1e-999999999", mpmath.ldexp(1, 10**12)])
def test_a_huge_exponent_is_refused_before_it_is_expanded(value):
    with pytest.raises(ValueError, match="exponent beyond"):
        exact(value)


def test_mpmath_stays_real_and_finishes_far_out():
    huge = mpmath.ldexp(1, 10**12)
    assert mpmath.isnan(MPMATH.function("log")(mpmath.mpf(-1)))
    assert mpmath.isnan(MPMATH.function("sin")(huge))
    values = [MPMATH.function(name)(-huge) for name in ("exp", "cosh", "tanh")]
    assert values == [0, mpmath.inf, -1]
    assert MPMATH.reciprocal(mpmath.mpf(0)) == mpmath.inf


def test_fractions_refuse_what_they_cannot_hold():
    with pytest.raises(ValueError, match="exp has no exact rational value"):
        FRACTIONS.function("exp")
    with pytest.raises(ValueError, match="no exact rational value"):
        FRACTIONS.cholesky(np.eye(2))
