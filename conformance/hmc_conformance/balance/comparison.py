"""The flux of a move against that of its reverse.

A match may be found by any shortcut. A mismatch must survive every other explanation.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from hmc_conformance.balance.flux import Move, Way, forward_slopes
from hmc_conformance.balance.forward import MOST_POINTS, Forward, leapfrog_noise
from hmc_conformance.balance.kernel import APART, Call
from hmc_conformance.balance.script import UnreadableError, Variates
from hmc_conformance.numerics import norm
from hmc_reference.arithmetic import Floats

# Fluxes never need to agree more closely than this, which leaves room for an implicit solver.
LEAST_TOLERANCE = 2e-5
# Nor more closely than this many times the error of a central difference.
_ROUNDINGS_ALLOWED = 100
# A match within a looser tolerance than this shows too little.
_LOOSEST_TOLERANCE = 0.1
# A move may begin in this many different ways, for each of which its noise is sought.
_MOST_OPENINGS = 8
# Two values of the noise are the same within this many times the distance that two points are.
_SAME_NOISE = 100
# A point that is within this many times that distance may be meant for the same one.
_NEAR_MISS = 300
# The force is constant if it differs by under this fraction at two points that are apart.
_SAME_FORCE = 1e-9
# Normals count as unused if this many sets of extreme values change nothing.
_UNUSED_TRIALS = 16
# A move counts as affine in its noise if it is so at this many other values.
_AFFINE_TRIALS = 2


class Gap(NamedTuple):
    """Two fluxes, in the same unit, and how far apart their errors could put them."""

    forward: float
    backward: float
    error: float
    tolerance: float

    @property
    def is_closed(self) -> bool:
        return abs(self.backward - self.forward) <= self.tolerance

    @property
    def relative(self) -> float:
        """From -1, where there is no way back, to 1."""
        return (self.backward - self.forward) / max(self.forward, self.backward)

    @property
    def relative_tolerance(self) -> float:
        return self.tolerance / max(self.forward, self.backward)


@dataclass
class Direction:
    """The ways of making a move that have been found."""

    move: Move
    ways: list[Way] = field(default_factory=list)

    def add(self, variates: Variates, z: Floats) -> None:
        nearest = min((norm(way.z - z) for way in self.reaching), default=np.inf)
        if nearest > _SAME_NOISE * self.move.kernel.tolerance:
            self.ways.append(self.move.way(variates, z))

    def solve(self, variates: Variates, places: list[int], z: Floats) -> bool:
        """Whether the search was settled, by a root or by there being none."""
        found = self.move.solve(variates, places, z)
        if found and found[1]:
            self.add(variates, found[0])
        return found is not None and (found[1] or len(z) < len(self.move.start))

    @property
    def reaching(self) -> list[Way]:
        """The ways by which the move is at least proposed."""
        return [way for way in self.ways if np.isfinite(way.log_jacobian)]


class Comparison:
    def __init__(self, forward: Forward) -> None:
        self.forth = Direction(forward.move)
        self.back = Direction(forward.move.reversed())
        self._forward = forward
        self._kernel = forward.move.kernel
        self._variates = forward.call.variates
        self._leapfrog_noise = leapfrog_noise(forward)
        self._is_settled = True
        count = len(forward.move.through)
        self._places_forth = forward.path[-count:]
        self._places_back = [*forward.path[: count - 1], forward.path[-1]]

    def gap(self) -> Gap:
        """It is either closed, or an imbalance. It raises if it can be shown to be neither."""
        self.forth.add(self._variates, self._forward.z)
        if not self.forth.reaching:
            raise UnreadableError
        for _ in self._search():
            if closed := self._closed_gap():
                return closed
        if not self._is_conclusive():
            raise UnreadableError
        self._kernel.allow_confirmation()
        for direction in (self.forth, self.back):
            direction.ways = [
                direction.move.way(way.courses[0].call.variates, way.z, thorough=True)
                for way in direction.reaching or direction.ways
            ]
        return self._closed_gap() or self._between(*self.counterparts())

    @property
    def has_inside(self) -> bool:
        return len(self._forward.inside) > 0

    def retracing(self) -> list[Way]:
        """The ways back that pass through a point inside the move's path."""
        return self._along_path(self.back)

    def counterparts(self) -> tuple[list[Way], list[Way]]:
        """The ways that must balance: those along the move's path, if any returns along it."""
        if retracing := self.retracing():
            return self._along_path(self.forth), retracing
        return self.forth.reaching, self.back.reaching or self.back.ways

    def _along_path(self, direction: Direction) -> list[Way]:
        return [
            way
            for way in direction.reaching
            if any(
                self._kernel.same(course.call.points, point).any()
                for course in way.courses
                if direction.move.is_proposed_by(course.call)
                for point in self._forward.inside
            )
        ]

    def _search(self) -> Iterator[None]:
        """It yields whenever there may be a new way."""
        if self._leapfrog_noise is not None:
            # A proposal returns with the momentum flipped, a tree without, and a window with both.
            self.back.add(self._variates, -self._leapfrog_noise)
            yield
            self.back.add(self._variates, self._leapfrog_noise)
            yield
            self._close_near_misses()
            yield
        for z in self._first_guesses():
            if self.retracing() or (self.back.reaching and not self.has_inside):
                break
            self.back.solve(self._variates, self._places_back, z)
            yield
        for direction, places in ((self.forth, self._places_forth), (self.back, self._places_back)):
            for way in (self._along_path(direction) or direction.reaching)[:1]:
                direction.add(self._variates, self._flipped(way.z))
                yield
            if direction.ways:
                yield from self._other_openings(direction, places)

    def _close_near_misses(self) -> None:
        """Rounding may have left the leapfrog's momentum a little off the way back."""
        for way in [way for way in self.back.ways if np.isnan(way.log_jacobian)]:
            calls = [course.call for course in way.courses]
            distances = [norm(call.points - self.forth.move.start) for call in calls]
            nearest = int(np.argmin([np.nanmin(each) for each in distances]))
            if np.nanmin(distances[nearest]) < _NEAR_MISS * self._kernel.tolerance:
                places = [int(np.nanargmin(distances[nearest]))]
                self._is_settled &= self.back.solve(calls[nearest].variates, places, way.z)

    def _first_guesses(self) -> list[Floats]:
        """The way back should set out towards the point before the draw."""
        forward = self._forward
        points = np.vstack([forward.call.start, forward.call.points[forward.path]])
        count = len(forward.move.noise.normals)
        aimed = -forward.z
        if count:
            normals = np.linalg.lstsq(forward.opening[:, :count], points[-2] - points[-1])[0]
            size = norm(forward.z[:count]) / norm(normals) if forward.move.radius else 1
            aimed = np.concatenate([size * normals, forward.z[count:]])
        return [aimed, self._flipped(forward.z)]

    def _flipped(self, z: Floats) -> Floats:
        return np.where(np.arange(len(z)) < len(self.forth.move.noise.normals), -z, z)

    def _other_openings(self, direction: Direction, places: list[int]) -> Iterator[None]:
        """A Hastings term may sum over a mixture, so the noise is sought under each part."""
        way = (self._along_path(direction) or direction.reaching or direction.ways)[0]
        first = self._forward.path[0]
        openings = {
            course.call.points[first].tobytes(): course.call
            for course in way.courses
            if first < len(course.call.points)
        }
        if len(openings) > _MOST_OPENINGS:
            raise UnreadableError
        for call in openings.values() if len(openings) > 1 else ():
            reached = [direction.move.call(call.variates, each.z) for each in direction.reaching]
            if not any(map(direction.move.is_proposed_by, reached)):
                z = self._opening_alike(direction, call.variates, way)
                self._is_settled &= direction.solve(call.variates, places, z)
                yield

    def _opening_alike(self, direction: Direction, variates: Variates, way: Way) -> Floats:
        """The noise with which those choices begin the way's path. A long one has many roots."""
        first = self._forward.path[0]
        proposing = (each.call for each in way.courses if direction.move.is_proposed_by(each.call))
        call = next(proposing, None)
        if call is None or not self.has_inside or first >= len(call.points):
            return way.z
        found = replace(direction.move, through=call.points[[first]]).solve(
            variates, [first], way.z
        )
        return found[0] if found else way.z

    def _is_conclusive(self) -> bool:
        """Whether no way can have been missed that would even out the two fluxes."""
        ways = self.forth.ways + self.back.ways
        if not self._is_settled or any(map(self._rests_on_fixed_normals, ways)):
            return False
        if any(
            map(self._has_constant_force, (course.call for way in ways for course in way.courses))
        ):
            return False
        # Later choices, such as the order of a scan, may give other paths that were not tried.
        if self._leapfrog_noise is None and any(map(self._branches, ways)):
            return False
        if self.retracing():
            return True
        # A proposal that is folded at a wall has other ways, by the wall's mirror images.
        if self._kernel.problem.wall:
            return False
        is_leapfrog_path = self._leapfrog_noise is not None and self.has_inside
        if is_leapfrog_path and not any(way.arriving for way in self.back.ways):
            return True
        return (
            bool(self.back.reaching) and self._is_affine(self.forth) and self._is_affine(self.back)
        )

    def _rests_on_fixed_normals(self, way: Way) -> bool:
        """A normal that does not move the draw was held fixed, and may bear on its probability.

        The threshold of a float is not seen, so a call with one cannot show that it does not.
        """
        noise = self.forth.move.noise.normals
        return any(
            any(cut.is_float for cut in call.cuts)
            or not self._kernel.ignores_other_normals(call, noise, _UNUSED_TRIALS)
            for call in (course.call for course in way.arriving or way.courses[:1])
            if call.num_normals > len(noise)
        )

    def _has_constant_force(self, call: Call) -> bool:
        """Under one the leapfrog is exact, so paths with different steps can end at one point."""
        points = np.vstack([call.start, call.points[:MOST_POINTS]])
        gradients = self._kernel.gradient(points)
        are_alike = norm(gradients[:, None] - gradients) <= _SAME_FORCE * norm(gradients)
        return bool((are_alike & (norm(points[:, None] - points) > APART)).any())

    def _branches(self, way: Way) -> bool:
        """Whether two courses that begin alike differ by the move's last point."""
        first = self._forward.path[0]
        last = self._forward.path[-1]
        paths = [each.call.points for each in way.courses if last < len(each.call.points) - 1]
        beginnings = {points[first].tobytes() for points in paths}
        return len({points[[first, last]].tobytes() for points in paths}) > len(beginnings)

    def _is_affine(self, direction: Direction) -> bool:
        move = direction.move
        way = direction.reaching[0]
        call = next(course.call for course in way.courses if move.places(course.call))
        places = move.places(call)
        assert places

        def miss(z: Floats) -> Floats:
            return move.miss(call.variates, places, z)

        slopes = forward_slopes(miss, way.z, self._kernel.rounding)
        tolerance = np.sqrt(self._kernel.tolerance)
        others = self._kernel.rng.standard_normal((_AFFINE_TRIALS, len(way.z)))
        return all(norm(miss(z) - slopes @ (z - way.z)) < tolerance for z in others)

    def _closed_gap(self) -> Gap | None:
        """A kernel may be in balance way by way, or only in their sum."""
        gaps = [self._between(self.forth.ways[:1], [way]) for way in self.back.ways]
        if gaps:
            gaps.append(self._between(self.forth.ways, self.back.ways))
            gaps.append(self._between(*self.counterparts()))
        closed = next((gap for gap in gaps if gap.is_closed), None)
        if closed and not closed.relative_tolerance < _LOOSEST_TOLERANCE:
            raise UnreadableError
        return closed

    def _between(self, forth: list[Way], back: list[Way]) -> Gap:
        unit = self.forth.ways[0]

        def flux_and_error(way: Way) -> tuple[float, float]:
            # A way that is never proposed has no Jacobian, and the move's own gives its scale.
            if np.isnan(way.log_jacobian):
                way = way._replace(log_jacobian=unit.log_jacobian)
            weight = np.exp(way.log_weight - unit.log_weight)
            error = way.probability * way.relative_error + way.probability_error
            return weight * way.probability, weight * error

        (forward, backward), errors = np.transpose(
            [np.sum([flux_and_error(way) for way in ways], axis=0) for ways in (forth, back)]
        )
        if not (0 < forward < np.inf and np.isfinite(backward + errors.sum())):
            raise UnreadableError
        least = max(LEAST_TOLERANCE, _ROUNDINGS_ALLOWED * self._kernel.rounding ** (2 / 3))
        tolerance = errors.sum() + least * max(forward, backward)
        return Gap(float(forward), float(backward), float(errors.sum()), float(tolerance))
