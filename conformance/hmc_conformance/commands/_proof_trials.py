"""The problems and starts at which an integrator is tried on floats, before any proof."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from hmc_conformance.problems.problem import Problem
from hmc_conformance.settings import MassKind
from hmc_reference import Target
from hmc_reference.arithmetic import Arithmetic, Floats
from hmc_reference.targets import Field

# These d and L go beyond the proof's. Most are just past a round number, where code tends to change
# its method.
_DIMENSIONS = (4, 5, 6, 7, 8, 11, 17, 33, 65, 129)
_LENGTHS = (5, 6, 7, 8, 11, 17, 33, 65, 129, 257, 1025)
# In these pairs both d and L are larger.
_BOTH = ((5, 6), (12, 12), (33, 51))
# The fastest frequency is below 2.5, so a step up to this size is stable.
_LONGEST_STEP = 0.3
# A path that lasts up to this time is not chaotic.
_LONGEST_TIME = 3
# These are the sizes of the starts, in powers of ten. The first start of a trial is typical, and
# the others may be far out.
_MOMENTA = (0, 1, 2, 3, 0, 4, 6, 0, 9, 12, 0, -6)
_POSITIONS = (0, 0, 0, 0, 2, 0, 0, 6, 0, 0, 12, -6)


class Regime(NamedTuple):
    """The mass's diagonal runs from `lightest` to `heaviest`. None is for a stable step size."""

    lightest: float = 0.5
    heaviest: float = 2
    step_size: float | None = None
    is_bounded: bool = False


ORDINARY = Regime()
_BOUNDED = Regime(is_bounded=True)
_BADLY_SCALED = Regime(1e-4, 1e4)
_REGIMES = (
    *(ORDINARY, _BOUNDED, _BADLY_SCALED, Regime(1e-8, 2e-8), Regime(5e7, 1e8)),
    *(Regime(step_size=size) for size in (1e-6, 1.1, 12.0, 1100.0)),
)


class Ripple(Target):
    """U = |x|²/2 + sin(x₁ + x₂/2 + x₃/3 + ...), for x = scales × q, and +inf beyond the bounds.

    Its curvature in x is bounded, so that a large momentum does not make a path chaotic.
    """

    def __init__(self, scales: Floats, lower: Floats, upper: Floats) -> None:
        self.dimension = len(scales)
        self.scales = scales
        self._bounds = lower, upper
        self._wave_vector = 1 / np.arange(1, self.dimension + 1)
        self.wall = "inf" if np.isfinite(self._bounds).any() else None
        self.gradients_left = np.inf

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        return self._bounds

    def field(self, arithmetic: Arithmetic) -> Field:
        return Field(self.potential, self._rationed_gradient)

    def contains(self, q: Floats) -> Any:
        return ((self._bounds[0] <= q) & (q <= self._bounds[1])).all(axis=-1)

    def potential(self, q: Floats) -> Any:
        x = self.scales * q
        return np.where(
            self.contains(q), (x * x).sum(-1) / 2 + np.sin(x @ self._wave_vector), np.inf
        )[()]

    def gradient(self, q: Floats) -> Any:
        x = self.scales * q
        return self.scales * (x + np.cos(x @ self._wave_vector)[..., None] * self._wave_vector)

    def _rationed_gradient(self, q: Floats) -> Any:
        self.gradients_left -= 1
        if self.gradients_left < 0:
            raise RuntimeError("it goes on asking for gradients, far beyond what L steps need")
        return self.gradient(q)

    def __str__(self) -> str:
        return f"x @ x/2 + sin(x @ (1/arange(1, {self.dimension + 1}))) for x = q*sqrt(diag(M))"


class Trial:
    """One problem. Its points z = (q, p) are in `units`, in which U and the mass are well scaled.

    `resolution` is the relative error that rounding could cause in every call alike, such as
    through an inverse of the mass, and that no comparison of calls would therefore show.
    """

    def __init__(
        self, dimension: int, num_steps: int, regime: Regime, kind: MassKind, seed: Sequence[int]
    ) -> None:
        self.dimension = dimension
        self.num_steps = num_steps
        self.regime = regime
        self.rng = np.random.default_rng(seed)
        self._name = f"trial {seed[-1]}, d = {dimension}, L = {num_steps}"
        self._mass = _mass(dimension, regime, kind, self.rng)
        scales = np.sqrt(np.diag(self._mass))
        self.units = np.concatenate([1 / scales, scales])
        self.resolution = 1e-9 + 1e-14 * max(scales.max(), 1) ** 2 / min(scales.min(), 1) ** 2
        lower = np.full(dimension, -np.inf)
        upper = np.full(dimension, np.inf)
        if regime.is_bounded:
            lower[::2] = -1 / scales[::2]
            upper[-1] = 1 / scales[-1]
        self.target = Ripple(scales, lower, upper)
        # All are kept, since adapters cache by `id`, which a later problem could otherwise inherit.
        self._problems: list[Problem] = []
        stable = min(_LONGEST_STEP, _LONGEST_TIME / num_steps) * self.rng.uniform(0.5, 1)
        self.problem = self.with_step_size(regime.step_size or float(f"{stable:.3g}"))
        self.is_stable = self.problem.step_size <= _LONGEST_STEP

    def with_step_size(self, step_size: float) -> Problem:
        name = f"{self._name}, ε = {step_size:g}"
        self._problems.append(
            Problem(self.target, step_size, self.num_steps, self._mass, name=name)
        )
        return self._problems[-1]

    def starts(self, count: int) -> Iterator[Floats]:
        """The first is typical, and then the sizes go round, from a random place."""
        first = self.rng.integers(len(_MOMENTA))
        for turn in [0, *np.arange(first, first + count - 1) % len(_MOMENTA)]:
            q, p = self.rng.standard_normal((2, self.dimension))
            q = np.tanh(q) if self.regime.is_bounded else q * 10.0 ** _POSITIONS[turn]
            yield np.concatenate([q, p * 10.0 ** _MOMENTA[turn]])

    def witness(self, start: Floats) -> str:
        """In full where it fits on a few lines. The seed gives the same trial again."""

        def text(values: Any) -> str:
            return str(values.tolist()) if self.dimension <= 3 else f"({_extent(values)})"

        q, p = np.split(start * self.units, 2)
        bounds = f"bounds = {text(np.array(self.problem.bounds))}, " if self.target.wall else ""
        return (
            f"U = {self.target}, {bounds}M = {text(self._mass)}, ε = {self.problem.step_size}, "
            f"L = {self.num_steps}, q = {text(q)}, p = {text(p)}"
        )


def _extent(values: Floats) -> str:
    return f"entries from {values.min():.3g} to {values.max():.3g}"


def _mass(dimension: int, regime: Regime, kind: MassKind, rng: np.random.Generator) -> Any:
    if kind == "identity":
        return np.eye(dimension)
    diagonal = np.geomspace(regime.lightest, regime.heaviest, dimension)
    scales = np.sqrt(rng.permutation(diagonal) * rng.uniform(0.8, 1, dimension))
    if kind == "diagonal":
        return np.diag(scales**2)
    direction = rng.choice([-1, 1], dimension) * rng.uniform(0.5, 1, dimension)
    # The eigenvalues of this are 1 and 2.
    correlated = np.eye(dimension) + np.outer(direction, direction) / (direction @ direction)
    return correlated * np.outer(scales, scales)


def plan(dimensions: Sequence[int], lengths: Sequence[int]) -> list[tuple[int, int, Regime]]:
    """Each trial's d, L and regime: the proof's own d and L in every regime, then larger ones."""
    least = min(dimensions)
    shortest = min(lengths)
    wider = [(d, max(shortest, 2)) for d in _DIMENSIONS if d > least and d not in dimensions]
    longer = [(max(least, 2), n) for n in _LENGTHS if n > shortest and n not in lengths]
    both = [(d, n) for d, n in _BOTH if d > least and n > shortest]
    own = product(_REGIMES, dimensions, lengths)
    return [
        *((dimension, num_steps, regime) for regime, dimension, num_steps in own),
        *((*size, ORDINARY) for size in [*wider, *longer, *both]),
        *((*size, regime) for size in both for regime in (_BOUNDED, _BADLY_SCALED)),
    ]
