"""What calls on floats can show: a counterexample, or that the map on symbols is not the code's.

Nothing counts that rounding could explain, however much the path amplifies it.

A round trip's miss counts if it is nearly the same from neighbouring starts. A defect in the
Jacobian or the velocity counts if it is the same at three scales, even where a sampler would reject
the proposal, unless the path is given up at a wall. Two ends for one start get exit 2, or exit 1 if
a round trip misses under `hmc` or `nuts`.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from hmc_conformance.commands._proof_trials import ORDINARY, Trial
from hmc_conformance.errors import SamplerError
from hmc_conformance.problems.problem import Problem
from hmc_conformance.samplers.sampler import Sampler
from hmc_reference.arithmetic import Floats
from hmc_reference.targets import Field
from hmc_spec.symbolic import Result, wording
from hmc_spec.symbolic.evaluation import evaluate
from hmc_spec.symbolic.runs import Run

# A start's neighbours are this far off, for its size. Coarse arithmetic may not notice the nearest.
_NUDGES = (1e-6, 1e-5, 1e-4, 1e-3) * 2
# A miss must exceed the change in it that a move of this size would make, at any neighbour's rate.
_REACH = 1e-3
# Two round trips from one start differ if they are apart by this fraction of the miss.
_REPEATABILITY = 1e-3
# Beyond this growth a round trip has so few possible ends that neighbours may share a wrong one.
_STEADY_GROWTH = 10
# A miss must then exceed what this error, which is about a hundred roundings in float32, could grow
# to.
_COARSE_PRECISION = 1e-5
# These are the widths of finite differences.
_WIDTHS = (1e-4, 3e-5, 1e-5)
# A short path lasts for these times √L, so that its longest steps still move a float32.
_DURATIONS = (2e-4, 2e-5, 2e-6)
# A smaller defect than this is never reported.
_SMALLEST_DEFECT = 1e-6
# To see how far rounding errors carry, every value in a run is disturbed by this relative error.
_DISTURBANCE = 1e-12
# That is done to this many copies of the run.
_DISTURBED_COPIES = 4
# No call may take more gradients than this for each step, with ten steps to spare.
_GRADIENTS_PER_STEP = 500


class FloatExperiment:
    """The calls of one trial, made as `check` makes them.

    `error` is the first that one raised, and `varies` is whether one start has had two ends.
    """

    def __init__(self, sampler: Sampler, trial: Trial) -> None:
        self.trial = trial
        self._sampler = sampler
        self._fixed_step = sampler.settings.claimed.fixed_step
        self._flip = np.repeat([1.0, -1.0], trial.dimension)
        self.calls: list[tuple[Floats, Floats]] = []
        self.error: SamplerError | None = None
        self.varies = False

    def search(self, count: int) -> list[Result]:
        """The statements that are refuted at one of `count` starts. The first gets every test."""
        first, *others = self.trial.starts(count)
        found = [*self._involution(first)]
        # At a wall an integrator may reflect, transform or give up, so only reversal is asked.
        if self.trial.is_stable and not self.trial.regime.is_bounded:
            found += self._jacobian(first)
        if self.trial.regime == ORDINARY:
            found += self._order(first)
        return found or self.round_trips(others)

    def round_trips(self, starts: Sequence[Floats]) -> list[Result]:
        """The first that misses, if any does."""
        for start in starts:
            if found := [*self._involution(start)]:
                return found
        return []

    def departure(self, run: Run) -> Floats | None:
        """The start of a call whose end is not that of the map on symbols, if there is one."""
        trial = self.trial
        problem = self.trial.problem
        starts, ends = np.array(self.calls).transpose(1, 0, 2)
        # The first copy is left alone, and the others show how far an error in any value carries.
        shape = (1 + _DISTURBED_COPIES, len(starts))
        sizes = _DISTURBANCE * (np.arange(shape[0]) > 0)[:, None]

        def disturb(value: Any) -> Any:
            return value * (1 + sizes * trial.rng.standard_normal(shape))

        field = Field(trial.target.potential, trial.target.gradient)
        copies = np.broadcast_to(starts * trial.units, (*shape, starts.shape[1]))
        maps = evaluate(run, field, problem.step_size, problem.root, copies, disturb) / trial.units
        sensitivity = np.abs(maps - maps[0]).max(axis=(0, 2)) / _DISTURBANCE
        size = np.abs(np.hstack([starts, maps[0]])).max(axis=1, initial=1)
        allowed = trial.resolution * (size + sensitivity)
        # Near the largest float, the code may overflow where the polynomials do not.
        departs = (allowed < 1e100) & ~(np.abs(ends - maps[0]).max(axis=1) <= allowed)
        return starts[departs.argmax()] if departs.any() else None

    def _end(self, start: Floats, problem: Problem | None = None) -> Floats:
        """Φ, or NaN if the call raises."""
        trial = self.trial
        end = np.full_like(start, np.nan)
        if not np.isfinite(start).all() or (self.error and trial.is_stable):
            return end
        trial.target.gradients_left = _GRADIENTS_PER_STEP * (trial.num_steps + 10)
        q, p = (start * trial.units).reshape(2, -1)
        try:
            end = np.concatenate(self._sampler.integrate(problem or trial.problem, q, p))
        except SamplerError as error:
            self.error = self.error or error
        end = end / trial.units
        if problem is None:
            self.calls.append((start, end))
        return np.asarray(end)

    def _round_trip(self, start: Floats) -> Floats:
        """Φ(z) and F(F(z))."""
        end = self._end(start)
        return np.array([end, self._end(end * self._flip) * self._flip])

    def _involution(self, start: Floats) -> Iterator[Result]:
        end, back = trip = self._round_trip(start)
        miss = np.abs(back - start).max()
        size = np.abs([start, end]).max(initial=1)
        if not self.trial.resolution * size < miss < np.inf or self._is_given_up(start, end):
            return
        found = f"the round trip misses its start by {miss:.3g}"
        # The same bits go in, so a change that is anywhere near the miss is not from rounding.
        if np.abs(self._round_trip(start) - trip).max() > _REPEATABILITY * miss:
            self.varies = True
            # Other claims allow a random step size, which the two legs need not share.
            if self._fixed_step and self.trial.is_stable and miss > _SMALLEST_DEFECT * size:
                varies = "A second round trip differs, so it is random or keeps state."
                yield self._refuted("involution", start, found, varies)
        elif all(miss > error for error in self._rounding_errors(start, trip, size)):
            yield self._refuted("involution", start, found)

    def _is_given_up(self, start: Floats, end: Floats) -> bool:
        """A path that meets a wall may stop beyond it, or stay where it began."""
        trial = self.trial
        q, there = (np.split(z * trial.units, 2)[0] for z in (start, end))
        stays = np.allclose(there, q, rtol=1e-12, atol=0)
        return trial.regime.is_bounded and (stays or not trial.target.contains(there))

    def _rounding_errors(self, start: Floats, trip: Floats, size: float) -> Iterator[float]:
        """Estimates of what rounding adds to a round trip. A true miss exceeds them all.

        It is nearly the same from a neighbouring start, where one that comes from rounding changes
        by about its own size. And it is more than either leg could make of one rounding.
        """
        end, back = trip
        for distance in _NUDGES:
            direction = self.trial.rng.standard_normal(len(start))
            nudge = distance * np.abs(start).max(initial=1) * direction
            other_end, other_back = self._round_trip(start + nudge)
            yield _REACH / distance * np.abs(other_back - back - nudge).max()
            yield self._amplified(size, nudge, other_end - end)
            nudge = distance * size * direction
            yield self._amplified(
                size, nudge, self._end(end * self._flip + nudge) - back * self._flip
            )

    def _amplified(self, size: float, nudge: Floats, response: Floats) -> float:
        growth = np.abs(response).max() / np.abs(nudge).max()
        precision = self.trial.resolution if growth < _STEADY_GROWTH else _COARSE_PRECISION
        return float(precision * size * growth)

    def _jacobian(self, start: Floats) -> Iterator[Result]:
        def pushed(directions: Floats, width: float) -> Floats:
            ends = [self._end(start + x) - self._end(start - x) for x in width * directions]
            return np.array(ends) / (2 * width)

        def area(pair: Floats) -> float:
            (q, p), (other_q, other_p) = pair.reshape(2, 2, -1)
            return float(q @ other_p - p @ other_q)

        pair = self.trial.rng.standard_normal((2, len(start))) / np.sqrt(len(start))
        if change := self._limit(lambda width: area(pushed(pair, width)) - area(pair), _WIDTHS):
            # A symplectic map keeps volume, so only now is the whole Jacobian worth its calls.
            axes = np.eye(len(start))
            if excess := self._limit(lambda width: np.linalg.det(pushed(axes, width)) - 1, _WIDTHS):
                yield self._refuted("unit-jacobian", start, f"det J - 1 is {excess:.3g}")
            found = f"uᵀ(JᵀΩJ - Ω)v is {change:.3g} for two random directions"
            yield self._refuted("symplectic", start, found)

    def _order(self, start: Floats) -> Iterator[Result]:
        durations = [duration * self.trial.num_steps**0.5 for duration in _DURATIONS]
        if error := self._limit(partial(self._velocity_error, start), durations):
            found = f"but as ε goes to 0, the relative error in d(q, p)/dt tends to {error:.3g}"
            yield self._refuted("order", start, found, wording.ORDER_ZERO)

    def _velocity_error(self, start: Floats, duration: float) -> float:
        """Against Hamilton's equations at the midpoint. A free step may go at any speed."""
        trial = self.trial
        problem = trial.with_step_size(duration / trial.num_steps)
        end = self._end(start, problem)
        q, p = np.split((start + end) / 2 * trial.units, 2)
        exact = np.concatenate([problem.inverse_mass @ p, -trial.target.gradient(q)]) / trial.units
        velocity = (end - start) / duration
        speed = velocity @ exact / (exact @ exact)
        expected = exact if self._fixed_step or speed <= 0 else speed * exact
        return float(np.linalg.norm(velocity - expected) / np.linalg.norm(exact))

    def _limit(self, defect: Callable[[float], float], sizes: Sequence[float]) -> float | None:
        """A defect that is the same at every size, within 1%.

        Truncation error shrinks with the size, and rounding error, chaos and jumps grow.
        """
        first = defect(sizes[0])
        if not max(_SMALLEST_DEFECT, 100 * self.trial.resolution) < abs(first) < np.inf:
            return None
        settles = all(abs(defect(size) - first) < abs(first) / 100 for size in sizes[1:])
        return first if settles else None

    def _refuted(self, name: str, start: Floats, found: str, *remarks: str) -> Result:
        scope = f"d = {self.trial.dimension}; L = {self.trial.num_steps}"
        details = (f"Witness: with {self.trial.witness(start)}, {found}.", *remarks)
        statement = wording.statement(name, "refuted", self._fixed_step)
        return Result(name, "refuted", scope, statement, details)
