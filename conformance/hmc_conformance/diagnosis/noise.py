"""The law of numbers that should be independent standard normals, and the patterns left in them."""

import numpy as np
from scipy import special

from hmc_conformance.diagnosis.likelihood import DECISIVE, PATTERN_ERRORS, is_pattern
from hmc_conformance.numerics import Flags, norm, total
from hmc_reference.arithmetic import Floats

# Two whitened momenta that are this close are the same, even in float32.
RESOLUTION = 1e-4
# An unlisted law is estimated by a histogram with these edges.
_BIN_EDGES = np.r_[-np.inf, np.linspace(-4, 4, 33), np.inf]


def log_likelihood_ratio(law: str | None, values: Floats) -> float:
    """Against the standard normal. The limit or the histogram is estimated from the values."""
    if law == "clipped":
        limit = np.abs(values).max()
        density = np.exp(-(limit**2) / 2) / np.sqrt(2 * np.pi)
        atom = np.log(special.ndtr(-limit) / (density * RESOLUTION))
        return float((_at_limit(values).sum() - 1) * atom)
    counts = np.histogram(values, _BIN_EDGES)[0]
    expected = len(values) * np.diff(special.ndtr(_BIN_EDGES))
    return float(special.xlogy(counts, counts / expected).sum() - len(counts))


def normal_scores(law: str | None, values: Floats, rng: np.random.Generator) -> Floats:
    """The values, mapped so that they are standard normal if they follow that law."""
    if law == "clipped":
        tail = special.ndtr(-np.abs(values)) * rng.random(len(values))
        return np.where(_at_limit(values), -np.sign(values) * special.ndtri(tail), values)
    jittered = values + RESOLUTION * rng.random(len(values))
    return np.asarray(special.ndtri((jittered.argsort().argsort() + 1 / 2) / len(values)))


def _at_limit(values: Floats) -> Flags:
    return np.asarray(np.abs(values) > np.abs(values).max() - RESOLUTION)


def has_wrong_covariance(z: Floats) -> bool:
    """Whether the covariance of the rows differs from I, in its trace or in its entries."""
    count, dimension = z.shape
    squares = norm(z) ** 2
    # |S - I|², without the terms that pair a draw with itself, has mean 0.
    pairs = ((z.T @ z) ** 2).sum() - (squares**2).sum() - 2 * (count - 1) * squares.sum()
    pairs += count * (count - 1) * dimension
    error = 2 * np.sqrt(count * (count - 1) * dimension * (dimension + 1))
    # Its tail is a χ²'s, so it must go twice as far as a normal sum.
    has_wrong_entries = count > dimension > 1 and pairs > 2 * PATTERN_ERRORS * error
    return bool(has_wrong_entries) or is_pattern(squares.sum() - z.size, 2 * z.size)


def has_wrong_shape(samples: list[Floats]) -> bool:
    """Whether the third or the fourth moment is wrong, or the largest values never occur."""
    count = sum(z.size for z in samples)
    for degree in (3, 4):
        sums = np.concatenate([total(special.eval_hermitenorm(degree, z)) for z in samples])
        if is_pattern(sums.sum(), max(sums @ sums, special.factorial(degree) * count)):
            return True
    largest = max(np.abs(z).max() for z in samples)
    return bool(2 * count * special.ndtr(-largest) > DECISIVE)
