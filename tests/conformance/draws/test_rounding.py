import numpy as np
import pytest

from hmc_conformance.draws.rounding import find_rounding


def printed(spec):
    return np.vectorize(lambda x: float(format(x, spec)))


FORMATS = {
    "6 digits": printed(".6g"),
    "3 digits": printed(".3g"),
    "12 digits": printed(".12g"),
    "6 places": printed(".6f"),
    "float32": lambda x: x.astype(np.float32).astype(float),
    "float32, shortest": lambda x: x.astype(np.float32).astype(str).astype(float),
    "float32, 10 digits": lambda x: printed(".10g")(x.astype(np.float32).astype(float)),
    "6 digits, read as float32": lambda x: printed(".6g")(x).astype(np.float32).astype(float),
    "a start in full": lambda x: np.r_[x[:1], printed(".6g")(x[1:])],
    "coarser later": lambda x: np.r_[x[:1000], printed(".5g")(x[1000:])],
    "one coarse column": lambda x: np.c_[x[:, :2], printed(".5g")(x[:, 2])],
}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(("mean", "scale"), [(0, 1), (1000, [1, 10, 500]), (0, [1e-3, 1, 1e4])])
def test_the_bound_holds_and_is_not_far_off(name, mean, scale):
    exact = mean + np.random.default_rng(0).standard_normal((2000, 3)) * scale
    saved = FORMATS[name](exact)
    relative, absolute = find_rounding([saved[:500], saved[500:]])
    error, bound = np.abs(saved - exact), relative * np.abs(saved) + absolute
    assert np.all(error <= bound)
    coarsest = np.argmax(error.max(axis=0) / np.std(exact, axis=0))
    assert np.median(bound[:, coarsest]) < 30 * error[:, coarsest].max()


def test_full_precision_is_not_taken_for_less(chain):
    relative, absolute = find_rounding([chain])
    assert relative < 1e-14
    assert absolute.max() < 1e-13


def test_fixed_places_cost_no_more_than_they_must(chain):
    relative, absolute = find_rounding([(chain + 2000).round(2)])
    assert relative < 1e-7
    assert absolute == pytest.approx(0.005)


def test_a_frozen_coordinate_does_not_look_rounded(chain):
    assert find_rounding([chain * [1, 0, 1]]).absolute.max() < 1e-13
