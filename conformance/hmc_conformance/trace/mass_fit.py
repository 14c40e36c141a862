"""Infer W = ε²M⁻¹, which is all that a leapfrog kernel's step size and mass come to.

Most triples of a trace are not three points in a row. True ones give themselves away: round any
three of them the ratios of `bends` multiply to 1, whatever W is and however the step is jittered.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from hmc_conformance.numerics import Flags, Integers, norm, total
from hmc_conformance.trace.second_differences import SecondDifferences, ratios
from hmc_reference.arithmetic import Floats

# Among so many triples, or failing that more, a pair is sought that the voters agree with.
_CANDIDATES, _VOTERS, _CLEAR_VOTE = (20, 64), 160, 0.15
_ANCHORS = 6
_CHANCE = 1e-6  # that a false triple agrees with the anchors
_FEWEST = 8  # true triples
_BLOWN_UP = 1e6  # times the usual size of a position or a gradient
_PASSES = 4  # between the steps and the mass
_FITTING, _TRIMMED = 0.9, 0.04  # shares of the triples that agree: left in the end, and cut at once
_STANDARD_ERRORS = 5
_LEAST_ERROR = 1e-13  # relative: the fitted steps hide a part of W's rounding from the residuals
_SAME = 1e-12  # relative


class StepMatrix(NamedTuple):
    """W at the median step, as its diagonal or in full, and a bound on its relative error."""

    matrix: Floats
    error: float

    def times(self, vectors: Floats) -> Floats:
        return vectors @ self.matrix if self.matrix.ndim == 2 else vectors * self.matrix

    @property
    def diagonal(self) -> Floats:
        return np.diag(self.matrix) if self.matrix.ndim == 2 else self.matrix

    @property
    def is_scalar(self) -> bool:
        """Whether the mass is a multiple of the identity."""
        return self.matrix.ndim == 1 and np.ptp(np.log(self.matrix)) <= 4 * self.error + _SAME


def fit_kernel(triples: SecondDifferences) -> StepMatrix | None:
    """None unless one W explains the triples that agree. They are to come in a random order."""
    if len(triples.row) < _FEWEST:
        return None
    sizes = np.abs([triples.error, triples.gradient]).max(axis=2)
    triples = triples.at(
        (sizes <= _BLOWN_UP * np.nanquantile(sizes, 0.25, axis=1)[:, None]).all(axis=0)
    )
    one_dimension = triples.bend.shape[1] == 1
    squared_steps = _commonest(triples) if one_dimension else _relative_steps(triples)
    if (true := np.isfinite(squared_steps)).sum() < _FEWEST:
        return None
    triples, squared_steps = triples.at(true), squared_steps[true]
    for solver in (_Diagonal, _Dense):
        with suppress(linalg.LinAlgError):
            if kernel := _trimmed(solver, triples, squared_steps):
                return kernel
    return None


def _trimmed(
    solver: type[_Diagonal | _Dense], triples: SecondDifferences, steps: Floats
) -> StepMatrix | None:
    """In float32 a few false triples get this far. They stand out, and are dropped."""
    least = _FITTING * len(steps)
    while len(steps) >= least:
        kernel, misfit = _alternate(solver(triples), triples, steps)
        if misfit.max() <= 1:
            return kernel
        kept = misfit <= np.maximum(1, np.quantile(misfit, 1 - _TRIMMED))
        if kept.all():
            break
        triples, steps = triples.at(kept), steps[kept]
    return None


def _commonest(triples: SecondDifferences) -> Floats:
    """In one dimension any triple fits at some step, so only a constant step can be read."""
    slope, error = (np.ravel(x / triples.gradient) for x in (triples.bend, triples.error))
    agree = np.abs(slope[:_VOTERS, None] - slope) < np.abs(error)
    agree &= np.abs(error) < slope * _CHANCE**0.5
    return np.where(agree[agree.sum(axis=1).argmax()], 1, np.nan)


def _relative_steps(triples: SecondDifferences) -> Floats:
    """ε² of each true triple, up to one factor, and NaN for the others."""
    anchors = triples.at(_anchors(triples))
    if len(anchors.row) < _ANCHORS:
        return np.full(len(triples.row), np.nan)
    among, to_each = (ratios(anchors, them, every_pair=True) for them in (anchors, triples))
    log, error = to_each.log + among.log[0, :, None], to_each.error + among.error[0, :, None]
    best = np.nan_to_num(error, nan=np.inf).argmin(axis=0)[None]
    least, estimate = (np.take_along_axis(x, best, axis=0) for x in (error, log))
    disagree = np.isfinite(error) & ~(np.abs(log - estimate) <= error + least)
    chance = np.nanprod(error, axis=0) / least[0]
    return np.where(~disagree.any(axis=0) & (chance < _CHANCE), np.exp(estimate[0]), np.nan)


def _anchors(triples: SecondDifferences) -> Integers:
    """A few triples that are surely true: those that agree with the best pair, and each other."""
    log, error = ratios(*[triples.at(slice(_VOTERS))] * 2, every_pair=True)

    def agree(a: Any, b: Integers) -> Flags:
        """For each pair (a, b) and each third triple."""
        tolerance = error[a, b][:, None] + error[a] + error[b]
        return np.asarray(np.abs(log[a, b][:, None] + log[b] - log[a]) < tolerance)

    for count in _CANDIDATES:
        a, b = np.triu_indices(min(count, len(log)), 1)
        pair = (votes := agree(a, b)).sum(axis=1).argmax()
        if votes[pair].mean() > _CLEAR_VOTE:
            break
    won = np.setdiff1d(np.flatnonzero(votes[pair]), a[pair])
    return won[np.argsort(-agree(a[pair], won)[:, won].sum(axis=1))[:_ANCHORS]]


class _Diagonal:
    """Weighted least squares for each coordinate."""

    def __init__(self, triples: SecondDifferences) -> None:
        self._weight = 1 / triples.error
        self._gradient = triples.gradient * self._weight
        self._information = np.square(self._gradient).sum(axis=0)

    def solve(self, bend: Floats) -> Floats:
        return np.asarray((self._gradient * bend * self._weight).sum(axis=0) / self._information)

    def error(self, matrix: Floats, residual: Floats) -> float:
        variance = np.square(residual * self._weight).mean(axis=0) / self._information
        return float((np.sqrt(variance) / np.maximum(matrix, 0)).max())


class _Dense:
    def __init__(self, triples: SecondDifferences) -> None:
        if len(triples.bend) < 2 * triples.bend.shape[1]:
            raise linalg.LinAlgError("too few triples")
        self._weight = 1 / norm(triples.error / np.median(triples.error, axis=0))[:, None]
        self._gradient = triples.gradient * self._weight
        self._scale = np.abs(self._gradient).max(axis=0)
        self._q, self._r = np.linalg.qr(self._gradient / self._scale)

    def solve(self, bend: Floats) -> Floats:
        matrix = np.linalg.solve(self._r, self._q.T @ (bend * self._weight)) / self._scale[:, None]
        return np.asarray((matrix + matrix.T) / 2)

    def error(self, matrix: Floats, residual: Floats) -> float:
        """In the spectral norm, in the coordinates in which W = I."""
        root = np.linalg.cholesky(matrix)
        noise = linalg.solve_triangular(root, (residual * self._weight).T, lower=True)
        least = linalg.svdvals(self._r * self._scale @ root, check_finite=False).min()
        return float(np.sqrt(np.square(noise).sum() / len(residual)) / least)


def _alternate(
    solver: _Diagonal | _Dense, triples: SecondDifferences, squared_steps: Floats
) -> tuple[StepMatrix, Floats]:
    """Solve for W and for the steps in turn. Also gives each misfit, in tolerances."""
    for _ in range(_PASSES):
        squared_steps = squared_steps / np.median(squared_steps)
        kernel = StepMatrix(solver.solve(triples.bend / squared_steps[:, None]), np.inf)
        kick = kernel.times(triples.gradient)
        squared_steps = total(triples.bend * triples.gradient) / total(kick * triples.gradient)
    residual = triples.bend - squared_steps[:, None] * kick
    if not np.isfinite(residual).all():
        raise linalg.LinAlgError("some coordinate feels no force")
    scale = np.sqrt(np.abs(kernel.diagonal))
    misfit = norm(residual / scale) / norm(triples.error / scale)
    error = _STANDARD_ERRORS * solver.error(kernel.matrix, residual) + _LEAST_ERROR
    return kernel._replace(error=error), misfit
