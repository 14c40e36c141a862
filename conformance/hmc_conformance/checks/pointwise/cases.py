"""A case is a problem and a start z = (q, p), with all that the oracle says about it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np

from hmc_conformance.checks.pointwise.rounding import SAFETY, Conditioning, conditioning
from hmc_conformance.checks.pointwise.sensitivity import Jacobians, Sensitivity, Tangents
from hmc_conformance.problems.problem import Problem
from hmc_conformance.trace.trajectories import DIVERGENCE
from hmc_reference import leapfrog
from hmc_reference.arithmetic import Floats

Reach = Literal["smooth", "steep", "harsh"]

# The oracle works to this many decimal digits.
DIGITS = 30
# Error bounds are first order, so one above this share of the spread supports no conclusion.
COARSEST = 0.01
# An error is put down to rounding up to this many times the measured noise.
NOISE_MARGIN = 30
# A fixed-point iteration contracts if ε times the highest frequency is below this.
_CONTRACTION_LIMIT = 1.2
# A start is perturbed by this fraction of the spread. That is far more than rounding moves a point,
# and far less than a step.
_PERTURBATION = 1e-3


class Setup:
    """A problem, with the spread of each coordinate of z.

    A `generated` problem is small and smooth, and runs in mpmath. Any other may be none of those.
    The leapfrog on `guide` gives the tolerances. It is the same problem, but may have another step.
    """

    def __init__(
        self, problem: Problem, scale: Floats, generated: bool, guide: Problem | None = None
    ) -> None:
        self.problem = problem
        self.scale = scale
        self.generated = generated
        self.guide = guide or problem
        self.flip: Floats = np.repeat([1.0, -1.0], problem.dimension)
        self._others: dict[tuple[float, bool], Setup] = {}

    @cached_property
    def oracle(self) -> Any:
        return self.problem.oracle(DIGITS) if self.generated else self.guide.reference

    @property
    def follows_guide(self) -> bool:
        return self.problem.step_size == self.guide.step_size

    def energy(self, z: Floats) -> Any:
        return leapfrog.energy(self.guide.reference.system, *halves(z))

    def at_step(self, step_size: float, keep_guide: bool = True) -> Setup:
        """At about that step size. Each is made once, because adapters cache by identity."""
        step_size = float(f"{step_size:.3g}")
        key = step_size, keep_guide
        if key not in self._others:
            guide = self.guide if keep_guide else self.guide.with_step_size(step_size)
            problem = self.problem.with_step_size(step_size)
            self._others[key] = Setup(problem, self.scale, self.generated, guide)
        return self._others[key]


class Case:
    def __init__(self, setup: Setup, scores: Sequence[float], start: Floats) -> None:
        self.setup = setup
        self.problem = setup.problem
        self.scale = setup.scale
        self.scores = scores
        self.start = start

    def on(self, setup: Setup) -> Case:
        """The same start, at another step size."""
        other = Case(setup, self.scores, self.start)
        if setup.guide is self.setup.guide:
            other.sensitivity = self.sensitivity
        return other

    @cached_property
    def end(self) -> Floats:
        """The oracle's Φ(z)."""
        return np.concatenate(self.setup.oracle.integrate(*halves(self.start))).astype(float)

    @cached_property
    def alpha(self) -> float:
        """The oracle's α(z)."""
        return float(self.setup.oracle.accept_probability(*halves(self.start)))

    @cached_property
    def path(self) -> Floats:
        """The L + 1 points in float64, which is enough for the tolerances."""
        return self._path(self.start)

    @cached_property
    def energies(self) -> Floats:
        return np.asarray(self.setup.energy(self.path))

    @cached_property
    def sensitivity(self) -> Sensitivity:
        method = Jacobians if self.setup.generated else Tangents
        return method(self.setup.guide, *halves(self.path), halves(self.scale)[0])

    @cached_property
    def bounds(self) -> Conditioning:
        return conditioning(self.sensitivity)

    @cached_property
    def stable(self) -> bool:
        """The path does not diverge and ends inside any wall, so it has `bounds`."""
        inside = self.energies[np.isfinite(self.energies)]
        ends_inside = np.isfinite(self.energies[-1]) and self.is_near(self.path)
        return bool(ends_inside and np.ptp(inside) < DIVERGENCE)

    @cached_property
    def inside(self) -> bool:
        """The path meets no wall, where a sampler might give up or reflect."""
        return bool(np.isfinite(self.energies).all())

    @cached_property
    def gentle(self) -> bool:
        """Other integrators should manage this path too."""
        highest = _CONTRACTION_LIMIT / self.setup.guide.step_size
        return self.stable and self.inside and self.sensitivity.curvature() < highest**2

    @cached_property
    def marginal(self) -> bool:
        """Whether rounding could decide if the path meets a wall, or if it diverges."""
        signs = np.random.default_rng(0).choice([-1, 1], (4, len(self.start)))
        starts = self.start + _PERTURBATION * self.scale * np.vstack(
            [0 * self.start, signs, -signs]
        )
        energies = self.setup.energy(self._path(starts))
        outcomes = [energies[-1] - energies[0] < DIVERGENCE, np.isfinite(energies).all(axis=0)]
        return any(outcome.any() and not outcome.all() for outcome in outcomes)

    @cached_property
    def target_noise(self) -> Floats:
        """The error allowed in Φ(z), and last in ΔH, for rounding within a user's own functions."""

        def outcome(z: Floats) -> Floats:
            end = self._path(z)[-1]
            return np.append(end, self.setup.energy(end) - self.setup.energy(z))

        if self.setup.generated:
            return np.zeros(len(self.start) + 1)
        return NOISE_MARGIN * noise(outcome, self)

    def is_near(self, z: Floats) -> bool:
        """False for a path that has run away, and for NaN."""
        return bool((abs(z - self.start) < 100 * self.scale).all())

    def tolerance(self, unit: float) -> Floats:
        """The error allowed in each coordinate of Φ(z)."""
        return SAFETY * unit * self.bounds.forward + self.target_noise[:-1]

    def _path(self, z: Floats) -> Floats:
        points = self.setup.guide.reference.path(*halves(z))
        return np.array([np.concatenate(point, axis=-1) for point in points])


def halves(z: Floats) -> tuple[Floats, Floats]:
    dimension = z.shape[-1] // 2
    return z[..., :dimension], z[..., dimension:]


def noise(function: Callable[[Floats], Floats], case: Case) -> Floats:
    """The rounding noise in each output of a black box: its residuals from a quartic on a line.

    A fault is smooth, and rounding is not. So this sees the sampler's own precision and
    conditioning, whatever dtype it returns. The points are uneven, or the errors could line up.
    """
    rng = np.random.default_rng(0)
    offsets = rng.uniform(-1, 1, 14)
    direction = rng.uniform(0.5, 1, len(case.start))
    points = [case.start + _PERTURBATION * offset * direction * case.scale for offset in offsets]
    values = np.array([function(point) for point in points])
    basis = np.linalg.qr(np.vander(offsets, 5)).Q
    values = values - values[0]
    return np.asarray(abs(values - basis @ (basis.T @ values)).max(axis=0))
