"""The Jacobian of the sampler's own Φ, by finite differences."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hmc_conformance.checks.pointwise.cases import COARSEST, Case, halves, noise
from hmc_conformance.checks.pointwise.judge import Measurement
from hmc_conformance.checks.pointwise.moves import LogVolume
from hmc_conformance.checks.pointwise.probe import Probe
from hmc_reference.arithmetic import Floats

# These are the steps of the finite differences, as fractions of the spread.
STEPS = 2.0 ** -np.arange(2, 14)
# Richardson's table has this many orders.
ORDERS = 4
# The truncation error is taken to be this many times the change between neighbouring steps. They
# can agree by chance, and near a kink they all share part of the error.
TRUNCATION_MARGIN = 10
# A whole Jacobian costs about 30 d paths, so in many dimensions this many directions come first.
_DIRECTIONS = 8
# A whole Jacobian is measured only up to this dimension d.
_MOST_DIMENSIONS = 60
# It is also measured only if d × L is at most this.
_MOST_WORK = 2000


class Estimate(NamedTuple):
    """A Jacobian in coordinates of unit spread, and the error that each entry may have."""

    matrix: Floats
    error: Floats


def differentiate(function: Callable[[Floats], Floats], z: Floats, rounding: Floats) -> Estimate:
    """Central differences at halving steps, extrapolated to step zero (Richardson).

    `rounding` bounds the error in each output. An estimate is judged by its distance from those at
    twice and half its step, plus what rounding can add. Halving ends when rounding alone is worse.
    """
    best = Estimate(np.eye(len(rounding), len(z)), np.full((len(rounding), len(z)), np.inf))
    table: list[list[Floats]] = [[] for _ in range(ORDERS)]
    for step in STEPS:
        # This is the rounding error in the estimate at twice this step.
        floor = np.outer(rounding / step, np.ones(len(z)))
        if floor.sum() > best.error.sum() / 2:
            break
        columns = [function(z + shift) - function(z - shift) for shift in step * np.eye(len(z))]
        table[0].append(np.transpose(columns) / (2 * step))
        for order, (row, higher) in enumerate(pairwise(table), start=1):
            if len(row) > 1:
                higher.append(row[-1] + (row[-1] - row[-2]) / (4**order - 1))
        for coarse, middle, fine in (row[-3:] for row in table if len(row) > 2):
            error = TRUNCATION_MARGIN * np.maximum(abs(coarse - middle), abs(fine - middle)) + floor
            if error.sum() < best.error.sum():
                best = Estimate(middle, error)
    return best


def volume_error(probe: Probe, case: Case, z: Floats) -> Measurement | None:
    """|det J - 1|. To first order det J moves by each entry's error times its cofactor."""
    problem = case.problem
    if len(z) > _DIRECTIONS:
        form = form_error(probe, case, z)
        # A symplectic map preserves volume.
        if not (form and form.fails):
            return form and form._replace(witness={"determinant": 1})
        if problem.dimension > min(_MOST_DIMENSIONS, _MOST_WORK / problem.num_steps):
            return None
    matrix, error = _jacobian(probe, case, z, np.eye(len(z)))
    left, singular, right = np.linalg.svd(matrix)
    others = [np.delete(singular, i).prod() for i in range(len(singular))]
    # Unlike det J · J⁻ᵀ, this is defined for a singular J too.
    cofactors = abs(left * others @ right)
    determinant = np.linalg.det(matrix)
    allowed = (cofactors * error).sum() + error.sum() ** 2
    measurement = Measurement(
        float(abs(abs(determinant) - 1)), float(allowed), {"determinant": determinant}
    )
    return _with_solver_error(probe, case, measurement, error)


def log_volume(probe: Probe, case: Case) -> LogVolume | None:
    """None if it cannot be measured, or if the map is singular."""
    if (measurement := volume_error(probe, case, case.start)) is None:
        return None
    size = abs(measurement.witness["determinant"])
    if not size > 10 * measurement.allowed:
        return None
    return LogVolume(np.log(size), measurement.allowed / size)


def form_error(probe: Probe, case: Case, z: Floats) -> Measurement | None:
    """The worst entry of JᵀΩJ - Ω, between the axes or a few random directions."""
    directions = np.eye(len(z))
    if len(z) > _DIRECTIONS:
        # In conjugate pairs, since two random directions span hardly any area.
        q, p = halves(np.random.default_rng(0).standard_normal((_DIRECTIONS // 2, len(z))))
        directions = np.block([[q, p], [p, -q]]).T / np.sqrt(len(z))
    matrix, error = _jacobian(probe, case, z, directions)
    # These are the entries of Ω, in coordinates of unit spread.
    areas = np.multiply(*halves(case.scale))

    def crossed(left: Floats, right: Floats) -> Floats:
        return np.asarray(halves(left.T)[0] * (areas / areas.max()) @ halves(right.T)[1].T)

    change = crossed(matrix, matrix) - crossed(directions, directions)
    sizes = abs(matrix) + error
    allowed = crossed(sizes, error) + crossed(error, sizes)
    measurement = Measurement.worst(
        change - change.T, np.full_like(change, (allowed + allowed.T).max())
    )
    return _with_solver_error(probe, case, measurement, error)


def _jacobian(probe: Probe, case: Case, z: Floats, directions: Floats) -> Estimate:
    integrate = partial(probe.integrate, case.setup)
    scale = case.scale
    rounding = 2 * probe.unit("integrate") * case.bounds.forward + 4 * noise(integrate, case)
    origin = np.zeros(directions.shape[1])
    return differentiate(
        lambda x: integrate(z + directions @ x * scale) / scale, origin, rounding / scale
    )


def _with_solver_error(
    probe: Probe, case: Case, measurement: Measurement, error: Floats
) -> Measurement | None:
    if measurement.fails:
        measurement = measurement._replace(allowed=measurement.allowed + probe.solver_error(case))
    return measurement.if_conclusive() if error.max() < COARSEST else None
