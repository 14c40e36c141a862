"""The probability flux of a move by one value of the noise, and the search for such a value."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from hmc_conformance.balance.choices import Course, Enumeration
from hmc_conformance.balance.kernel import Call, ScriptedKernel
from hmc_conformance.balance.script import UnreadableError, Variates
from hmc_conformance.numerics import norm
from hmc_reference.arithmetic import Floats

# These are the least steps of a forward and of a central difference.
_FORWARD_STEP = 1e-6
_CENTRAL_STEP = 1e-4
# A Jacobian whose singular values are further apart than this cannot be trusted.
_WORST_CONDITION = 1e4
# An estimate of an error is multiplied by this to give a bound.
_SAFETY = 10
# The search for a root takes at most so many steps, each at most so long.
_NEWTON_STEPS = 14
_LONGEST_STEP = 2
# It aims at this fraction of the distance at which two points count as the same.
_NEWTON_AIM = 1e-3


class Noise(NamedTuple):
    """The variates on which a move depends continuously. A uniform counts by its normal score."""

    normals: list[int]
    uniforms: list[int]

    def of(self, variates: Variates) -> Floats:
        scores = special.ndtri(variates.uniforms[self.uniforms])
        return np.concatenate([variates.normals[self.normals], scores])

    def into(self, variates: Variates, z: Floats) -> Variates:
        normals = variates.normals.copy()
        uniforms = variates.uniforms.copy()
        normals[self.normals] = z[: len(self.normals)]
        uniforms[self.uniforms] = special.ndtr(z[len(self.normals) :])
        return Variates(normals, uniforms)


class Way(NamedTuple):
    """One value of the noise. The `courses` are all that it allows, and some are `arriving`."""

    z: Floats
    courses: list[Course]
    arriving: list[Course]
    potential: float
    log_jacobian: float
    relative_error: float

    @property
    def probability(self) -> float:
        return sum(course.probability for course in self.arriving)

    @property
    def probability_error(self) -> float:
        return sum(course.error for course in self.courses)

    @property
    def noise_energy(self) -> float:
        return float(self.z @ self.z / 2)

    @property
    def log_weight(self) -> float:
        """Of all that the flux holds but the probability."""
        return -self.potential - self.noise_energy - self.log_jacobian


@dataclass(frozen=True)
class Move:
    """From `start` through the points `through`, of which the last is its end.

    Those points must fix the noise. If only its direction matters, `radius` fixes its length.
    """

    kernel: ScriptedKernel
    noise: Noise
    start: Floats
    through: Floats
    radius: float | None = None

    def reversed(self) -> Move:
        through = np.vstack([self.through[:-1], self.start])
        return Move(self.kernel, self.noise, self.through[-1], through, self.radius)

    def call(self, variates: Variates, z: Floats) -> Call:
        return self.kernel(self.start, self.noise.into(variates, z))

    def places(self, call: Call) -> list[int] | None:
        """Where the move's points are among those of that call."""
        places = [self.kernel.place(call, point) for point in self.through]
        found = [place for place in places if place is not None]
        return found if len(found) == len(places) else None

    def is_proposed_by(self, call: Call) -> bool:
        return self.places(call) is not None

    def miss(
        self, variates: Variates, places: list[int], z: Floats, shift: Floats | float = 0
    ) -> Floats:
        """By how much the points at those places miss the move's, from a shifted start."""
        points = self.kernel(self.start + shift, self.noise.into(variates, z)).points
        reached = points[places] if max(places) < len(points) else self.through * np.nan
        too_long = [] if self.radius is None else [norm(z) - self.radius]
        return np.concatenate([(reached - self.through).ravel(), too_long])

    def solve(self, variates: Variates, places: list[int], z: Floats) -> tuple[Floats, bool] | None:
        """A least-squares point, and whether it is a root, by Gauss-Newton and Broyden's update.

        The points are those that the sampler evaluates, so a rejection does not hide them.
        """

        def miss(z: Floats) -> Floats:
            return self.miss(variates, places, z)

        residual = miss(z)
        slopes = None
        for _ in range(_NEWTON_STEPS):
            if norm(residual) < _NEWTON_AIM * self.kernel.tolerance:
                return z, True
            is_fresh = slopes is None
            if slopes is None:
                slopes = forward_slopes(miss, z, self.kernel.rounding)
            if not np.isfinite(slopes).all():
                return None
            step = np.linalg.lstsq(slopes, -residual)[0]
            least_gain = self.kernel.tolerance * max(float(norm(residual)), 0.1)
            if is_fresh and norm(slopes @ step) < least_gain:
                return z, bool(norm(residual) < self.kernel.tolerance)
            step /= max(1, float(norm(step)) / _LONGEST_STEP)
            z = z + step
            change = miss(z) - residual
            slopes = slopes + np.outer(change - slopes @ step, step) / (step @ step)
            if not norm(residual + change) < 0.9 * norm(residual):
                slopes = None
            residual = residual + change
        return (z, True) if norm(residual) < self.kernel.tolerance / _SAFETY else None

    def way(self, variates: Variates, z: Floats, thorough: bool = False) -> Way:
        """If no course reaches the move's points, its Jacobian is NaN."""
        kernel = self.kernel
        enumeration = Enumeration(kernel, self.noise.uniforms, self.is_proposed_by, thorough)
        call = self.call(variates, z)
        courses = enumeration.courses(call)
        reaching = [course for course in courses if self.is_proposed_by(course.call)]
        arriving = [each for each in reaching if kernel.same(each.call.draw, self.through[-1])]
        log_jacobian = np.nan
        error = 0.0
        if reaching:
            # The call in hand comes first, since its slopes may be known.
            given = [each for each in reaching if each.call is call]
            log_jacobian, error = self._log_jacobian((given or reaching)[0].call, z, thorough)
        return Way(z, courses, arriving, kernel.potential(self.start), log_jacobian, error)

    def _log_jacobian(self, call: Call, z: Floats, thorough: bool) -> tuple[float, float]:
        """With a bound on its error. It is the volume that (q, z) sweeps out in (q, the points).

        Where z and the end determine each other, that is |det ∂y/∂z|.
        """
        places = self.places(call)
        assert places
        dimension = len(self.start)
        is_square = len(z) == self.through.size and self.radius is None
        point = z if is_square else np.concatenate([z, np.zeros(dimension)])

        def image(point: Floats) -> Floats:
            if is_square:
                return self.miss(call.variates, places, point)
            noise, shift = np.split(point, [len(z)])
            return np.concatenate([self.miss(call.variates, places, noise, shift), shift])

        if thorough:
            step = max(_CENTRAL_STEP, self.kernel.rounding ** (1 / 3))
            estimates = [_central_slopes(image, point, size) for size in (step, 3 * step)]
        else:
            estimates = [forward_slopes(image, point, self.kernel.rounding)]
        if not np.isfinite(estimates).all():
            raise UnreadableError
        values = np.linalg.svd(estimates, compute_uv=False)
        if not values.max() < _WORST_CONDITION * min(float(values.min()), 1):
            raise UnreadableError
        logs = np.log(values).sum(axis=1)
        by_missing = (1 + norm(z)) * norm(image(point)) / values.min()
        return float(logs[0]), float(_SAFETY * (np.ptp(logs) + by_missing))


def forward_slopes(function: Callable[[Floats], Floats], point: Floats, rounding: float) -> Floats:
    step = float(max(_FORWARD_STEP, np.sqrt(rounding)))
    shifted = np.array([function(point + shift) for shift in step * np.eye(len(point))])
    return np.asarray((shifted - function(point)).T / step)


def _central_slopes(function: Callable[[Floats], Floats], point: Floats, step: float) -> Floats:
    shifts = step * np.eye(len(point))
    changes = np.array([function(point + shift) - function(point - shift) for shift in shifts])
    return np.asarray(changes.T / (2 * step))
