"""A sampler's first transition, as a function of its start and its variates."""

from typing import NamedTuple

import numpy as np

from hmc_conformance.balance.generator import ScriptedGenerator
from hmc_conformance.balance.script import (
    Cut,
    Script,
    UnreadableError,
    UnscriptableError,
    Variates,
)
from hmc_conformance.numerics import norm
from hmc_conformance.problems.problem import Problem
from hmc_conformance.samplers.sampler import Sampler
from hmc_conformance.trace.whitening import whitening_of
from hmc_reference.arithmetic import Floats

# Two points are the same within this fraction of a step, or within so many rounding errors.
_SAME_POINT = 1e-6
_SAME_ROUNDINGS = 100
# Two points that are this many steps apart are plainly different.
APART = 0.01
# The search for a way back may take this many calls.
_CALLS_FOR_A_SEARCH = 600
# A standard normal is beyond this value too seldom to matter.
_EXTREME = 7
_OWN_GENERATOR = (
    "It seeds another generator, or draws from a law that cannot be scripted. Take every variate "
    "from `rng` itself."
)


class Call(NamedTuple):
    """Points are whitened, and in units of the step size.

    `points` are the distinct ones at which the sampler evaluated the target, other than its start,
    and last its draw.
    """

    start: Floats
    variates: Variates
    points: Floats
    cuts: list[Cut]
    num_normals: int
    num_uniforms: int

    @property
    def draw(self) -> Floats:
        return np.asarray(self.points[-1])


class ScriptedKernel:
    """It raises `UnreadableError` once it has made `most_calls` calls."""

    def __init__(
        self,
        sampler: Sampler,
        problem: Problem,
        rng: np.random.Generator,
        *,
        rounding: float,
        plain: bool,
        most_calls: int,
    ) -> None:
        self.problem = problem
        self.rng = rng
        self.rounding = rounding
        self.tolerance = max(_SAME_POINT, _SAME_ROUNDINGS * rounding)
        self.calls_left = min(most_calls, _CALLS_FOR_A_SEARCH)
        self._calls_in_reserve = most_calls - self.calls_left
        self._sampler = sampler
        self._plain = plain
        self._whitening = whitening_of(problem)
        self._known: dict[bytes, Call] = {}

    def __call__(self, start: Floats, variates: Variates) -> Call:
        key = b"".join(part.tobytes() for part in (start, *variates))
        if key not in self._known:
            self._known[key] = self.afresh(start, variates)
        return self._known[key]

    def afresh(self, start: Floats, variates: Variates) -> Call:
        self.calls_left -= 1
        if self.calls_left < 0:
            raise UnreadableError
        script = Script(variates, self._plain)
        generator = ScriptedGenerator(script, int(self.rng.integers(2**63)))
        visited: list[bytes] = []
        try:
            draws = self._sampler.sample(
                self.problem, self.position(start), 1, generator, visited=visited
            )
        finally:
            is_scripted = generator.retire()
        if not is_scripted or not (script.num_normals or script.num_uniforms):
            raise UnscriptableError(_OWN_GENERATOR)
        values = np.frombuffer(b"".join(dict.fromkeys(visited)))
        if values.size % len(start):
            raise UnreadableError
        points = self.scaled(values.reshape(-1, len(start)))
        points = np.vstack([points[~self.same(points, start)], self.scaled(draws)])
        return Call(start, variates, points, script.cuts, script.num_normals, script.num_uniforms)

    def allow_confirmation(self) -> None:
        """A mismatch is computed again with more care, which may take all the calls there are."""
        self.calls_left += self._calls_in_reserve
        self._calls_in_reserve = 0

    def ignores_other_normals(self, call: Call, kept: list[int], trials: int) -> bool:
        """Whether the call is the same, thresholds and all, with the others at extreme values."""
        others = np.setdiff1d(range(call.num_normals), kept).astype(int)
        for _ in range(trials if len(others) else 0):
            normals = call.variates.normals.copy()
            normals[others] = self.rng.choice([-_EXTREME, _EXTREME], len(others))
            again = self(call.start, call.variates._replace(normals=normals))
            if again.cuts != call.cuts or not np.array_equal(again.points, call.points):
                return False
        return True

    def same(self, points: Floats, point: Floats) -> np.ndarray:
        return np.asarray(norm(points - point) < self.tolerance)

    def place(self, call: Call, point: Floats) -> int | None:
        """Where the call has that point: the nearest that it evaluated, or else its draw."""
        distances = np.nan_to_num(norm(call.points - point), nan=np.inf)
        places = (int(distances[:-1].argmin()) if len(distances) > 1 else 0, len(distances) - 1)
        return next((place for place in places if distances[place] < self.tolerance), None)

    def scaled(self, q: Floats) -> Floats:
        return np.asarray(self._whitening.position(q) / self.problem.step_size)

    def position(self, point: Floats) -> Floats:
        """In the problem's own coordinates."""
        return np.asarray(self._whitening.unwhitened(point * self.problem.step_size))

    def potential(self, point: Floats) -> float:
        return float(self.problem.potential(self.position(point)))

    def gradient(self, points: Floats) -> Floats:
        """In those units, a leapfrog step of the problem's size has the size 1."""
        gradient = self.problem.gradient(self.position(points))
        return np.asarray(self._whitening.gradient(gradient) * self.problem.step_size)
