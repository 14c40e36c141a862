"""The moments in which a report describes a bias."""

from functools import cache

import numpy as np

from hmc_conformance.checks.registry import Deviations
from hmc_conformance.numerics import mean_along
from hmc_reference.arithmetic import Floats

# Correlations are measured among this many leading coordinates.
_CORRELATED = 6


def deviations(scores: Floats, exact: Floats | None = None) -> Deviations:
    """Of the draws' moments from those of N(0, I), or else from those of as many `exact` draws.

    Both have the shape (chains, draws, d), and are whitened.
    """
    quantities, peers, normal = _moment_names(scores.shape[-1])
    expected = normal[:, None] if exact is None else _moments(exact)
    return Deviations(quantities, peers, _moments(scores) - expected, scores.shape[1])


def _moments(z: Floats) -> Floats:
    """(quantities, chains), in the order of `_moment_names`."""
    chains, draws, dimension = z.shape
    averaging = np.full(draws, 1 / draws)
    squares = z * z
    means = averaging @ z
    variances = averaging @ squares
    flat = squares.reshape(chains, -1)
    # Hermite's polynomials do not respond to a small error in the mean or the variance.
    variance = mean_along(variances)
    skewness = np.vecdot(flat, z.reshape(chains, -1)) / flat.shape[1] - 3 * mean_along(means)
    kurtosis = np.vecdot(flat, flat) / flat.shape[1] - 6 * variance + 3
    leading = z[..., :_CORRELATED]
    rows, columns = np.triu_indices(min(dimension, _CORRELATED), 1)
    products = (leading.mT @ leading)[:, rows, columns] / draws
    return np.vstack([variance, skewness, kurtosis / 3, means.T, variances.T, products.T])


@cache
def _moment_names(dimension: int) -> tuple[tuple[str, ...], Floats, Floats]:
    """With each comes the number of quantities of its kind, and its value under N(0, I)."""
    pairs = zip(*np.triu_indices(min(dimension, _CORRELATED), 1), strict=True)
    coordinates = [f"whitened coordinate {index}" for index in range(dimension)]
    kinds = [
        (["the variance"], 1),
        (["the skewness"], 0),
        (["the kurtosis"], 0),
        ([f"the mean of {name}, in standard deviations," for name in coordinates], 0),
        ([f"the variance of {name}" for name in coordinates], 1),
        ([f"the correlation of whitened coordinates {i} and {j}" for i, j in pairs], 0),
    ]
    return (
        tuple(name for names, _ in kinds for name in names),
        np.array([len(names) for names, _ in kinds for _ in names]),
        np.array([value for names, value in kinds for _ in names]),
    )
