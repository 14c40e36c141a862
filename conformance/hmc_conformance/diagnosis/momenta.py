"""What the momenta that traced paths began with show of their law, and of the first half-kick."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from hmc_conformance.causes import named
from hmc_conformance.checks.chains.momentum import memories
from hmc_conformance.diagnosis.kernel import Kernel
from hmc_conformance.diagnosis.likelihood import (
    DECISIVE,
    SURE,
    Likelihood,
    fit_by_problem,
    fit_likeliest,
    is_pattern,
)
from hmc_conformance.numerics import norm
from hmc_conformance.problems.problem import Problem
from hmc_conformance.schema import Cause
from hmc_conformance.trace.observation import Observation
from hmc_reference.arithmetic import Floats

_WILD = 30  # in each coordinate, the size of a memory that comes from a divergence
_SAME, _OFTEN = 3e-5, 0.1  # two whitened momenta, within float32's rounding; and a share of them
_FOR_A_SHAPE = 200  # draws
_FOR_A_SPECTRUM = 20  # draws for each dimension


class Sample(NamedTuple):
    """Whitened momenta (n, d) on one problem, and what was known before each: (n, memories, d)."""

    problem: Problem
    z: Floats
    names: list[str]
    known: Floats


def memory(observation: Observation) -> dict[str, Floats]:
    """A wrong first half-kick is read as part of the momentum, so gradients are in half-kicks."""
    gradient, shape = observation.points.gradient[:, :-1], observation.starts.gradient.shape
    known = memories(observation) | {
        "first gradient": (gradient - gradient[:, :1]).reshape(shape),
        "last gradient": np.diff(gradient, axis=1, prepend=gradient[:, :1]).reshape(shape),
        "ones": np.ones(shape),
    }
    table = observation.transitions
    half_kick = table.step_size[:, None] * table.trajectories.splitting.opening.kick
    return {name: it * (half_kick if "gradient" in name else 1) for name, it in known.items()}


def momentum(groups: list[list[Observation]]) -> Iterator[Cause]:
    if any(_recurs(observation) for group in groups for observation in group):
        yield named("momentum-persists", "The very same momenta are used again and again.")
    elif samples := [sample for sample in map(_sample, groups) if len(sample.z) > 1]:
        leanings, by_name = _leanings(samples), {it.problem.name: it for it in samples}
        if leanings.leaves_pattern(Kernel()):
            yield from fit_likeliest(leanings)
        else:
            yield from _shape(samples) or fit_by_problem(by_name, _spread) or _spectrum(samples)


def _sample(group: list[Observation]) -> Sample:
    problem, each = group[0].problem, list(map(memory, group))
    z = np.concatenate([observation.transitions.start_momentum for observation in group])
    known = np.concatenate([np.stack(list(it.values()), axis=1) for it in each])
    tame = norm(known).max(axis=1) < _WILD * np.sqrt(problem.dimension)
    return Sample(problem, z[tame], list(each[0]), known[tame])


def _recurs(observation: Observation) -> bool:
    """Whether momenta come back in their own chain. In few dimensions they would by chance."""
    z = observation.transitions.start_momentum.reshape(*observation.shape, -1)
    ordered = np.take_along_axis(z, np.argsort(z[..., :1], axis=1), axis=1)
    repeats = (norm(np.diff(ordered, axis=1)) < _SAME * norm(ordered[:, 1:])).sum()
    return bool(z.shape[-1] > 2 and repeats > max(SURE, _OFTEN * len(observation.moved)))


def _leanings(samples: list[Sample]) -> Likelihood:
    """Least squares on what was known. The test of a pattern holds whatever the covariance is."""
    products = [(it.known @ it.known.mT, np.einsum("nki,ni->nk", it.known, it.z)) for it in samples]
    scaled = [(g / np.mean(it.z**2), m / np.mean(it.z**2)) for (g, m), it in zip(products, samples)]  # noqa: B905
    gram, moment = (sum(part.sum(axis=0) for part in parts) for parts in zip(*scaled, strict=True))

    def weights(kernel: Kernel) -> Floats:
        leaning = {"gradient": 1 - kernel.first, **(kernel.leaning or {})}
        return np.array([leaning.get(name, 0) for name in samples[0].names])

    def log_likelihood(kernel: Kernel) -> float:
        return float(weights(kernel) @ (moment - gram @ weights(kernel) / 2))

    def leaves_pattern(kernel: Kernel) -> bool:
        scores = [moments - grams @ weights(kernel) for grams, moments in scaled]
        return any(is_pattern(it.sum(0), (it**2).sum(0)) for it in [np.vstack(scores), *scores])

    return Likelihood(("first", "leaning"), log_likelihood, leaves_pattern)


def _spread(samples: Sequence[Sample]) -> Likelihood:
    @cache
    def whitened(covariance: Any) -> tuple[list[Floats], float, float]:
        """By that covariance: the draws, the sum of their squares, and the log determinant."""
        roots = [
            it.problem.inverse_root @ np.linalg.cholesky(covariance(it.problem)) for it in samples
        ]
        pairs = list(zip(roots, (it.z for it in samples), strict=True))
        draws = [z @ np.linalg.inv(root).T for root, z in pairs]
        volume = sum(len(z) * np.log(root.diagonal()).sum() for root, z in pairs)
        return draws, sum((z**2).sum() for z in draws), volume

    def log_likelihood(kernel: Kernel) -> float:
        _, squares, volume = whitened(kernel.covariance)
        count = sum(it.z.size for it in samples)
        return float(-squares / kernel.scale**2 / 2 - volume - count * np.log(kernel.scale))

    def leaves_pattern(kernel: Kernel) -> bool:
        draws = [z / kernel.scale for z in whitened(kernel.covariance)[0]]
        pooled = np.concatenate(draws, axis=None)[:, None]
        return any(_misfit(z) > SURE for z in [pooled, *draws])

    return Likelihood(("covariance", "scale"), log_likelihood, leaves_pattern)


def _misfit(z: Floats) -> float:
    """How many standard errors the covariance is from I, in its trace or in its entries."""
    (count, dimension), squares = z.shape, norm(z) ** 2
    overall = abs(squares.sum() - z.size) / np.sqrt(2 * z.size)
    # |S - I|², without the terms that pair a draw with itself, has mean 0. Its tail is a χ²'s.
    pairs = ((z.T @ z) ** 2).sum() - (squares**2).sum() - 2 * (count - 1) * squares.sum()
    pairs += count * (count - 1) * dimension
    entries = pairs / (2 * np.sqrt(count * (count - 1) * dimension * (dimension + 1)))
    return float(max(overall, entries / 2 if dimension > 1 else 0))


def _spectrum(samples: list[Sample]) -> list[Cause]:
    """A covariance that is wrong, and is none in the table."""
    worst = max(samples, key=lambda sample: _misfit(sample.z))
    if _misfit(worst.z) < 2 * SURE or len(worst.z) < _FOR_A_SPECTRUM * worst.problem.dimension:
        return []
    low, high = np.linalg.eigvalsh(worst.z.T @ worst.z / len(worst.z))[[0, -1]].clip(0)
    text = f"By direction, its variance is from {low:.3g} to {high:.3g} times the right one"
    return [named("momentum-covariance", f"{text}, on {worst.problem.name}.")]


def _shape(samples: list[Sample]) -> list[Cause]:
    """Each coordinate is standardised first, so that a wrong variance is not taken for a shape."""
    draws = [it.z for it in samples if len(it.z) >= _FOR_A_SHAPE]
    if not (columns := [(z - z.mean(axis=0)) / z.std(axis=0) for z in draws]):
        return []
    # One sum for each draw, whose coordinates need not be independent. Standardising costs 6/n.
    skew = np.concatenate([(z * (z * z - 3)).sum(axis=1) for z in columns])
    peak = np.concatenate([((z * z - 3) ** 2 - 6 + 6 / len(z)).sum(axis=1) for z in columns])
    count, largest = sum(z.size for z in draws), max(np.abs(z).max() for z in draws)
    spread = np.sqrt(sum((z**2).sum() for z in draws) / count)
    if is_pattern(np.array([skew.sum(), peak.sum()]), np.array([skew @ skew, peak @ peak])):
        text = f"Its skewness is {skew.sum() / count:z.2f}, and its excess kurtosis"
        return [named("momentum-shape", f"{text} {peak.sum() / count:z.2f}.")]
    # The largest values must be as large as their number makes likely, and so must the lengths.
    beyond = [2 * count * special.ndtr(-largest / spread)]
    beyond += [len(z) * special.chdtrc(z.shape[1], (norm(z).max() / spread) ** 2) for z in draws]
    if max(beyond) > 2 * DECISIVE and all(_misfit(z / spread) < SURE for z in draws):
        return [named("momentum-shape", "It is cut off: the largest values never occur.")]
    return []
