"""What the momenta of traced paths show of their law, and of the first half-kick.

There is one model for them all, so a hypothesis must account for their mean, their dependence on
the past, their covariance and their shape at once.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hmc_conformance.diagnosis import noise
from hmc_conformance.diagnosis.hypotheses import FLIPPED
from hmc_conformance.diagnosis.kernel import REFERENCE, HypotheticalKernel
from hmc_conformance.diagnosis.likelihood import (
    NUMBER_PENALTY,
    Fit,
    Likelihood,
    fit_by_problem,
    fit_likeliest,
    is_pattern,
)
from hmc_conformance.diagnosis.rounds import by_problem, grouped
from hmc_conformance.numerics import Flags, norm, total
from hmc_conformance.problems.problem import Problem
from hmc_conformance.trace.observation import Observation
from hmc_reference.arithmetic import Floats

# These are the fields that the momenta show.
MOMENTUM = ("first", "leaning", "kept", "noise", "covariance", "scale")
# A memory of this size in each coordinate comes from a divergence, and would drown the others.
_LARGEST_MEMORY = 30
# This many coordinates of momenta are fitted on each problem.
_MOST_NUMBERS = 50_000
# A covariance is estimated only from this many draws for each dimension.
_DRAWS_PER_DIMENSION = 4
# Dependence on a memory is sought, entry by entry, in this many leading coordinates.
_LEADING_COORDINATES = 12
# The persistences that are tried lie as close together near ±1 as data can tell them apart.
_PERSISTENCES = np.r_[-1, np.tanh(np.linspace(-4, 4, 2000)), 1]


class Momenta(NamedTuple):
    """Whitened momenta (n, d) on one problem, and the vectors that were known before each."""

    problem: Problem
    z: Floats
    memories: Mapping[str, Floats]
    is_first: Flags

    def weighted(self, weights: Mapping[str, float]) -> Floats:
        names = [name for name in weights if weights[name] and name in self.memories]
        return sum((weights[name] * self.memories[name] for name in names), np.zeros_like(self.z))


class Residuals(NamedTuple):
    """What a kernel takes for the noise, and the rows in which that must be standard normal."""

    z: Floats
    testable: Flags
    log_likelihood: float


def fit_momenta(rounds: list[Observation], shows: Collection[str] = MOMENTUM) -> Fit:
    by_name = grouped(momenta_of(rounds), lambda momenta: momenta.problem.name)
    return fit_by_problem(by_name, lambda samples: view(samples, shows))


def fit_inner_refreshes(rounds: list[Observation]) -> Fit:
    """Those between the steps of a path, where a valid one keeps part of the momentum."""
    samples = _joined(
        Momenta(
            observed.problem,
            inner.momentum,
            {"after a move": inner.kept, "gradient": inner.gradient * observed.problem.step_size},
            np.zeros(len(inner.kept), dtype=bool),
        )
        for observed in rounds
        if observed.paths and (inner := observed.paths.trajectories.inner)
    )
    if not samples:
        return Fit()
    # Another force is read as noise that is far from normal, so a shape competes with a scale.
    fit = fit_likeliest(view(samples, ["fresh", "noise"]), replace(REFERENCE, kept=FLIPPED))
    return fit if fit.cause and fit.cause.id == "refresh-scale" else Fit(fit.departs)


def momenta_of(rounds: list[Observation]) -> list[Momenta]:
    """A path's own momentum may be what hides it, so a problem with hidden paths is left out."""
    return _joined(
        _of_round(observed)
        for group in by_problem(rounds)
        if all(observed.paths and observed.paths.known.all() for observed in group)
        for observed in group
    )


def _of_round(observed: Observation) -> Momenta:
    """A wrong first half-kick is read as part of the momentum, so gradients are in half-kicks."""
    paths = observed.paths
    assert paths is not None
    previous = observed.previous
    z = paths.start_momentum
    moved = observed.moved[:, None]
    at_wall = ~np.isfinite(paths.energy_error)[:, None]
    gradient = observed.starts.gradient
    is_first = ~previous(np.ones(len(z), dtype=bool))
    half_kick = paths.step_size[:, None] * paths.trajectories.splitting.opening.kick
    rejected = np.nan_to_num(paths.end.gradient - gradient) * ~moved
    memories = {
        "gradient": half_kick * gradient,
        "rejected gradient": half_kick * previous(rejected),
        "first gradient": half_kick * (gradient - gradient[is_first].repeat(observed.shape[1], 0)),
        "last gradient": half_kick * (gradient - previous(gradient)) * ~is_first[:, None],
        "ones": np.ones_like(z),
        "last draw": previous(z),
        "after a move": previous(np.where(moved, paths.end_momentum, 0)),
        "after a rejection": previous(z * (~moved & ~at_wall)),
        "after a wall": previous(z * (~moved & at_wall)),
    }
    return Momenta(observed.problem, z, memories, is_first)


def _joined(parts: Iterable[Momenta]) -> list[Momenta]:
    """One sample for each problem, of the rows that are known and follow no divergence."""
    samples = []
    for problem, group in grouped(parts, lambda momenta: momenta.problem).items():
        z = np.concatenate([part.z for part in group])
        is_first = np.concatenate([part.is_first for part in group])
        memories = {
            name: np.concatenate([part.memories[name] for part in group])
            for name in group[0].memories
        }
        largest = np.max([norm(memory) for memory in memories.values()], axis=0)
        usable = np.isfinite(total(z)) & (largest < _LARGEST_MEMORY * np.sqrt(problem.dimension))
        rows = np.flatnonzero(usable)[: _MOST_NUMBERS // problem.dimension]
        if len(rows) > 1:
            memories = {name: memory[rows] for name, memory in memories.items()}
            samples.append(Momenta(problem, z[rows], memories, is_first[rows]))
    return samples


def view(samples: list[Momenta], shows: Collection[str]) -> Likelihood:
    def log_likelihood(kernel: HypotheticalKernel) -> float:
        residuals = [_residuals(momenta, kernel) for momenta in samples]
        score = sum(part.log_likelihood for part in residuals)
        if kernel.noise != "normal":
            score += noise.log_likelihood_ratio(kernel.noise, _pooled(residuals))
        estimates = kernel.kept or kernel.noise != "normal" or kernel.covariance is None
        return score - (NUMBER_PENALTY if estimates else 0)

    def leaves_pattern(kernel: HypotheticalKernel) -> bool:
        residuals = [_residuals(momenta, kernel) for momenta in samples]
        if kernel.noise != "normal":
            scores = noise.normal_scores(kernel.noise, _pooled(residuals), np.random.default_rng(0))
            parts = np.split(scores, np.cumsum([part.z.size for part in residuals]))
            residuals = [
                part._replace(z=flat.reshape(part.z.shape))
                for part, flat in zip(residuals, parts, strict=False)
            ]
        return _follow_memories(samples, residuals) or _are_not_normal(residuals)

    return Likelihood(shows, log_likelihood, leaves_pattern)


def _pooled(residuals: list[Residuals]) -> Floats:
    return np.concatenate([part.z for part in residuals], axis=None)


def _residuals(momenta: Momenta, kernel: HypotheticalKernel) -> Residuals:
    z = momenta.z - momenta.weighted({"gradient": 1 - kernel.first, **kernel.leaning})
    if kernel.kept:
        return _after_partial_refresh(momenta, z, kernel)
    problem = momenta.problem
    everywhere = np.ones(len(z), dtype=bool)
    if kernel.covariance is None:
        return _after_any_covariance(z)
    scale = kernel.scale * np.sqrt(kernel.drift_per_kick)
    log_volume = 0.0
    if kernel.has_stale_mass or kernel.covariance is not REFERENCE.covariance:
        covariance = np.eye(z.shape[1]) if kernel.has_stale_mass else kernel.covariance(problem)
        root = problem.inverse_root @ np.linalg.cholesky(covariance)
        z = z @ np.linalg.inv(root).T
        log_volume = len(z) * np.log(root.diagonal()).sum()
    if kernel.has_stale_mass:
        # A driver's trace shows its mass only up to a factor, which is therefore estimated.
        scale = np.sqrt(np.mean(z**2))
        log_volume += 1
    z = z / scale
    return Residuals(z, everywhere, -np.vdot(z, z) / 2 - log_volume - z.size * np.log(scale))


def _after_any_covariance(z: Floats) -> Residuals:
    """Too few draws say nothing against it. Nor does a direction in which nothing varies."""
    count, dimension = z.shape
    if count < _DRAWS_PER_DIMENSION * dimension:
        return Residuals(z, np.zeros(count, dtype=bool), -np.vdot(z, z) / 2)
    variances, axes = np.linalg.eigh(z.T @ z / count)
    varying = variances > noise.RESOLUTION**2
    log_volume = count * np.log(variances.clip(noise.RESOLUTION**2)).sum() / 2
    z = z @ axes[:, varying] / np.sqrt(variances[varying])
    estimated = dimension * (dimension + 1) / 2
    return Residuals(z, np.ones(count, dtype=bool), -z.size / 2 - log_volume - estimated)


def _after_partial_refresh(momenta: Momenta, z: Floats, kernel: HypotheticalKernel) -> Residuals:
    """At the likeliest persistence. A chain's first momentum may have kept one that is unseen."""
    kept = momenta.weighted(kernel.kept)
    keeps = norm(kept) > 0
    own = z[keeps]
    c = _PERSISTENCES
    sizes = np.maximum(kernel.fresh(c), noise.RESOLUTION)
    squares = np.vdot(own, own) - 2 * c * np.vdot(z, kept) + c**2 * np.vdot(kept, kept)
    best = np.argmin(squares / sizes**2 / 2 + own.size * np.log(sizes))
    z = (z - c[best] * kept) / np.where(keeps, sizes[best], 1)[:, None]
    testable = ~momenta.is_first & (~keeps | (sizes[best] > noise.RESOLUTION))
    return Residuals(z, testable, -np.vdot(z, z) / 2 - own.size * np.log(sizes[best]) - 1)


def _follow_memories(samples: list[Momenta], residuals: list[Residuals]) -> bool:
    products = []
    for momenta, (z, testable, _) in zip(samples, residuals, strict=True):
        if z.shape != momenta.z.shape:
            continue
        memories = np.array([memory[testable] for memory in momenta.memories.values()])
        products.append(total(memories * z[testable]))
        leading = z[testable, :_LEADING_COORDINATES].T
        memories = memories[..., :_LEADING_COORDINATES]
        if is_pattern(leading @ memories, leading**2 @ memories**2):
            return True
    products += [np.hstack(products)] if products else []
    return any(is_pattern(rows.sum(axis=1), (rows**2).sum(axis=1)) for rows in products)


def _are_not_normal(residuals: list[Residuals]) -> bool:
    samples = [z[testable] for z, testable, _ in residuals if z[testable].size]
    if not samples:
        return False
    pooled = np.concatenate(samples, axis=None)[:, None]
    return any(map(noise.has_wrong_covariance, [pooled, *samples])) or noise.has_wrong_shape(
        samples
    )
