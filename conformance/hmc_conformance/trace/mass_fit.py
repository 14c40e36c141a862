"""Infer W = ε²M⁻¹, which is all that a leapfrog kernel's step size and mass come to.

Most triples of a trace are not three points in a row. True ones give themselves away: round any
three of them the ratios of `second_differences` multiply to 1, whatever W is and however the step
is jittered.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from hmc_conformance.numerics import Flags, Integers, norm, total
from hmc_conformance.trace.second_differences import SecondDifferences, ratios
from hmc_reference.arithmetic import Floats

# A pair of true triples is sought among this many candidates, and failing that among more.
_CANDIDATES = (20, 64)
# Each candidate pair is compared with this many triples, which vote for it if they agree.
_VOTERS = 160
# The search stops at a pair that wins more than this fraction of the votes.
_CLEAR_VOTE = 0.15
# This many surely true triples serve as anchors, against which all the others are tested.
_ANCHORS = 6
# A triple is taken as true if a false one would agree with the anchors with less than this chance.
_CHANCE_OF_AGREEING = 1e-6
# A fit needs at least this many true triples.
_FEWEST_TRIPLES = 8
# A triple is dropped if its position or its gradient is over this many times the usual size.
_BLOWN_UP = 1e6
# The fit alternates this many times between the step sizes and the mass.
_PASSES = 4
# A fit must explain at least this fraction of the triples that agree with the anchors.
_LEAST_FRACTION_FITTED = 0.9
# After a fit that fails, this fraction of the triples is trimmed away.
_FRACTION_TRIMMED = 0.04
# The bound on W's error is this many standard errors.
_STANDARD_ERRORS = 5
# This is added to that bound, because the fitted steps hide some rounding from the residuals.
_LEAST_RELATIVE_ERROR = 1e-13
# Entries of W that agree to this relative error count as equal.
_EQUAL_ENTRIES = 1e-12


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
        return (
            self.matrix.ndim == 1 and np.ptp(np.log(self.matrix)) <= 4 * self.error + _EQUAL_ENTRIES
        )


def fit_kernel(triples: SecondDifferences) -> StepMatrix | None:
    """None unless one W explains the triples that agree. They are to come in a random order."""
    if len(triples.row) < _FEWEST_TRIPLES:
        return None
    sizes = np.abs([triples.error, triples.gradient]).max(axis=2)
    usual_sizes = np.nanquantile(sizes, 0.25, axis=1)[:, None]
    triples = triples.at((sizes <= _BLOWN_UP * usual_sizes).all(axis=0))
    one_dimension = triples.difference.shape[1] == 1
    squared_steps = _commonest(triples) if one_dimension else _relative_steps(triples)
    true = np.isfinite(squared_steps)
    if true.sum() < _FEWEST_TRIPLES:
        return None
    triples = triples.at(true)
    squared_steps = squared_steps[true]
    for solver in (_Diagonal, _Dense):
        with suppress(linalg.LinAlgError):
            if kernel := _trimmed(solver, triples, squared_steps):
                return kernel
    return None


def _trimmed(
    solver: type[_Diagonal | _Dense], triples: SecondDifferences, steps: Floats
) -> StepMatrix | None:
    """In float32 a few false triples get this far. They stand out, and are dropped."""
    least = _LEAST_FRACTION_FITTED * len(steps)
    while len(steps) >= least:
        kernel, misfit = _alternate(solver(triples), triples, steps)
        if misfit.max() <= 1:
            return kernel
        kept = misfit <= np.maximum(1, np.quantile(misfit, 1 - _FRACTION_TRIMMED))
        if kept.all():
            break
        triples = triples.at(kept)
        steps = steps[kept]
    return None


def _commonest(triples: SecondDifferences) -> Floats:
    """In one dimension any triple fits at some step, so only a constant step can be read."""
    slope = np.ravel(triples.difference / triples.gradient)
    error = np.ravel(triples.error / triples.gradient)
    agree = np.abs(slope[:_VOTERS, None] - slope) < np.abs(error)
    agree &= np.abs(error) < slope * _CHANCE_OF_AGREEING**0.5
    return np.where(agree[agree.sum(axis=1).argmax()], 1, np.nan)


def _relative_steps(triples: SecondDifferences) -> Floats:
    """ε² of each true triple, up to one factor, and NaN for the others."""
    anchors = triples.at(_anchors(triples))
    if len(anchors.row) < _ANCHORS:
        return np.full(len(triples.row), np.nan)
    among = ratios(anchors, anchors, every_pair=True)
    to_each = ratios(anchors, triples, every_pair=True)
    log = to_each.log + among.log[0, :, None]
    error = to_each.error + among.error[0, :, None]
    best = np.nan_to_num(error, nan=np.inf).argmin(axis=0)[None]
    least = np.take_along_axis(error, best, axis=0)
    estimate = np.take_along_axis(log, best, axis=0)
    disagree = np.isfinite(error) & ~(np.abs(log - estimate) <= error + least)
    chance = np.nanprod(error, axis=0) / least[0]
    return np.where(
        ~disagree.any(axis=0) & (chance < _CHANCE_OF_AGREEING), np.exp(estimate[0]), np.nan
    )


def _anchors(triples: SecondDifferences) -> Integers:
    """A few triples that are surely true: those that agree with the best pair, and each other."""
    voters = triples.at(slice(_VOTERS))
    log, error = ratios(voters, voters, every_pair=True)

    def agree(a: Any, b: Integers) -> Flags:
        """For each pair (a, b) and each third triple."""
        tolerance = error[a, b][:, None] + error[a] + error[b]
        return np.asarray(np.abs(log[a, b][:, None] + log[b] - log[a]) < tolerance)

    for count in _CANDIDATES:
        a, b = np.triu_indices(min(count, len(log)), 1)
        votes = agree(a, b)
        pair = votes.sum(axis=1).argmax()
        if votes[pair].mean() > _CLEAR_VOTE:
            break
    supporters = np.setdiff1d(np.flatnonzero(votes[pair]), a[pair])
    agreements = agree(a[pair], supporters)[:, supporters].sum(axis=1)
    return supporters[np.argsort(-agreements)[:_ANCHORS]]


class _Diagonal:
    """Weighted least squares for each coordinate."""

    def __init__(self, triples: SecondDifferences) -> None:
        self._weight = 1 / triples.error
        self._gradient = triples.gradient * self._weight
        self._information = np.square(self._gradient).sum(axis=0)

    def solve(self, difference: Floats) -> Floats:
        return np.asarray(
            (self._gradient * difference * self._weight).sum(axis=0) / self._information
        )

    def error(self, matrix: Floats, residual: Floats) -> float:
        variance = np.square(residual * self._weight).mean(axis=0) / self._information
        return float((np.sqrt(variance) / np.maximum(matrix, 0)).max())


class _Dense:
    def __init__(self, triples: SecondDifferences) -> None:
        if len(triples.difference) < 2 * triples.difference.shape[1]:
            raise linalg.LinAlgError("too few triples")
        self._weight = 1 / norm(triples.error / np.median(triples.error, axis=0))[:, None]
        self._gradient = triples.gradient * self._weight
        self._scale = np.abs(self._gradient).max(axis=0)
        self._q, self._r = np.linalg.qr(self._gradient / self._scale)

    def solve(self, difference: Floats) -> Floats:
        scaled = np.linalg.solve(self._r, self._q.T @ (difference * self._weight))
        matrix = scaled / self._scale[:, None]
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
        kernel = StepMatrix(solver.solve(triples.difference / squared_steps[:, None]), np.inf)
        kick = kernel.times(triples.gradient)
        squared_steps = total(triples.difference * triples.gradient) / total(
            kick * triples.gradient
        )
    residual = triples.difference - squared_steps[:, None] * kick
    if not np.isfinite(residual).all():
        raise linalg.LinAlgError("some coordinate feels no force")
    scale = np.sqrt(np.abs(kernel.diagonal))
    misfit = norm(residual / scale) / norm(triples.error / scale)
    error = _STANDARD_ERRORS * solver.error(kernel.matrix, residual) + _LEAST_RELATIVE_ERROR
    return kernel._replace(error=error), misfit
